//! What an evaluation may still spend, and what it lends to library functions.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use pintle_value::effort;
use pintle_value::go_regex::{self, Regex};

use super::error::{EvalError, failure};
use crate::scalars::access::{AccessAnswer, AccessCheck};

/// What all the rules of one custom object, or of one policy binding, may cost together.
pub const RUNTIME_BUDGET: u64 = 10_000_000;
/// What all the match conditions of one webhook or policy may cost together.
pub const MATCH_CONDITIONS_BUDGET: u64 = 2_500_000;
const EXPRESSION_LIMIT: u64 = 1_000_000;
/// Kubernetes' prices leave some work unpaid, such as comparing deep objects. The clock bounds that.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const STEPS_BETWEEN_CLOCK_READS: u64 = 2048;
const PATTERN_COMPILATION: u64 = 500;
const PATTERNS_KEPT: usize = 64;

pub(crate) struct Meter<'a> {
    budget: Cell<u64>,
    /// The cost of the present expression so far.
    spent: Cell<u64>,
    steps: Cell<u64>,
    started: OnceCell<Instant>,
    patterns: RefCell<HashMap<Box<str>, Rc<Regex>>>,
    pub decisions: &'a [(AccessCheck, AccessAnswer)],
}

impl Meter<'_> {
    pub fn new(budget: u64) -> Self {
        Self {
            budget: budget.into(),
            spent: 0.into(),
            steps: 0.into(),
            started: OnceCell::new(),
            patterns: RefCell::default(),
            decisions: &[],
        }
    }

    /// Starts a new expression's count, and returns that of the one it interrupts.
    pub fn start_expression(&self) -> u64 {
        self.spent.replace(0)
    }

    pub fn resume_expression(&self, spent: u64) {
        self.spent.set(spent);
    }

    pub fn charge(&self, cost: u64) -> Result<(), EvalError> {
        let cost = cost.min(EXPRESSION_LIMIT + 1);
        self.spent.set(self.spent.get() + cost);
        let left = self.budget.get().checked_sub(cost);
        self.budget.set(left.unwrap_or(0));
        match left {
            _ if self.spent.get() > EXPRESSION_LIMIT => Err(EvalError::CostLimit),
            None => Err(EvalError::BudgetExhausted),
            Some(_) => self.work(cost),
        }
    }

    /// Counts work towards the next look at the clock, without charging for it.
    pub fn work(&self, steps: u64) -> Result<(), EvalError> {
        self.steps.set(self.steps.get() + steps.max(1));
        if self.steps.get() >= STEPS_BETWEEN_CLOCK_READS {
            if self.started.get_or_init(Instant::now).elapsed() > TIME_LIMIT || effort::must_stop()
            {
                return Err(EvalError::TimeLimit);
            }
            self.steps.set(0);
        }
        Ok(())
    }

    /// Compiles a pattern that was not a constant.
    pub fn pattern(&self, text: &str) -> Result<Rc<Regex>, EvalError> {
        let mut patterns = self.patterns.borrow_mut();
        if let Some(known) = patterns.get(text) {
            return Ok(known.clone());
        }
        self.charge(PATTERN_COMPILATION)?;
        let compiled = Rc::new(go_regex::compile(text).map_err(failure)?);
        if patterns.len() == PATTERNS_KEPT {
            patterns.clear();
        }
        patterns.insert(text.into(), compiled.clone());
        Ok(compiled)
    }
}
