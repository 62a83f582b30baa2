//! The server as its users meet it, through the `kube` crate.

mod admission;
mod bad_input;
mod callouts;
mod extensions;
mod faults;
mod housekeeping;
mod identity;
mod library;
mod objects;
mod protocols;
mod releases;
mod simulation;
mod streams;
mod subresources;
mod support;
mod watches;
