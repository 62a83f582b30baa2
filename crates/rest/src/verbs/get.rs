//! Gets.

use std::sync::Arc;

use pintle_registry::Object;
use pintle_value::Status;

use crate::reply::Response;
use crate::request::{Freshness, Target};

pub(crate) async fn get(target: &Target<'_>, freshness: Freshness) -> Result<Response, Status> {
    let object = find(target, freshness).await?;
    target
        .renderer
        .reply_read(object.into(), freshness.reuse())
        .await
}

/// The object that a request names.
pub(crate) async fn find(target: &Target<'_>, freshness: Freshness) -> Result<Arc<Object>, Status> {
    let (table, name) = (target.served.table()?, &target.info.name);
    freshness.reach(table).await?;
    let missing = || Status::not_found(target.served.resource.group_resource(), name);
    table.stored(target.namespace(), name).ok_or_else(missing)
}
