//! Relays requests to kubelets, pods, Services, extension servers and peers.

mod channels;
mod extensions;
mod kubelet;
mod links;
mod logs;
mod options;
mod pace;
mod relay;
mod spdy;
mod targets;
#[cfg(test)]
mod tests;
mod websocket;
mod workloads;

pub use extensions::{Extension, Extensions};
pub use options::{AggregationOptions, KubeletOptions, PeerOptions};
pub use relay::Relayed;
pub use targets::{SIMULATED_LABEL, Tables};
pub use workloads::{Workloads, connect_options};
