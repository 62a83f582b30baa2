//! Claims and volumes. Nothing is stored in them.

mod binder;
mod matching;
mod needs;

pub(crate) use binder::{bind, reclaim};
pub(crate) use matching::default_class;
pub(crate) use needs::{Needs, claim_ephemeral, claim_names};
