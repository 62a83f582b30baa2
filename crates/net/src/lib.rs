//! TLS, reloaded files, and every call that the server makes: HTTP, gRPC, proxies and tunnels.

mod callee;
mod client;
mod config_file;
mod dial;
mod egress;
mod endpoint;
mod error;
mod exec;
pub mod grpc;
mod kubeconfig;
mod reload;
mod shape;
#[cfg(test)]
mod tests;
mod tls;
mod verdicts;

pub use callee::Callee;
pub use client::{
    Body, Client, ClientOptions, Reply, clean_path, full, trace_headers, with_trace_headers,
};
pub use config_file::{check_fields, parse_config, read_config};
pub use dial::{Proxy, Tunnel};
pub use egress::{Egress, EgressOptions};
pub use endpoint::Endpoint;
pub use error::{CallError, CallStage, ConfigError};
pub use kubeconfig::Kubeconfig;
pub use reload::Reloaded;
pub use shape::{JsonShape, decode_base64};
pub use tls::{Identity, Roots, ServerTls, TlsOptions, Trust};
pub use verdicts::{Fingerprint, Verdicts};
