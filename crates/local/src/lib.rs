//! A server that needs nothing from outside, as `pintle up` and a `TestServer` are.

pub mod pki;
mod server;

pub use server::{Local, default_flags, serving_names};
