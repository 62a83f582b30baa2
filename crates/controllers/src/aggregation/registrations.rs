//! The APIServices of the group-versions that this server serves itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use pintle_directory::Directory;
use pintle_kinds::Catalog;
use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_value::{Status, Str, Value, format_str, value};

use crate::definitions::PRIORITIES;
use crate::fixtures::{Fixture, Upkeep};
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};
use crate::setup::Setup;

/// `onstart` marks the APIService of a built-in group-version, and `true` that of a custom one.
const AUTOMANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";

pub(super) async fn install(
    setup: &mut Setup,
    catalog: &Catalog,
    directory: Arc<Directory>,
    table: Table,
) -> Result<(), Status> {
    for known in catalog
        .group_versions()
        .iter()
        .filter(|known| known.group != table.resource().group)
    {
        let priorities = (known.group_priority.into(), known.version_priority.into());
        let registration = local(known.group, known.version, priorities, "onstart");
        setup
            .keep(Fixture::new(&table, registration, Upkeep::AtStart))
            .await?;
    }
    let writer = setup.writer.clone();
    setup.run(
        Arc::new(Registrations {
            table,
            directory,
            writer,
        }),
        Queue::default(),
    );
    Ok(())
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

/// Creates the APIServices that CRDs call for, and deletes those that none does any more. A key is a name.
struct Registrations {
    table: Table,
    directory: Arc<Directory>,
    writer: Writer,
}

impl Controller for Registrations {
    type Key = Str;

    fn sources(&self) -> Vec<Source<Str>> {
        vec![
            Source::Table(self.table.clone()),
            Source::Directory(self.directory.clone()),
        ]
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<Str>) {
        let listing = self.directory.listing();
        let defined = listing.all().filter(|served| served.has_definitions());
        let mut wanted: BTreeSet<Str> = defined
            .map(|served| format_str!("{}.{}", served.version, served.group))
            .collect();
        for stored in self.table.snapshot().iter() {
            if !wanted.remove(stored.name())
                && self
                    .table
                    .collection()
                    .selectable(stored)
                    .label(AUTOMANAGED)
                    == Some("true")
            {
                queue.add(stored.name().into());
            }
        }
        wanted.into_iter().for_each(|name| queue.add(name));
    }

    async fn reconcile(&self, name: &Str, _: &Queue<Str>) -> Result<(), Status> {
        // Another server's APIService must not be judged by CRDs that are older than it.
        let registration = self.table.get("", name)?;
        self.writer
            .registry()
            .table("apiextensions.k8s.io", "customresourcedefinitions")?
            .sync()
            .await?;
        self.directory.catch_up();
        let (version, group) = name.split_once('.').unwrap_or_default();
        let is_wanted = self
            .directory
            .listing()
            .group_version(group, version)
            .is_some_and(|it| it.has_definitions());
        match registration {
            None if is_wanted => self
                .writer
                .create(&self.table, local(group, version, PRIORITIES, "true"))
                .await
                .map(drop),
            Some(stale) if !is_wanted && stale.label(AUTOMANAGED) == Some("true") => {
                let unchanged =
                    value!({"preconditions": {"resourceVersion": stale.resource_version()}});
                unless_gone(
                    self.writer
                        .delete(&self.table, stale.metadata(), unchanged)
                        .await,
                )
            }
            _ => Ok(()),
        }
    }

    fn describe(&self, name: &Str) -> String {
        format!("keep the APIService {name}")
    }
}
