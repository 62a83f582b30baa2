//! Runs programs.

mod collections;
mod context;
mod interpreter;
mod records;
mod value;

use pintle_value::Value;

pub(crate) use collections::{List, Map};
pub(crate) use context::Context;
pub(crate) use interpreter::constant;
pub(crate) use value::Val;

use crate::env::Program;
use crate::library::authorizer::{AccessCheck, Decision};

/// What all the rules of one custom object, or of one policy binding, may cost together.
pub const RUNTIME_BUDGET: u64 = 10_000_000;
/// What all the match conditions of one webhook or policy may cost together.
pub const MATCH_CONDITIONS_BUDGET: u64 = 2_500_000;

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
    /// The expression asks the authorizer. Evaluate again with the answer among [`Evaluation::with_decisions`].
    #[error("the authorizer has not been asked")]
    NeedsDecision(Box<AccessCheck>),
}

impl EvalError {
    /// Whether the fault lies in the data rather than in a limit. Only such errors can be absorbed, as by `true || error`.
    pub fn is_about_data(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::NoOverload)
    }
}

pub(crate) type Outcome<'a> = Result<Val<'a>, EvalError>;

pub(crate) fn failure(message: impl std::fmt::Display) -> EvalError {
    EvalError::Failed(message.to_string())
}

/// Inputs, a budget, and the values of the variables used so far. It is not `Send`: finish with it before awaiting.
pub struct Evaluation<'a> {
    context: Context<'a>,
    inputs: Vec<(&'static str, &'a Value)>,
    locals: Vec<Val<'a>>,
    variables: Vec<Option<Outcome<'a>>>,
    has_authorizer: bool,
}

impl<'a> Evaluation<'a> {
    /// An evaluation whose expressions may cost `budget` in all, and a million each.
    pub fn new(budget: u64) -> Self {
        Self {
            context: Context::new(budget),
            inputs: Vec::new(),
            locals: Vec::new(),
            variables: Vec::new(),
            has_authorizer: true,
        }
    }

    /// Binds an input.
    pub fn with(mut self, name: &'static str, value: &'a Value) -> Self {
        self.bind(name, Some(value));
        self
    }

    /// Binds an input anew, or unbinds it.
    pub fn bind(&mut self, name: &'static str, value: Option<&'a Value>) {
        self.inputs.retain(|(bound, _)| *bound != name);
        self.inputs.extend(value.map(|value| (name, value)));
    }

    /// Supplies the authorizer's answers to the questions that earlier attempts raised.
    pub fn with_decisions(mut self, decisions: &'a [(AccessCheck, Decision)]) -> Self {
        self.context.decisions = decisions;
        self
    }

    /// Makes `authorizer` an error, though the expressions may have been compiled with it.
    pub fn without_authorizer(mut self) -> Self {
        self.has_authorizer = false;
        self
    }

    /// Evaluates a condition.
    pub fn test(&mut self, program: &'a Program) -> Result<bool, EvalError> {
        match self.run(program)? {
            Val::Bool(verdict) => Ok(verdict),
            other => Err(failure(format_args!(
                "the result is of type {}, not a bool",
                other.type_name()
            ))),
        }
    }

    /// Evaluates to JSON. An optional gives its value, or null.
    pub fn value(&mut self, program: &'a Program) -> Result<Value, EvalError> {
        let value = self.run(program)?;
        let json = value.to_json(&self.context)?;
        records::check(&value).map(|()| json)
    }

    fn run(&mut self, program: &'a Program) -> Outcome<'a> {
        let outer = self.context.start_expression();
        let outcome = self.eval(&program.typed.root);
        self.context.resume_expression(outer);
        outcome
    }
}
