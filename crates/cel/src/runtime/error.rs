//! Why an evaluation stops.

use crate::scalars::access::AccessCheck;

/// Why an evaluation gave no value.
#[derive(Debug, Clone, thiserror::Error)]
pub enum EvalError {
    /// The expression met a missing key, an overflow, a malformed string or the like.
    #[error("{0}")]
    Failed(String),
    /// A value that is typed at run time had a type that the operation does not take.
    #[error("no such overload")]
    NoOverload,
    /// This expression alone cost too much.
    #[error("operation cancelled: actual cost limit exceeded")]
    CostLimit,
    /// The expressions together cost too much, so no further one can run.
    #[error(
        "validation failed due to running out of cost budget, no further validation rules will be \
         run"
    )]
    BudgetExhausted,
    /// The expressions together took too long, so no further one can run.
    #[error("operation cancelled: the evaluation took too long")]
    TimeLimit,
    /// The expression asks the authorizer. Evaluate again with the answer among [`Evaluation::with_decisions`](crate::Evaluation::with_decisions).
    #[error("the authorizer has not been asked")]
    NeedsDecision(Box<AccessCheck>),
}

impl EvalError {
    /// Whether the fault lies in the data rather than in a limit. Only such errors can be absorbed, as by `true || error`.
    pub fn is_about_data(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::NoOverload)
    }
}

pub(crate) fn failure(message: impl std::fmt::Display) -> EvalError {
    EvalError::Failed(message.to_string())
}
