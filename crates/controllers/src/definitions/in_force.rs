//! Makes the directory and the tables match the stored CRDs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use pintle_crd::{Definition, is_established};
use pintle_directory::{
    CatchUp, Conversions, Directory, Listing, Pending, Served, WriteHook, Writing,
};
use pintle_kinds::Catalog;
use pintle_registry::{Object, Registry, Revision, Table};
use pintle_request::BoxFuture;
use pintle_resource::Resource;
use pintle_value::{Status, Str, Value};
use pintle_webhooks::{ConversionWebhook, Services};

use super::converter::WebhookConverter;

/// The priorities of a custom group-version, until its APIService says otherwise.
pub(crate) const PRIORITIES: (i64, i64) = (1000, 100);

/// Is told of each CRD that has changed or gone: its name, and its outline if it is there.
type OnChange = Box<dyn Fn(&str, Option<&Value>) + Send + Sync>;

/// All CRDs, as far as they have been read.
pub(super) struct InForce {
    pub table: Table,
    registry: Registry,
    catalog: Arc<Catalog>,
    directory: Arc<Directory>,
    services: Services,
    on_change: OnChange,
    state: Mutex<State>,
    /// The version of the table that the directory reflects.
    routed: AtomicU64,
}

#[derive(Default)]
struct State {
    /// By group, then plural name.
    known: BTreeMap<(Str, Str), Known>,
    /// How far the table has been read.
    revision: Option<Revision>,
}

#[derive(Clone)]
struct Known {
    revision: Revision,
    outline: Value,
    /// The storage version, from which the rows of the others differ only in their resource.
    serving: Option<Served>,
}

fn key_of(name: &str) -> (Str, Str) {
    let (plural, group) = name.split_once('.').unwrap_or((name, ""));
    (group.into(), plural.into())
}

/// A write takes effect before its reply.
impl WriteHook for InForce {
    fn committed<'a>(&'a self, crd: &'a Value, _is_gone: bool) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.refresh(Some(crd)) })
    }
}

impl CatchUp for InForce {
    fn catch_up(&self) {
        if self.routed.load(Ordering::Acquire) != self.table.collection().version() {
            self.refresh(None);
        }
    }
}

impl InForce {
    pub fn new(
        registry: Registry,
        catalog: Arc<Catalog>,
        directory: Arc<Directory>,
        services: Services,
        on_change: OnChange,
    ) -> Result<InForce, Status> {
        let in_force = InForce {
            table: registry.table("apiextensions.k8s.io", "customresourcedefinitions")?,
            registry,
            catalog,
            directory,
            services,
            on_change,
            state: Mutex::default(),
            routed: AtomicU64::default(),
        };
        in_force.refresh(None);
        Ok(in_force)
    }

    /// The CRDs of a group, without their schemas.
    pub fn outlines(&self, group: &str) -> Vec<Value> {
        let state = self.state.lock();
        let from = state.known.range((Str::from(group), Str::default())..);
        from.take_while(|((own, _), _)| own == group)
            .map(|(_, known)| known.outline.clone())
            .collect()
    }

    /// A CRD's outline, and its resource if that has been served.
    pub fn find(&self, name: &str) -> Option<(Value, Option<Served>)> {
        let known = self.state.lock().known.get(&key_of(name))?.clone();
        Some((known.outline, known.serving))
    }

    /// `written` is a CRD that need not be decoded again.
    fn refresh(&self, written: Option<&Value>) {
        let mut state = self.state.lock();
        let version = self.table.collection().version();
        let recent = state
            .revision
            .and_then(|since| self.table.collection().changes_since(since).ok());
        let snapshot = self.table.snapshot();
        let (names, revision): (Vec<Str>, _) = match recent {
            Some((changes, revision)) => (
                changes
                    .iter()
                    .map(|change| change.object.name().into())
                    .collect(),
                revision,
            ),
            None => {
                let known = state.known.values().map(|known| known.outline.name());
                (
                    snapshot
                        .iter()
                        .map(|stored| stored.name())
                        .chain(known)
                        .map(Str::from)
                        .collect(),
                    snapshot.revision(),
                )
            }
        };
        state.revision = Some(revision);
        let mut changes = Vec::new();
        for name in names {
            let (key, stored) = (key_of(&name), snapshot.get(&name));
            let earlier = state.known.get(&key);
            if earlier.map(|known| known.revision) == stored.map(|stored| stored.revision()) {
                continue;
            }
            let next = match stored
                .map(|stored| self.learn(stored, written, earlier))
                .transpose()
            {
                Ok(next) => next,
                Err(status) => {
                    tracing::error!("a custom resource cannot be served: {status}");
                    continue;
                }
            };
            let before = match next.clone() {
                Some(next) => state.known.insert(key, next),
                None => state.known.remove(&key),
            };
            (self.on_change)(&name, next.as_ref().map(|known| &known.outline));
            changes.push((before.and_then(|known| known.serving), next));
        }
        changes.retain(|(before, after)| {
            before.is_some() || after.iter().any(|known| known.serving.is_some())
        });
        if !changes.is_empty() {
            self.directory.change(|listing| {
                changes
                    .iter()
                    .for_each(|(before, after)| reroute(listing, before.as_ref(), after.as_ref()))
            });
        }
        for (before, after) in changes {
            if let (Some(served), None) = (before, after.and_then(|known| known.serving)) {
                self.registry.close(served.resource.group_resource());
            }
        }
        self.routed.store(version, Ordering::Release);
    }

    fn learn(
        &self,
        stored: &Arc<Object>,
        written: Option<&Value>,
        earlier: Option<&Known>,
    ) -> Result<Known, Status> {
        let at_hand = written.filter(|crd| {
            crd.name() == stored.name() && crd.resource_version() == stored.revision().to_string()
        });
        let crd = &at_hand
            .cloned()
            .map_or_else(|| load(&self.table, stored), Ok)?;
        let (table, source) = (self.table.clone(), stored.clone());
        let definition = Definition::new(
            crd,
            Box::new(move || load(&table, &source).unwrap_or_default()),
            self.catalog.features(),
        );
        let outline = definition.outline().clone();
        let (group, plural) = (
            crd["spec"]["group"].text(),
            crd["spec"]["names"]["plural"].text(),
        );
        let is_unchanged = |served: &&Served| {
            served
                .definition
                .as_ref()
                .map(|known| known.outline())
                .is_some_and(|before| {
                    (
                        before.uid(),
                        before.generation(),
                        &before["status"]["acceptedNames"],
                    ) == (crd.uid(), crd.generation(), &crd["status"]["acceptedNames"])
                })
        };
        let own = self.table.resource();
        let is_builtin = self.catalog.preferred(group, plural).is_some()
            || own.group == group && own.plural == plural;
        let serving = match earlier
            .and_then(|known| known.serving.as_ref())
            .filter(is_unchanged)
        {
            _ if is_builtin || !is_established(crd) => None,
            Some(served) => Some(served.clone()),
            None => Some(self.open(definition, stored.revision())),
        };
        Ok(Known {
            revision: stored.revision(),
            outline,
            serving,
        })
    }

    fn open(&self, definition: Arc<Definition>, revision: Revision) -> Served {
        let resource = Arc::new(definition.stored());
        let conversion = &definition.outline()["spec"]["conversion"];
        let conversions = (conversion["strategy"] == "Webhook").then(|| {
            Arc::new(Conversions::new(WebhookConverter {
                definition: definition.clone(),
                webhook: ConversionWebhook::new(&conversion["webhook"], self.services.clone()),
            }))
        });
        let versions = definition.resources().into_iter().map(Arc::new).collect();
        Served {
            definition: Some(definition),
            conversions,
            scale: self.catalog.custom_scale().cloned(),
            current_since: revision,
            ..Served::new(resource.clone(), self.registry.open(resource), versions)
        }
    }
}

fn load(table: &Table, stored: &Object) -> Result<Value, Status> {
    let row = table.resource();
    row.rules.convert(table.decode(stored)?, &row.api_version)
}

fn served_rows(served: &Served) -> impl Iterator<Item = &Arc<Resource>> {
    served.versions.iter().filter(|row| {
        let mut versions = served
            .definition
            .iter()
            .flat_map(|definition| definition.served_versions());
        versions.any(|version| version == row.version)
    })
}

fn reroute(listing: &mut Listing, before: Option<&Served>, after: Option<&Known>) {
    for row in before.into_iter().flat_map(served_rows) {
        listing
            .entry(&row.group, &row.version)
            .resources
            .remove(&row.plural);
    }
    let Some(Known {
        outline,
        serving: Some(stored),
        ..
    }) = after
    else {
        return;
    };
    for row in served_rows(stored) {
        let entry = listing.entry(&row.group, &row.version);
        // A built-in group-version has no room for custom resources.
        if !entry.resources.is_empty() && !entry.has_definitions() {
            continue;
        }
        if entry.group_priority == 0 {
            (entry.group_priority, entry.version_priority) = PRIORITIES;
        }
        let mut served = Served {
            resource: row.clone(),
            ..stored.clone()
        };
        if outline.is_terminating() {
            served.hooks.push(Arc::new(Terminating));
            served.listed_verbs = &["delete", "deletecollection", "get", "list", "watch"];
        }
        entry.resources.insert(row.plural.clone(), served.into());
    }
}

/// Refuses new objects while their CRD is being deleted.
struct Terminating;

impl WriteHook for Terminating {
    fn begin<'a>(
        &'a self,
        writing: Writing<'a>,
        old: Option<&'a Value>,
        _: &'a mut Value,
    ) -> BoxFuture<'a, Result<Option<Pending>, Status>> {
        let refusal = move || {
            Status::forbidden(
                writing.resource.group_resource(),
                "",
                "create not allowed while custom resource definition is terminating",
            )
        };
        Box::pin(async move { old.map(|_| None).ok_or_else(refusal) })
    }
}
