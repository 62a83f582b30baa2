//! Admission policies: rules in CEL that the server evaluates itself.

mod bound;
pub(crate) mod compiled;
mod mutating;
mod params;
mod validating;

pub(crate) use bound::Policies;
pub(crate) use mutating::Mutating;
pub(crate) use validating::Validating;
