//! A Kubernetes API server, for tests that want a real one.
//!
//! A [`TestServer`] starts in milliseconds, keeps its objects in memory, and stops when it is
//! dropped, so every test can have its own.
//!
//! ```
//! use k8s_openapi::api::core::v1::Namespace;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = pintle::TestServer::start().await?;
//! let client: kube::Client = server.client();
//! let namespaces = kube::Api::<Namespace>::all(client);
//! assert!(namespaces.get_opt("kube-system").await?.is_some());
//! # Ok(())
//! # }
//! ```
//!
//! The crate picks no `k8s-openapi` version and installs no rustls provider: those are yours to choose.

mod error;
mod fault;
mod kube_client;
mod test_server;

pub use error::Error;
pub use fault::Fault;
pub use test_server::{Builder, TestServer};
