//! Keeps an APIService for each group-version that is served here, and routes those that name a Service to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use pintle_proxy::Extensions;
use pintle_registry::Table;
use pintle_request::BoxFuture;
use pintle_value::{Status, Str, Value, format_str, value};
use pintle_webhooks::Services;
use tokio_util::sync::DropGuard;

use super::Seen;
use super::backend::Backend;
use super::definitions::{Definitions, PRIORITIES};
use crate::core::Core;
use crate::pipeline::{self, Hooks, Operation};
use crate::setup::Setup;
use crate::upkeep::unless_race;

pub(super) const GROUP: &str = "apiregistration.k8s.io";
pub(super) const PLURAL: &str = "apiservices";
/// `onstart` marks the APIService of a built-in group-version, and `true` that of a custom one.
const AUTOMANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";

pub(super) struct Aggregator {
    table: Table,
    services: Services,
    extensions: Extensions,
    /// By the name of the APIService. Dropping the guard ends the backend's checks.
    backends: Mutex<BTreeMap<Str, (Arc<Backend>, DropGuard)>>,
}

pub(super) async fn install(
    setup: &mut Setup,
    definitions: Arc<Definitions>,
    services: Services,
) -> Result<Arc<Aggregator>, Status> {
    let core = setup.core.clone();
    let extensions =
        Extensions::new(&core.options.extension.aggregation).map_err(Status::internal)?;
    let aggregator = Arc::new(Aggregator {
        table: core.registry.table(GROUP, PLURAL)?,
        services,
        extensions,
        backends: Mutex::default(),
    });
    for known in core
        .catalog
        .group_versions()
        .iter()
        .filter(|known| known.group != GROUP)
    {
        let priorities = (known.group_priority.into(), known.version_priority.into());
        setup
            .seed(
                &aggregator.table,
                local(known.group, known.version, priorities, "onstart"),
            )
            .await?;
    }
    publish_availability(&core, aggregator.table.clone());
    aggregator.refresh(&core)?;
    setup.hook(GROUP, PLURAL, aggregator.clone());
    setup.run(aggregator.clone().run(core, definitions));
    Ok(aggregator)
}

fn publish_availability(core: &Core, table: Table) {
    let unavailable = core.metrics.gauge(
        "aggregator_unavailable_apiservice",
        "Whether an APIService is unavailable.",
        ["name"],
    );
    core.metrics.on_scrape(move || {
        unavailable.clear();
        for registration in table.consult_all("").unwrap_or_default() {
            let is_down =
                pintle_crd::condition(&registration["status"], "Available")["status"] != "True";
            unavailable
                .with([registration.name()])
                .set(f64::from(is_down));
        }
    });
}

fn local(
    group: &str,
    version: &str,
    (group_priority, version_priority): (i64, i64),
    managed: &str,
) -> Value {
    value!({
        "metadata": {"name": format!("{version}.{group}"), "labels": {(AUTOMANAGED): managed}},
        "spec": {
            "group": group,
            "version": version,
            "groupPriorityMinimum": group_priority,
            "versionPriority": version_priority,
        },
    })
}

/// A write takes effect before its reply.
impl Hooks for Aggregator {
    fn committed<'a>(
        &'a self,
        operation: Operation<'a>,
        _: &'a Value,
        _is_gone: bool,
    ) -> BoxFuture<'a, ()> {
        // The controller meets any failure again, and reports it.
        Box::pin(async move { drop(self.refresh(operation.core)) })
    }
}

impl Aggregator {
    pub fn backends(&self) -> Vec<Arc<Backend>> {
        self.backends
            .lock()
            .values()
            .map(|(backend, _)| backend.clone())
            .collect()
    }

    async fn run(self: Arc<Self>, core: Arc<Core>, definitions: Arc<Definitions>) {
        loop {
            let seen = Seen::now([&self.table, &definitions.table]);
            let outcome = self
                .refresh(&core)
                .and(self.register(&core, &definitions).await);
            seen.next_round("keep the APIServices up to date", outcome)
                .await;
        }
    }

    /// Makes the routes' remotes and priorities match the table.
    fn refresh(&self, core: &Arc<Core>) -> Result<(), Status> {
        let mut backends = self.backends.lock();
        let registrations = self.table.consult_all("")?;
        // Delegating the registrations themselves could never be undone.
        let specs: BTreeMap<_, _> = registrations
            .iter()
            .filter(|it| it["spec"]["group"] != GROUP)
            .map(|it| (it.name(), &it["spec"]))
            .collect();
        let retired: Vec<_> = backends
            .extract_if(.., |name, (backend, _)| {
                specs.get(name.as_str()) != Some(&&backend.spec)
            })
            .collect();
        let mut is_stale = !retired.is_empty();
        for (name, spec) in specs
            .iter()
            .filter(|(_, spec)| spec.get("service").is_some())
        {
            backends.entry((*name).into()).or_insert_with(|| {
                let backend = Arc::new(Backend::new(
                    name,
                    spec,
                    &self.extensions,
                    self.services.clone(),
                    self.table.clone(),
                ));
                let checks = core.spawn_guarded(backend.clone().run(core.clone()));
                is_stale = true;
                (backend, checks)
            });
        }
        let priorities = |spec: &Value| {
            (
                spec["groupPriorityMinimum"].as_i64().unwrap_or(0),
                spec["versionPriority"].as_i64().unwrap_or(0),
            )
        };
        let directory = core.routes.directory().clone();
        is_stale |= specs.values().any(|spec| {
            directory
                .group_version(spec["group"].text(), spec["version"].text())
                .is_some_and(|entry| {
                    (entry.group_priority, entry.version_priority) != priorities(spec)
                })
        });
        if is_stale {
            core.routes.change(|directory| {
                for (_, (backend, _)) in &retired {
                    directory
                        .entry(backend.spec["group"].text(), backend.spec["version"].text())
                        .remote = None;
                }
                for (name, spec) in &specs {
                    let entry = directory.entry(spec["group"].text(), spec["version"].text());
                    (entry.group_priority, entry.version_priority) = priorities(spec);
                    entry.remote = backends.get(*name).map(|(backend, _)| backend.clone() as _);
                }
            });
        }
        Ok(())
    }

    /// Creates the APIServices that CRDs call for, and deletes those that none does any more.
    async fn register(&self, core: &Arc<Core>, definitions: &Definitions) -> Result<(), Status> {
        // Another server's APIService must not be judged by CRDs that are older than it.
        let registrations = self.table.consult_all("")?;
        definitions.table.sync().await?;
        definitions.catch_up(core);
        let mut wanted = BTreeSet::new();
        for definition in definitions.in_force() {
            wanted.extend(definition.served_versions().map(|version| {
                format_str!("{version}.{}", definition.outline()["spec"]["group"].text())
            }));
        }

        for registration in registrations {
            if !wanted.remove(registration.name())
                && registration.label(AUTOMANAGED) == Some("true")
                && let Some(stored) = self.table.stored("", registration.name()).filter(|stored| {
                    stored.revision().to_string() == registration.resource_version()
                })
            {
                unless_race(self.table.delete(&stored, None).await)?;
            }
        }
        for (version, group) in wanted.iter().filter_map(|name| name.split_once('.')) {
            let registration = pipeline::seed(
                &core.serving(&self.table),
                local(group, version, PRIORITIES, "true"),
            )
            .await?;
            unless_race(self.table.create(registration).await)?;
        }
        Ok(())
    }
}
