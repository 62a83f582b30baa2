//! The server as its users meet it, through the `kube` crate.

mod bad_input;
mod extensions;
mod housekeeping;
mod library;
mod objects;
mod subresources;
mod support;
mod watches;
