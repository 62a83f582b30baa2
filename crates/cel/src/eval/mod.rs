//! Runs programs.

mod interpreter;
mod records;

use pintle_value::Value;

use crate::runtime::{EvalError, Meter, Outcome, Val, failure};
use crate::scalars::access::{AccessAnswer, AccessCheck};
use crate::tree::Program;

/// Inputs, a budget, and the values of the variables used so far. It is not `Send`: finish with it before awaiting.
pub struct Evaluation<'a> {
    context: Meter<'a>,
    inputs: Vec<(&'static str, &'a Value)>,
    locals: Vec<Val<'a>>,
    variables: Vec<Option<Outcome<'a>>>,
    has_authorizer: bool,
}

impl<'a> Evaluation<'a> {
    /// An evaluation whose expressions may cost `budget` in all, and a million each.
    pub fn new(budget: u64) -> Self {
        Self {
            context: Meter::new(budget),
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
    pub fn with_decisions(mut self, decisions: &'a [(AccessCheck, AccessAnswer)]) -> Self {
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
