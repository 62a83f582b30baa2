//! What the controllers share: an index of the cluster, and the ways to change it.

mod events;
mod facts;
mod kind;
mod reading;
mod shared;
mod turn;
mod world;

pub(crate) use facts::{Amounts, NodeFacts, PodFacts};
pub(crate) use kind::{Kind, Task, Topic};
pub(crate) use reading::*;
pub(crate) use shared::Cluster;
pub(crate) use turn::{Client, Turn};
pub(crate) use world::{Host, World};
