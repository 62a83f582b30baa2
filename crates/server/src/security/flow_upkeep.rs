//! Keeps the built-in FlowSchemas and priority levels, and every FlowSchema's Dangling condition.

use std::sync::Arc;

use pintle_flow::{GROUP, builtin};
use pintle_registry::Table;
use pintle_value::{Status, Value};

use crate::core::Core;
use crate::pipeline;
use crate::setup::Setup;
use crate::upkeep::until_done;

pub(super) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let core = setup.core.clone();
    let tables = core
        .registry
        .find(GROUP, "flowschemas")
        .zip(core.registry.find(GROUP, "prioritylevelconfigurations"));
    let Some((schemas, levels)) = tables else {
        return Ok(());
    };
    for (table, wanted) in [
        (&levels, builtin::levels()),
        (&schemas, builtin_schemas(&core)),
    ] {
        // Only at start, so that two releases side by side do not undo each other's work without end.
        for stored in table.snapshot().iter().filter(|stored| {
            table
                .decode(stored)
                .is_ok_and(|object| builtin::is_obsolete(&object, &wanted))
        }) {
            setup.write(
                table
                    .collection()
                    .delete(stored.key(), stored.revision(), None),
            );
        }
        for object in wanted {
            setup.seed(table, object).await?;
        }
    }
    setup.run(keep(core, schemas, levels));
    Ok(())
}

/// With their condition, which saves a write for each.
fn builtin_schemas(core: &Core) -> Vec<Value> {
    let mut schemas = builtin::schemas(core.catalog.features());
    for schema in &mut schemas {
        schema.set("status", builtin::schema_status(schema, true));
    }
    schemas
}

async fn keep(core: Arc<Core>, schemas: Table, levels: Table) {
    loop {
        let seen = (
            schemas.collection().version(),
            levels.collection().version(),
        );
        let round = || async {
            restore(&core, &levels, builtin::levels()).await?;
            restore(&core, &schemas, builtin_schemas(&core)).await?;
            mark_dangling(&schemas, &levels).await
        };
        until_done("the flow control configuration", round).await;
        tokio::select! {
            _ = schemas.collection().changed(seen.0) => {}
            _ = levels.collection().changed(seen.1) => {}
        }
    }
}

async fn restore(core: &Core, table: &Table, builtin: Vec<Value>) -> Result<(), Status> {
    for wanted in builtin {
        let Some(stored) = table.stored("", wanted.name()) else {
            table
                .create(pipeline::seed(&core.serving(table), wanted).await?)
                .await?;
            continue;
        };
        let object = table.decode(&stored)?;
        if let Some(mut repaired) = builtin::repaired(&object, &wanted) {
            let generation = object.generation() + i64::from(repaired["spec"] != object["spec"]);
            repaired.metadata_mut().set("generation", generation);
            table
                .update(table.encode(&repaired), stored.revision())
                .await?;
        }
    }
    Ok(())
}

async fn mark_dangling(schemas: &Table, levels: &Table) -> Result<(), Status> {
    for stored in schemas.snapshot().iter() {
        let mut schema = schemas.decode(stored)?;
        let has_level = levels
            .stored(
                "",
                schema["spec"]["priorityLevelConfiguration"]["name"].text(),
            )
            .is_some();
        if let Some(status) = builtin::schema_status(&schema, has_level) {
            schema.set("status", status);
            schemas
                .update(schemas.encode(&schema), stored.revision())
                .await?;
        }
    }
    Ok(())
}
