//! The small languages inside API objects, each read as Kubernetes and Go read it.

pub mod boolean;
pub mod go_regex;
pub mod ip;
pub mod names;
pub mod quantity;
pub mod random;
pub mod selector;
pub mod time;
