//! Routes group-versions to extension servers, and keeps their APIServices' Available condition.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pintle_crd::set_condition;
use pintle_directory::{Directory, WriteHook};
use pintle_metrics::{Counter, Family};
use pintle_pipeline::Writer;
use pintle_proxy::Extensions;
use pintle_registry::Table;
use pintle_request::BoxFuture;
use pintle_value::{Status, Str, Value, value};
use pintle_webhooks::Services;

use super::backend::{Backend, Obstacle};
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};

/// A key is the name of an APIService.
pub(super) struct Remotes {
    pub table: Table,
    pub directory: Arc<Directory>,
    pub services: Services,
    pub extensions: Extensions,
    pub writer: Writer,
    pub outages: Family<Counter, 2>,
    pub backends: Mutex<BTreeMap<Str, Arc<Backend>>>,
}

/// A write takes effect before its reply.
impl WriteHook for Remotes {
    fn committed<'a>(&'a self, _: &'a Value, _is_gone: bool) -> BoxFuture<'a, ()> {
        // The controller meets any failure again, and reports it.
        Box::pin(async move { drop(self.refresh()) })
    }
}

impl Remotes {
    /// Makes the directory's remotes and priorities match the table.
    pub fn refresh(&self) -> Result<(), Status> {
        let mut backends = self.backends.lock();
        let registrations = self.table.consult_all("")?;
        // Delegating the registrations themselves could never be undone.
        let specs: BTreeMap<_, _> = registrations
            .iter()
            .filter(|it| it["spec"]["group"] != self.table.resource().group.as_str())
            .map(|it| (it.name(), &it["spec"]))
            .collect();
        let retired: Vec<_> = backends
            .extract_if(.., |name, backend| {
                specs.get(name.as_str()) != Some(&&backend.spec)
            })
            .collect();
        let mut is_stale = !retired.is_empty();
        for (name, spec) in specs
            .iter()
            .filter(|(_, spec)| spec.get("service").is_some())
        {
            backends.entry((*name).into()).or_insert_with(|| {
                is_stale = true;
                Arc::new(Backend::new(
                    name,
                    spec,
                    &self.extensions,
                    self.services.clone(),
                    self.table.clone(),
                ))
            });
        }
        let priorities = |spec: &Value| {
            (
                spec["groupPriorityMinimum"].as_i64().unwrap_or(0),
                spec["versionPriority"].as_i64().unwrap_or(0),
            )
        };
        let listing = self.directory.listing().clone();
        is_stale |= specs.values().any(|spec| {
            listing
                .group_version(spec["group"].text(), spec["version"].text())
                .is_some_and(|entry| {
                    (entry.group_priority, entry.version_priority) != priorities(spec)
                })
        });
        if is_stale {
            self.directory.change(|listing| {
                for (_, backend) in &retired {
                    listing
                        .entry(backend.spec["group"].text(), backend.spec["version"].text())
                        .remote = None;
                }
                for (name, spec) in &specs {
                    let entry = listing.entry(spec["group"].text(), spec["version"].text());
                    (entry.group_priority, entry.version_priority) = priorities(spec);
                    entry.remote = backends.get(*name).map(|backend| backend.clone() as _);
                }
            });
        }
        Ok(())
    }

    async fn report(
        &self,
        name: &str,
        backend: &Backend,
        obstacle: Option<&Obstacle>,
    ) -> Result<(), Status> {
        let (reason, message) = obstacle
            .map_or(("Passed", "all checks passed"), |(reason, message)| {
                (reason, message)
            });
        if backend.available()["reason"] == reason {
            return Ok(());
        }
        let edit = |registration: &mut Value| {
            set_condition(
                registration.at("status"),
                "Available",
                obstacle.is_none(),
                reason,
                message,
            );
            Ok(())
        };
        unless_gone(
            self.writer
                .edit(&self.table, &value!({"name": name}), "status", edit)
                .await,
        )?;
        if obstacle.is_some() {
            self.outages.with([name, reason]).inc();
            tracing::warn!(
                name,
                reason,
                "an extension server is not available: {message}"
            );
        }
        Ok(())
    }
}

impl Controller for Remotes {
    type Key = Str;

    fn sources(&self) -> Vec<Source<Str>> {
        let has_backends = !self.backends.lock().is_empty();
        let services = self.services.tables().into_iter().filter(|_| has_backends);
        let tables = services.chain([&self.table]).cloned().map(Source::Table);
        tables
            .chain([Source::Directory(self.directory.clone())])
            .collect()
    }

    fn observe(&self, wake: Wake<'_>, queue: &Queue<Str>) {
        let is_of_services = matches!(wake, Wake::Table(table) if table.resource().group != self.table.resource().group);
        if !is_of_services && let Err(status) = self.refresh() {
            tracing::warn!("cannot read the APIServices: {status}");
        }
        let backends = self.backends.lock();
        let changed = backends
            .iter()
            .filter(|(_, backend)| backend.has_new_service());
        changed.for_each(|(name, _)| queue.add(name.clone()));
    }

    async fn reconcile(&self, name: &Str, queue: &Queue<Str>) -> Result<(), Status> {
        let Some(backend) = self.backends.lock().get(name).cloned() else {
            return Ok(());
        };
        let obstacle = backend.check().await.err();
        let reported = self.report(name, &backend, obstacle.as_ref()).await;
        if backend.learn(obstacle.is_none()).await {
            // The documents that are made from the listing are out of date.
            self.directory.change(|_| {});
        }
        queue.add_after(name.clone(), backend.next_pause());
        reported
    }

    fn describe(&self, name: &Str) -> String {
        format!("update the status of the APIService {name}")
    }
}
