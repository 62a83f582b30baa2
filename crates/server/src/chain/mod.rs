//! What every request passes, whatever it asks for.

mod access;
mod audit;
mod counters;
mod filters;
mod headers;
mod key_fetches;
mod observer;
mod request_log;

pub(crate) use access::Gatekeeper;
pub(crate) use filters::{Connection, FilterChain};
pub(crate) use headers::ReplyHeaders;
pub(crate) use key_fetches::publish_key_fetches;
pub(crate) use observer::Observer;
