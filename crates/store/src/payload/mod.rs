//! An object's bytes as memory holds them: whole, or as edits to those of a similar object.
//!
//! Pods of one owner differ in a few hundred bytes, and so do two versions of anything. Backends
//! know nothing of this: they hold every object whole.

mod bases;
mod charge;
mod edits;
mod held;
mod likeness;
mod rendering;

pub(crate) use bases::Bases;
pub(crate) use held::{Base, Payload};
pub(crate) use rendering::Rendering;
