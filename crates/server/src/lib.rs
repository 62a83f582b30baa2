//! Puts a server together, listens, and takes each request through the filter chain.
//!
//! ```text
//! listener ▶ chain ▶ paths: health, metrics and the version
//!                  ▶ pintle-rest: resources, discovery and OpenAPI
//! ```

mod activity;
mod assembly;
mod chain;
mod credentials;
mod error;
mod expiry;
mod faults;
mod listener;
mod options;
mod paths;
mod served_release;
mod server;
pub mod verbosity;

pub use credentials::{Callers, Credentials};
pub use error::StartError;
pub use faults::FAULTS_PATH;
pub use options::Options;
pub use paths::TOP_PATH;
pub use pintle_auth::Generated;
pub use server::Server;
