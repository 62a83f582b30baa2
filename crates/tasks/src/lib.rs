//! Where a server's work runs, and when it ends.

mod abandonment;
mod costly;
mod detached;
mod lifetime;
mod lull;
mod settling;

pub use abandonment::{regardless, unless_abandoned};
pub use costly::{offload, offload_if, offload_steps, offload_when_long};
pub use lifetime::Tasks;
pub use lull::Lull;
pub use settling::settling;
