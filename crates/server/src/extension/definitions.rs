//! Serves the resources that CRDs define, and keeps each CRD's status true.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use pintle_crd::{CLEANUP_FINALIZER, Definition, is_established, settled_status};
use pintle_kinds::Resource;
use pintle_registry::{Object, Revision, Table};
use pintle_request::BoxFuture;
use pintle_value::{Status, Str, Value};
use pintle_webhooks::{ConversionWebhook, Services};
use tokio_util::sync::DropGuard;

use super::{Seen, cleanup, edit_status};
use crate::core::Core;
use crate::pipeline::{Hooks, Operation, Pending};
use crate::routes::{Converter, Directory, Served};
use crate::setup::Setup;

pub(super) const GROUP: &str = "apiextensions.k8s.io";
pub(super) const PLURAL: &str = "customresourcedefinitions";
/// The priorities of a custom group-version, until its APIService says otherwise.
pub(super) const PRIORITIES: (i64, i64) = (1000, 100);

/// All CRDs, as far as they have been read.
pub(crate) struct Definitions {
    pub table: Table,
    services: Services,
    known: Mutex<BTreeMap<Str, Known>>,
    /// The version of the table that the routes reflect.
    routed: AtomicU64,
}

#[derive(Clone)]
struct Known {
    revision: Revision,
    outline: Value,
    serving: Option<Serving>,
}

/// A definition in force.
#[derive(Clone)]
struct Serving {
    definition: Arc<Definition>,
    /// The storage version, from which the rows of the others differ only in their resource.
    stored: Served,
}

pub(super) fn install(setup: &mut Setup, services: Services) -> Result<Arc<Definitions>, Status> {
    let definitions = Arc::new(Definitions {
        table: setup.core.registry.table(GROUP, PLURAL)?,
        services,
        known: Mutex::default(),
        routed: AtomicU64::default(),
    });
    definitions.refresh(&setup.core, None);
    setup.hook(GROUP, PLURAL, definitions.clone());
    setup.route_by(definitions.clone());
    setup.run(definitions.clone().run(setup.core.clone()));
    Ok(definitions)
}

/// A write takes effect before its reply.
impl Hooks for Definitions {
    fn committed<'a>(
        &'a self,
        operation: Operation<'a>,
        crd: &'a Value,
        _is_gone: bool,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.refresh(operation.core, Some(crd)) })
    }
}

impl Definitions {
    /// The definitions whose resources are served.
    pub fn in_force(&self) -> Vec<Arc<Definition>> {
        self.known
            .lock()
            .values()
            .filter_map(|known| Some(known.serving.as_ref()?.definition.clone()))
            .collect()
    }

    /// [`Definitions::refresh`], at next to no cost if no CRD has changed.
    pub fn catch_up(&self, core: &Core) {
        if self.routed.load(Ordering::Acquire) != self.table.collection().version() {
            self.refresh(core, None);
        }
    }

    /// Makes the routes match the table. `written` is a CRD that need not be decoded again.
    pub fn refresh(&self, core: &Core, written: Option<&Value>) {
        let mut known = self.known.lock();
        let version = self.table.collection().version();
        let snapshot = self.table.snapshot();
        let mut changes: Vec<_> = known
            .extract_if(.., |name, _| snapshot.get(name).is_none())
            .map(|(_, gone)| (Some(gone), None))
            .collect();
        for stored in snapshot.iter() {
            if known
                .get(stored.name())
                .is_some_and(|known| known.revision == stored.revision())
            {
                continue;
            }
            let at_hand = written.filter(|crd| {
                crd.name() == stored.name()
                    && crd.resource_version() == stored.revision().to_string()
            });
            match at_hand
                .cloned()
                .map_or_else(|| load(&self.table, stored), Ok)
            {
                Ok(crd) => {
                    let next = self.learn(core, stored, &crd, known.get(stored.name()));
                    changes.push((known.insert(stored.name().into(), next.clone()), Some(next)));
                }
                Err(status) => tracing::error!("a custom resource cannot be served: {status}"),
            }
        }
        changes.retain(|(before, after)| {
            before
                .iter()
                .chain(after)
                .any(|known| known.serving.is_some())
        });
        if !changes.is_empty() {
            core.routes.change(|directory| {
                changes
                    .iter()
                    .for_each(|(before, after)| reroute(directory, before.as_ref(), after.as_ref()))
            });
        }
        for (before, after) in changes {
            if let (Some(serving), None) = (
                before.and_then(|known| known.serving),
                after.and_then(|known| known.serving),
            ) {
                core.registry
                    .close(serving.stored.resource.group_resource());
            }
        }
        self.routed.store(version, Ordering::Release);
    }

    fn learn(
        &self,
        core: &Core,
        stored: &Arc<Object>,
        crd: &Value,
        earlier: Option<&Known>,
    ) -> Known {
        let table = self.table.clone();
        let source = stored.clone();
        let definition = Definition::new(
            crd,
            Box::new(move || load(&table, &source).unwrap_or_default()),
        );
        let outline = definition.outline().clone();
        let group = crd["spec"]["group"].text();
        let plural = crd["spec"]["names"]["plural"].text();
        let is_unchanged = |serving: &&Serving| {
            let before = serving.definition.outline();
            (
                before.uid(),
                before.generation(),
                &before["status"]["acceptedNames"],
            ) == (crd.uid(), crd.generation(), &crd["status"]["acceptedNames"])
        };
        let is_builtin =
            core.catalog.preferred(group, plural).is_some() || (group, plural) == (GROUP, PLURAL);
        let serving = match earlier
            .and_then(|known| known.serving.as_ref())
            .filter(is_unchanged)
        {
            _ if is_builtin || !is_established(crd) => None,
            Some(serving) => Some(serving.clone()),
            None => Some(self.open(core, definition, stored.revision())),
        };
        Known {
            revision: stored.revision(),
            outline,
            serving,
        }
    }

    fn open(&self, core: &Core, definition: Arc<Definition>, revision: Revision) -> Serving {
        let resource = Arc::new(definition.stored());
        let conversion = &definition.outline()["spec"]["conversion"];
        let converter = (conversion["strategy"] == "Webhook").then(|| {
            let webhook = ConversionWebhook::new(&conversion["webhook"], self.services.clone());
            Arc::new(WebhookConverter {
                definition: definition.clone(),
                webhook,
            }) as _
        });
        let versions = definition.resources().into_iter().map(Arc::new).collect();
        let stored = Served {
            converter,
            current_since: revision,
            ..Served::new(resource.clone(), core.registry.open(resource), versions)
        };
        Serving { definition, stored }
    }

    /// Follows the table, which other servers may write too.
    async fn run(self: Arc<Self>, core: Arc<Core>) {
        let mut cleanups = HashMap::new();
        loop {
            let seen = Seen::now([&self.table]);
            self.refresh(&core, None);
            self.follow_deletions(&core, &mut cleanups);
            seen.next_round("update the status of a CRD", self.settle(&core).await)
                .await;
        }
    }

    /// Gives out names one CRD at a time, so that no two get the same.
    async fn settle(&self, core: &Arc<Core>) -> Result<(), Status> {
        let names = Vec::from_iter(self.known.lock().keys().cloned());
        let mut outcome = Ok(());
        for name in names {
            if let Some(taken) = self.rivals_if_unsettled(&name) {
                let settle = |crd: &mut Value| crd.set("status", settled_status(crd, &taken));
                outcome = outcome.and(edit_status(core, GROUP, PLURAL, &name, settle).await);
            }
        }
        outcome
    }

    /// The names that the rest of a CRD's group holds, if its status is out of date.
    fn rivals_if_unsettled(&self, name: &str) -> Option<Vec<Value>> {
        let known = self.known.lock();
        let crd = &known.get(name)?.outline;
        let group = name.split_once('.')?.1;
        let rivals = known.iter().filter(|(other, _)| {
            *other != name && other.split_once('.').is_some_and(|(_, own)| own == group)
        });
        let taken: Vec<_> = rivals
            .map(|(_, rival)| rival.outline["status"]["acceptedNames"].clone())
            .collect();
        (settled_status(crd, &taken) != crd["status"]).then_some(taken)
    }

    /// Keeps one cleanup running for each generation of a CRD that waits for its objects to go.
    fn follow_deletions(&self, core: &Arc<Core>, cleanups: &mut HashMap<(Str, i64), DropGuard>) {
        let mut running = std::mem::take(cleanups);
        let is_waiting = |crd: &Value| {
            crd.is_terminating()
                && crd
                    .finalizers()
                    .any(|finalizer| finalizer == CLEANUP_FINALIZER)
        };
        for known in self
            .known
            .lock()
            .values()
            .filter(|known| is_waiting(&known.outline))
        {
            let key = (known.outline.uid().into(), known.outline.generation());
            let guard = running.remove(&key).unwrap_or_else(|| {
                let objects = known
                    .serving
                    .as_ref()
                    .map(|serving| Arc::new(serving.stored.clone()));
                core.spawn_guarded(cleanup::run(core.clone(), known.outline.clone(), objects))
            });
            cleanups.insert(key, guard);
        }
    }
}

fn load(table: &Table, stored: &Object) -> Result<Value, Status> {
    table
        .resource()
        .rules
        .convert(table.decode(stored)?, &table.resource().api_version)
}

fn reroute(directory: &mut Directory, before: Option<&Known>, after: Option<&Known>) {
    for row in before
        .and_then(|known| known.serving.as_ref())
        .iter()
        .flat_map(|serving| serving.served_rows())
    {
        directory
            .entry(&row.group, &row.version)
            .resources
            .remove(&row.plural);
    }
    let Some(Known {
        outline,
        serving: Some(serving),
        ..
    }) = after
    else {
        return;
    };
    for row in serving.served_rows() {
        let entry = directory.entry(&row.group, &row.version);
        // A built-in group-version has no room for custom resources.
        if entry
            .resources
            .values()
            .any(|served| !served.resource.is_custom)
        {
            continue;
        }
        if entry.group_priority == 0 {
            (entry.group_priority, entry.version_priority) = PRIORITIES;
        }
        let mut served = Served {
            resource: row.clone(),
            ..serving.stored.clone()
        };
        if outline.is_terminating() {
            served.hooks.push(Arc::new(Terminating));
            served.listed_verbs = &["delete", "deletecollection", "get", "list", "watch"];
        }
        entry.resources.insert(row.plural.clone(), served.into());
    }
}

impl Serving {
    fn served_rows(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.stored.versions.iter().filter(|row| {
            self.definition
                .served_versions()
                .any(|version| version == row.version)
        })
    }
}

/// Refuses new objects while their CRD is being deleted.
struct Terminating;

impl Hooks for Terminating {
    fn begin<'a>(
        &'a self,
        operation: Operation<'a>,
        old: Option<&'a Value>,
        _: &'a mut Value,
    ) -> BoxFuture<'a, Result<Option<Pending>, Status>> {
        let refusal = move || {
            Status::forbidden(
                operation.resource().group_resource(),
                "",
                "create not allowed while custom resource definition is terminating",
            )
        };
        Box::pin(async move { old.map(|_| None).ok_or_else(refusal) })
    }
}

struct WebhookConverter {
    definition: Arc<Definition>,
    webhook: ConversionWebhook,
}

impl Converter for WebhookConverter {
    fn convert<'a>(
        &'a self,
        mut objects: Vec<Value>,
        api_version: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Status>> {
        Box::pin(async move {
            objects
                .iter_mut()
                .for_each(|object| self.definition.refresh(object));
            let others: Vec<_> = objects
                .iter_mut()
                .filter(|object| object.api_version() != api_version)
                .collect();
            if !others.is_empty() {
                let converted = self
                    .webhook
                    .convert(
                        &others
                            .iter()
                            .map(|object| Value::clone(object))
                            .collect::<Vec<_>>(),
                        api_version,
                    )
                    .await?;
                for (object, converted) in others.into_iter().zip(converted) {
                    *object = converted;
                    self.definition.settle_converted(object);
                }
            }
            Ok(objects)
        })
    }
}
