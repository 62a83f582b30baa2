//! Keeps the built-in FlowSchemas and priority levels, and every FlowSchema's Dangling condition.

use std::sync::Arc;

use pintle_flow::{GROUP, builtin};
use pintle_kinds::Catalog;
use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_value::{Status, Str, Value, value};

use crate::fixtures::{Fixture, Upkeep};
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};
use crate::setup::Setup;

pub(super) async fn install(setup: &mut Setup, catalog: &Catalog) -> Result<(), Status> {
    let registry = setup.registry();
    let tables = registry
        .find(GROUP, "flowschemas")
        .zip(registry.find(GROUP, "prioritylevelconfigurations"));
    let Some((schemas, levels)) = tables else {
        return Ok(());
    };
    let mut wanted_schemas = builtin::schemas(catalog.features());
    // With their condition, which saves a write for each.
    for schema in &mut wanted_schemas {
        schema.set("status", builtin::schema_status(schema, true));
    }
    let (queue, mut obsolete) = (Queue::default(), Vec::new());
    for (table, wanted) in [
        (&levels, builtin::levels(catalog.features())),
        (&schemas, wanted_schemas),
    ] {
        // Only at start, so that two releases side by side do not undo each other's work without end.
        for object in table
            .snapshot()
            .iter()
            .filter_map(|stored| table.decode(stored).ok())
        {
            if builtin::is_obsolete(&object, &wanted) {
                setup.before_ready(queue.add_and_wait(Chore::Retire(obsolete.len())));
                obsolete.push((table.clone(), object));
            }
        }
        for object in wanted {
            let fixture =
                Fixture::new(table, object, Upkeep::Watched).mended_by(|stored, wanted| {
                    builtin::repaired(stored, wanted)
                        .into_iter()
                        .for_each(|repaired| *stored = repaired)
                });
            setup.keep(fixture).await?;
        }
    }
    let writer = setup.writer.clone();
    setup.run(
        Arc::new(FlowSchemas {
            schemas,
            levels,
            obsolete,
            writer,
        }),
        queue,
    );
    Ok(())
}

struct FlowSchemas {
    schemas: Table,
    levels: Table,
    /// The built-in objects of another release.
    obsolete: Vec<(Table, Value)>,
    writer: Writer,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Chore {
    Retire(usize),
    Condition(Str),
}

impl FlowSchemas {
    /// The status that a FlowSchema should have, if it has another.
    fn due_status(&self, schema: &Value) -> Option<Value> {
        let level = schema["spec"]["priorityLevelConfiguration"]["name"].text();
        builtin::schema_status(schema, self.levels.stored("", level).is_some())
    }
}

impl Controller for FlowSchemas {
    type Key = Chore;

    fn sources(&self) -> Vec<Source<Chore>> {
        vec![
            Source::Table(self.schemas.clone()),
            Source::Table(self.levels.clone()),
        ]
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<Chore>) {
        for stored in self.schemas.snapshot().iter() {
            if self
                .schemas
                .decode(stored)
                .is_ok_and(|schema| self.due_status(&schema).is_some())
            {
                queue.add(Chore::Condition(stored.name().into()));
            }
        }
    }

    async fn reconcile(&self, chore: &Chore, _: &Queue<Chore>) -> Result<(), Status> {
        unless_gone(match chore {
            Chore::Retire(at) => {
                let (table, object) = &self.obsolete[*at];
                self.writer
                    .delete(table, object.metadata(), Value::object())
                    .await
            }
            Chore::Condition(name) => {
                let mark = |schema: &mut Value| {
                    self.due_status(schema)
                        .into_iter()
                        .for_each(|status| schema.set("status", status));
                    Ok(())
                };
                self.writer
                    .edit(&self.schemas, &value!({"name": name}), "status", mark)
                    .await
            }
        })
    }

    fn describe(&self, chore: &Chore) -> String {
        match chore {
            Chore::Retire(at) => {
                format!("retire {} from flow control", self.obsolete[*at].1.name())
            }
            Chore::Condition(name) => format!("update the status of the FlowSchema {name}"),
        }
    }
}
