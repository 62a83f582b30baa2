//! What exists while a program runs: values, errors, and the meter of what is spent.

mod error;
mod meter;
mod value;

pub use error::EvalError;
pub(crate) use error::failure;
pub(crate) use meter::Meter;
pub use meter::{MATCH_CONDITIONS_BUDGET, RUNTIME_BUDGET};
pub(crate) use value::{List, Map, Outcome, Val, constant, to_text, with_signed_exponent};
