//! The controllers that make pods, or make those that do.

mod cron_jobs;
mod daemon_sets;
mod deployments;
mod jobs;
mod ownership;
mod pods;
mod replica_sets;
mod revisions;
mod stateful_sets;

pub(crate) use cron_jobs::start_jobs;
pub(crate) use daemon_sets::cover_nodes;
pub(crate) use deployments::roll_out;
pub(crate) use jobs::{let_go_of_stray, run_job};
pub(crate) use replica_sets::replicate;
pub(crate) use stateful_sets::keep_members;
