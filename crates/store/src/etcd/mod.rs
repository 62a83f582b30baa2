//! The shared backend: etcd or kine, with kube-apiserver's keys and bytes.
//!
//! Writes go straight to etcd. The index learns of them, this server's and others' alike, from one
//! watch. Nothing outside the prefix is touched but the compactor's key, and every request to kine has
//! a shape that kube-apiserver's have, since it knows no others.

mod backend;
mod cluster;
mod compactor;
mod copy;
mod follower;
mod freshness;
mod leases;
mod members;
pub(crate) mod messages;
mod pages;
mod sharing;

pub(crate) use backend::{Etcd, EtcdSettings};
pub(crate) use cluster::{Cluster, SCRATCH, UNFINISHED};
pub(crate) use copy::{Export, Import};
pub(crate) use follower::Loaded;
