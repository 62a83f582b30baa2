//! What a server serves at one moment: groups, versions, rows and their tables.
//!
//! Requests read the [`Directory`]. The controllers of CRDs, APIServices and peers change it.

mod conversions;
mod directory;
mod hook;
mod item;
mod listing;
mod peers;
mod remote;
mod served;

pub use conversions::{Conversions, Converter, Reuse};
pub use directory::{CatchUp, Directory};
pub use hook::{Pending, WriteHook, Writing};
pub use item::Item;
pub use listing::{Listing, ServedVersion};
pub use peers::{PEER_PROXIED, PeerLink, PeerServer};
pub use remote::{Published, Remote};
pub use served::Served;
