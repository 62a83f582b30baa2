//! A server that needs nothing from outside, as `pintle up` and a `TestServer` are.

mod admin;
mod credentials;
mod login;
pub mod manifests;
pub mod pki;
mod server;

pub use admin::Admin;
pub use credentials::{ClusterKeys, front_proxy_client, kubelet_client, serving};
pub use login::Login;
pub use server::{ADMINISTRATOR, Local, default_flags};
