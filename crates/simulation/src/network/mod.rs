//! Where Services lead: Endpoints and EndpointSlices.

mod endpoints;
mod mirror;
mod slices;

pub(crate) use endpoints::publish;
pub(crate) use mirror::mirror;
