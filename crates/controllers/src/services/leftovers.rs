//! A Service's Endpoints go with it, so that a new Service of that name does not inherit them.

use std::sync::Arc;

use pintle_directory::{Served, WriteHook};
use pintle_pipeline::Writer;
use pintle_request::BoxFuture;
use pintle_value::Value;

use crate::runner::unless_gone;

pub(super) struct Leftovers {
    pub writer: Writer,
    pub endpoints: Arc<Served>,
}

impl WriteHook for Leftovers {
    fn committed<'a>(&'a self, service: &'a Value, is_gone: bool) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let (namespace, name) = (service.namespace(), service.name());
            if is_gone
                && let Err(status) =
                    unless_gone(self.writer.purge(&self.endpoints, namespace, name).await)
            {
                tracing::warn!(
                    namespace,
                    name,
                    "cannot delete a Service's Endpoints: {status}"
                );
            }
        })
    }
}
