//! The usage of ResourceQuotas. Admission raises it; this counts it at first, and gives it back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_admission::{is_counted_by, quota_usage};
use pintle_controllers::{Controller, Queue, Source, Wake, unless_gone};
use pintle_directory::Directory;
use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_value::quantity::Quantity;
use pintle_value::{Status, Str, Value};
use tokio::time::Instant;

/// An object is charged a moment before it is stored, so usage is lowered only after this long without a charge.
const QUIET: Duration = Duration::from_millis(50);

/// A quota's namespace and name.
type Name = (Str, Str);

pub(crate) struct Quotas {
    writer: Writer,
    table: Table,
    directory: Arc<Directory>,
    /// For each quota that seems to be too high, its resourceVersion and when that was first seen.
    doubted: Mutex<HashMap<Name, (Str, Instant)>>,
}

impl Quotas {
    pub fn new(server: &Writer, directory: Arc<Directory>) -> Result<Quotas, Status> {
        Ok(Quotas {
            writer: server.as_controller("resourcequota-controller"),
            table: server.registry().table("", "resourcequotas")?,
            directory,
            doubted: Mutex::default(),
        })
    }

    /// How much longer a quota must stay as it is before it may be lowered.
    fn patience(&self, name: &Name, quota: &Value) -> Duration {
        let (mut doubted, version) = (self.doubted.lock(), Str::from(quota.resource_version()));
        let since = doubted
            .get(name)
            .filter(|(seen, _)| *seen == version)
            .map_or_else(Instant::now, |(_, since)| *since);
        doubted.insert(name.clone(), (version, since));
        QUIET.saturating_sub(since.elapsed())
    }
}

impl Controller for Quotas {
    type Key = Name;

    fn sources(&self) -> Vec<Source<Name>> {
        let tables = self.writer.registry().tables().into_iter();
        let counted = tables
            .filter(|table| table.resource().is_namespaced)
            .map(Source::Table);
        counted
            .chain([Source::Directory(self.directory.clone())])
            .collect()
    }

    fn observe(&self, wake: Wake<'_>, queue: &Queue<Name>) {
        for quota in self.table.consult_all("").unwrap_or_default() {
            let name = (quota.namespace().into(), quota.name().into());
            let is_unsettled = quota["status"]["hard"] != quota["spec"]["hard"];
            match wake {
                Wake::Table(table) if !is_unsettled => {
                    if table.resource().plural == "resourcequotas" || is_counted_by(table, &quota) {
                        queue.add_after(name, QUIET / 2);
                    }
                }
                _ => queue.add(name),
            }
        }
    }

    async fn reconcile(&self, name: &Name, queue: &Queue<Name>) -> Result<(), Status> {
        let Some(quota) = self.table.get(&name.0, &name.1)? else {
            self.doubted.lock().remove(name);
            return Ok(());
        };
        let mut used = quota_usage(&quota, &self.writer.registry().tables())?;
        let amount = |text: &Value| text.text().parse::<Quantity>().ok();
        for (limit, counted) in used.fields_mut().iter_mut() {
            let charged = &quota["status"]["used"][limit];
            let patience = if amount(charged) > amount(counted) {
                self.patience(name, &quota)
            } else {
                Duration::ZERO
            };
            if !patience.is_zero() {
                queue.add_after(name.clone(), patience);
            }
            if !patience.is_zero() || amount(charged) == amount(counted) {
                *counted = charged.clone();
            }
        }
        let mut next = quota.clone();
        next.at("status").copy_field("hard", &quota["spec"]);
        next.at("status").set_or_remove("used", used);
        let put = |stored: &mut Value| {
            *stored = next.clone();
            Ok(())
        };
        if next == quota {
            return Ok(());
        }
        unless_gone(
            self.writer
                .edit(&self.table, quota.metadata(), "status", put)
                .await,
        )
    }

    fn describe(&self, (namespace, name): &Name) -> String {
        format!("count the usage of the quota {namespace}/{name}")
    }
}
