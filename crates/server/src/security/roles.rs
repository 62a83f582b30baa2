//! Creates RBAC's bootstrap policy, and gives back to it at each start what has been taken away.

use pintle_auth::{RBAC_GROUP, bootstrap};
use pintle_value::Status;

use crate::setup::Setup;

pub(super) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let core = setup.core.clone();
    if !core.security.auth.authorization.uses_rbac() {
        return Ok(());
    }
    for wanted in bootstrap::objects(core.catalog.features()) {
        let table = core
            .registry
            .table(RBAC_GROUP, &format!("{}s", wanted.kind().to_lowercase()))?;
        let Some(stored) = table.stored(wanted.namespace(), wanted.name()) else {
            setup.seed(&table, wanted).await?;
            continue;
        };
        if let Some(repaired) = bootstrap::repaired(&table.decode(&stored)?, &wanted) {
            tracing::info!(
                kind = wanted.kind(),
                name = wanted.name(),
                "restoring a part of the bootstrap policy"
            );
            setup.write(table.write(table.encode(&repaired), Some(stored.revision())));
        }
    }
    Ok(())
}
