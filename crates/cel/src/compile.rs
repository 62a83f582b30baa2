//! Turns text into a program.

use crate::check;
use crate::env::Env;
use crate::shape::ANY;
use crate::syntax::{self, Fault};
use crate::tree::{CompileError, Program, Variable};
use crate::types::{JSON_PATCH, OBJECT, Type};

/// What an expression must evaluate to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// A bool, known to be one without running it.
    Bool,
    /// A bool, or a value whose type is known only at run time.
    BoolOrDyn,
    /// A string, known to be one without running it.
    String,
    /// A string or null.
    StringOrNull,
    /// An `Object{}`, to be applied.
    Object,
    /// A list of `JSONPatch{}`.
    Patches,
    /// Anything.
    Any,
}

impl CompileError {
    fn locate(source: &str, fault: Fault) -> Self {
        let before = source.get(..fault.offset).unwrap_or(source);
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        Self {
            line: before.matches('\n').count() + 1,
            column,
            message: fault.message,
        }
    }
}

impl Env {
    /// Makes `variables.NAME` available to what is compiled afterwards. A variable that does not
    /// compile is declared all the same, and fails whatever evaluates it.
    pub fn add_variable(&mut self, name: &str, source: &str) -> Result<(), CompileError> {
        self.variables.get_or_insert_default();
        let program = self.compile(source, Expect::Any);
        let outcome = program.as_ref().map(drop).map_err(Clone::clone);
        let variable = Variable {
            name: name.into(),
            slot: self.declared_variables,
            program,
        };
        self.declared_variables += 1;
        self.variables
            .get_or_insert_default()
            .insert(name.into(), variable.into());
        outcome
    }

    /// Parses and type-checks an expression.
    pub fn compile(&self, source: &str, expect: Expect) -> Result<Program, CompileError> {
        let checked = syntax::parse(source)
            .and_then(|expr| check::check(self, &expr))
            .and_then(|typed| {
                let ty = &typed.root.ty;
                let (fits, wanted) = match expect {
                    Expect::Bool => (ty.is("bool"), "a bool"),
                    Expect::BoolOrDyn => (ty.is("bool") || ty.is_dynamic(), "a bool"),
                    Expect::String => (ty.is("string"), "a string"),
                    Expect::StringOrNull => (
                        ty.is("string") || matches!(ty, Type::Null),
                        "a string or null",
                    ),
                    Expect::Object => (ty.is_record(OBJECT), "Object"),
                    Expect::Patches => (
                        matches!(ty, Type::List(item) if item.is_record(JSON_PATCH)),
                        "list(JSONPatch)",
                    ),
                    Expect::Any => (true, ""),
                };
                if fits {
                    Ok(typed)
                } else {
                    Err(Fault::at(
                        0,
                        format!("the expression must evaluate to {wanted}, but has type '{ty}'"),
                    ))
                }
            });
        let first_input = self.inputs.first().map(|input| input.shape.clone());
        checked
            .map(|typed| Program { typed, first_input })
            .map_err(|fault| CompileError::locate(source, fault))
    }
}

impl Program {
    /// The most that one evaluation can cost, by the sizes that the inputs' shapes allow.
    pub fn estimated_cost(&self) -> u64 {
        crate::cost::estimate(
            &self.typed.root,
            self.first_input.as_deref().unwrap_or(&ANY),
        )
    }

    /// Whether the expression itself mentions this input.
    pub fn reads(&self, input: &str) -> bool {
        self.typed.reads.iter().any(|(name, _)| *name == input)
    }

    /// Whether the expression itself selects this field of this input, as in `claims.email` or `claims.?email`.
    pub fn selects(&self, input: &str, field: &str) -> bool {
        self.typed
            .reads
            .iter()
            .any(|(name, selected)| *name == input && selected.as_deref() == Some(field))
    }
}
