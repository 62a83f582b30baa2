//! Managed fields: who set each field of an object, and server-side apply on top of that.

mod apply;
mod compare;
mod config;
mod creation;
mod entries;
mod layout;
mod manager;
mod merge;
mod overlay;
mod prune;
mod scale;
mod set;
mod text;
mod unmanaged;

pub use entries::{has_valid_managers, keep_times_if_unchanged};
pub use manager::{Converted, FieldManager, OneVersion, Versions};
pub use overlay::overlay;
pub use scale::ScaleFields;
