//! Past changes: the latest in memory, earlier ones in a scratch file, and when they were made.

mod recent;
mod spill;
mod timeline;

pub(crate) use recent::{History, Past};
pub(crate) use spill::{Block, Spill};
pub(crate) use timeline::Timeline;
