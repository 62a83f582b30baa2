//! Writes that come as an object of one kind and change an object of another.

mod binding;
mod eviction;
mod scale;

pub use scale::Scale;
