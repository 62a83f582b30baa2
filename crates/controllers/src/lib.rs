//! The controllers that run inside the server.
//!
//! Each is a [`Controller`] on the one supervised loop, and writes through a
//! [`Writer`](pintle_pipeline::Writer), as a client would. Each `install` adds its own to a [`Setup`].

pub mod aggregation;
pub mod builtin;
pub mod certificates;
pub mod definitions;
pub mod election;
mod fixtures;
mod heartbeat;
pub mod housekeeping;
pub mod peers;
mod queue;
mod runner;
pub mod services;
mod setup;

pub use queue::Queue;
pub use runner::{Controller, Source, Wake, unless_gone};
pub use setup::Setup;
