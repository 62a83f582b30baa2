//! The ordinary verbs, which serve every stored resource.

mod continue_token;
mod get;
mod late_selection;
mod list;
mod open_watches;
mod watch;
mod websocket;
mod writes;

pub(crate) use get::{find, get};
pub(crate) use list::list;
pub use open_watches::Watches;
pub use watch::InitialEvents;
pub(crate) use watch::watch;
pub(crate) use writes::{create, delete, delete_collection, update};
