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
mod compile;
mod cost;
mod env;
mod environments;
mod eval;
pub mod formats;
mod library;
mod price;
mod runtime;
mod scalars;
mod shape;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod types;

pub use compile::Expect;
pub use env::Env;
pub use environments::{AdmissionInputs, DEVICE_SELECTOR_COST_LIMIT};
pub use eval::Evaluation;
pub use runtime::{EvalError, MATCH_CONDITIONS_BUDGET, RUNTIME_BUDGET};
pub use scalars::access::{AccessAnswer, AccessCheck};
pub use scalars::url::Url;
pub use shape::{InputShape, ItemIdentity};
pub use syntax::RESERVED_WORDS;
pub use tree::{CompileError, Program};
