//! What is served where.

mod directory;
mod dispatch;
mod served;

use std::sync::Arc;

pub(crate) use directory::{Directory, GroupVersion, Remote, Routes};
pub(crate) use dispatch::{dispatch, no_such_method, no_such_resource};
use pintle_request::BoxFuture;
use pintle_value::Status;
pub(crate) use served::{Converter, Served};

use crate::call::Call;
use crate::reply::Response;

/// Serves a resource or subresource that the ordinary verbs cannot, such as a review or a pod's log.
pub(crate) trait Handler: Send + Sync {
    /// Answers an authorized request whose verb the row lists. `served` is the parent of a subresource.
    fn serve<'a>(
        &'a self,
        call: &'a Call,
        served: &'a Arc<Served>,
    ) -> BoxFuture<'a, Result<Response, Status>>;
}

/// Serves paths that are not resources.
pub(crate) trait PathHandler: Send + Sync {
    /// Answers an authorized request.
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>>;
}
