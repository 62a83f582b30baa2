//! Empties a namespace that is deleted, and then lets it go.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_pipeline::Writer;
use pintle_registry::{Object, Revision, Table};
use pintle_value::time::Time;
use pintle_value::{Status, Str, Value, format_str, value};

use super::chore::{Chore, Content};
use super::metadata::{is_terminating, metadata_of};
use crate::queue::Queue;
use crate::runner::Wake;

/// The finalizer in a namespace's spec that stands for its content.
const CONTENT_FINALIZER: &str = "kubernetes";
/// How long other servers on the same store may go on taking objects for a deleted namespace, as upstream.
const PEERS_LAG_SECONDS: i64 = 5;

/// An object that shows a resource or a finalizer to remain. Until it changes, that holds.
///
/// It is chosen at random among all that do, so that in whatever order they go, the namespace is
/// looked through only a few times.
struct Witness {
    table: Table,
    key: Str,
    revision: Revision,
    /// Among how many it was chosen.
    rivals: usize,
}

/// By the name of the resource or the finalizer.
type Witnesses = BTreeMap<Str, Witness>;

impl Witness {
    fn has_changed(&self) -> bool {
        self.table
            .collection()
            .get(&self.key)
            .is_none_or(|stored| stored.revision() != self.revision)
    }

    fn offer(all: &mut Witnesses, name: Str, table: &Table, object: &Object) {
        let rivals = all.get(&name).map_or(0, |known| known.rivals) + 1;
        match all.get_mut(&name) {
            Some(known) if fastrand::usize(..rivals) > 0 => known.rivals = rivals,
            _ => {
                let (table, key, revision) =
                    (table.clone(), object.key().into(), object.revision());
                all.insert(
                    name,
                    Witness {
                        table,
                        key,
                        revision,
                        rivals,
                    },
                );
            }
        }
    }
}

pub(super) struct Emptier {
    writer: Writer,
    /// The namespaces that wait for their content, by name: each one's uid, and its witnesses.
    waiting: Mutex<HashMap<Str, (Str, Vec<Witness>)>>,
}

impl Emptier {
    pub fn new(server: &Writer) -> Emptier {
        Emptier {
            writer: server.as_controller("namespace-controller"),
            waiting: Mutex::default(),
        }
    }

    pub fn observe(&self, wake: Wake<'_>, queue: &Queue<Chore>) {
        self.waiting.lock().retain(|name, (_, witnesses)| {
            let has_news = match wake {
                Wake::All => true,
                Wake::Table(table) => witnesses.iter().any(|witness| {
                    Arc::ptr_eq(witness.table.resource(), table.resource()) && witness.has_changed()
                }),
            };
            if has_news {
                queue.add_for(name, Chore::Namespace(name.clone()));
            }
            !has_news
        });
    }

    pub fn forget(&self, namespace: &str) {
        self.waiting.lock().remove(namespace);
    }

    /// Takes a namespace's deletion a step further.
    pub async fn advance(&self, namespace: &Value, queue: &Queue<Chore>) -> Result<(), Status> {
        let (name, registry) = (Str::from(namespace.name()), self.writer.registry());
        if self
            .waiting
            .lock()
            .get(&name)
            .is_some_and(|(uid, _)| uid == namespace.uid())
        {
            return Ok(());
        }
        let table = registry.table("", "namespaces")?;
        self.writer.outwait_creates().await;
        let tables = Vec::from_iter(
            registry
                .tables()
                .into_iter()
                .filter(|it| it.resource().is_namespaced),
        );
        futures_util::future::try_join_all(tables.iter().map(Table::sync)).await?;
        let (resources, finalizers) = look_through(&tables, &name, queue)?;
        let report = |namespace: &mut Value| {
            // The server knows its own resources, so it cannot fail to find them.
            for (name, reason) in [
                ("NamespaceDeletionDiscoveryFailure", "ResourcesDiscovered"),
                (
                    "NamespaceDeletionGroupVersionParsingFailure",
                    "ParsedGroupVersions",
                ),
            ] {
                namespace
                    .at("status")
                    .set_condition(value!({"type": name, "status": "False", "reason": reason}));
            }
            let reasons = ["SomeResourcesRemain", "ContentRemoved"];
            report_remainder(
                namespace,
                "NamespaceContentRemaining",
                reasons,
                "Some resources remain",
                &resources,
            );
            let reasons = ["SomeFinalizersRemain", "ContentHasNoFinalizers"];
            report_remainder(
                namespace,
                "NamespaceFinalizersRemaining",
                reasons,
                "Some content has finalizers",
                &finalizers,
            );
            Ok(())
        };
        // Another's finalizer may keep the namespace, whose conditions must then not blame the content.
        if !resources.is_empty() || !namespace["status"]["conditions"].is_zero() {
            self.writer
                .edit(&table, namespace.metadata(), "status", report)
                .await?;
        }
        if !resources.is_empty() {
            let witnesses = Vec::from_iter(resources.into_values().chain(finalizers.into_values()));
            let mut waiting = self.waiting.lock();
            if witnesses.iter().any(Witness::has_changed) {
                queue.add_for(&name, Chore::Namespace(name.clone()));
            } else {
                waiting.insert(name, (namespace.uid().into(), witnesses));
            }
            return Ok(());
        }
        let deleted = Time::parse(namespace.metadata()["deletionTimestamp"].text());
        let age = deleted.map_or(i64::MAX, |deleted| Time::now().seconds_since(deleted));
        if table.collection().is_shared() && (0..PEERS_LAG_SECONDS).contains(&age) {
            let left = Duration::from_secs(PEERS_LAG_SECONDS.abs_diff(age));
            queue.add_after(Chore::Namespace(name), left);
            return Ok(());
        }
        let release = |namespace: &mut Value| {
            namespace
                .at("spec")
                .at("finalizers")
                .items_mut()
                .retain(|it| it != CONTENT_FINALIZER);
            Ok(())
        };
        self.writer
            .edit(&table, namespace.metadata(), "finalize", release)
            .await
    }

    pub async fn purge(&self, content: &Content) -> Result<(), Status> {
        let Some(table) = self.writer.registry().find(&content.group, &content.plural) else {
            return Ok(());
        };
        let stored = table.stored(&content.namespace, &content.name);
        let metadata = stored
            .map(|stored| metadata_of(&table, &stored))
            .transpose()?;
        match metadata.filter(|it| it["uid"].text() == content.uid && !is_terminating(it)) {
            Some(metadata) => {
                self.writer
                    .delete(
                        &table,
                        &metadata,
                        value!({"propagationPolicy": "Background"}),
                    )
                    .await
            }
            None => Ok(()),
        }
    }
}

/// Has all that is in a namespace deleted. Returns the resources that have objects left, and the finalizers that keep those.
fn look_through(
    tables: &[Table],
    namespace: &Str,
    queue: &Queue<Chore>,
) -> Result<(Witnesses, Witnesses), Status> {
    let (mut resources, mut finalizers) = (Witnesses::new(), Witnesses::new());
    for table in tables {
        let row = table.resource();
        for object in table.snapshot().in_namespace(namespace) {
            let metadata = metadata_of(table, object)?;
            Witness::offer(
                &mut resources,
                format_str!("{}", row.group_resource()),
                table,
                object,
            );
            for finalizer in metadata["finalizers"].texts() {
                Witness::offer(&mut finalizers, finalizer.into(), table, object);
            }
            if !is_terminating(&metadata) {
                let content = Content {
                    group: row.group.clone(),
                    plural: row.plural.clone(),
                    namespace: namespace.clone(),
                    name: object.name().into(),
                    uid: metadata["uid"].text().into(),
                };
                queue.add_for((namespace, &row.plural), Chore::Purge(content));
            }
        }
    }
    Ok((resources, finalizers))
}

/// `reasons` are for when there are `culprits`, and for when there are none.
fn report_remainder(
    namespace: &mut Value,
    condition_type: &str,
    reasons: [&str; 2],
    lead: &str,
    culprits: &Witnesses,
) {
    let (status, reason, message) =
        match Vec::from_iter(culprits.keys().map(Str::as_str)).join(", ") {
            none if none.is_empty() => ("False", reasons[1], none),
            names => ("True", reasons[0], format!("{lead}: {names}")),
        };
    let condition =
        value!({"type": condition_type, "status": status, "reason": reason, "message": message});
    namespace.at("status").set_condition(condition);
}
