//! The Common Expression Language, with the libraries and the cost model of Kubernetes.
//!
//! An [`Env`] declares the inputs and compiles text into a [`Program`]. An [`Evaluation`] binds
//! the inputs to values, which it reads in place, and runs programs against one budget.
//!
//! ```text
//! let program = Env::claims().compile("claims.sub.startsWith('ci-')", Expect::Bool)?;
//! let allowed = Evaluation::new(RUNTIME_BUDGET).with("claims", &claims).test(&program)?;
//! ```

mod check;
mod cost;
mod env;
mod environments;
mod eval;
pub mod formats;
mod library;
mod shape;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod types;

pub use env::{CompileError, Env, Expect, Program};
pub use environments::{AdmissionInputs, DEVICE_SELECTOR_COST_LIMIT};
pub use eval::{EvalError, Evaluation, MATCH_CONDITIONS_BUDGET, RUNTIME_BUDGET};
pub use library::authorizer::{AccessCheck, Decision};
pub use library::url::Url;
pub use shape::{Identity, Shape};
pub use syntax::RESERVED_WORDS;
