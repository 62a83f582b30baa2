//! Declares what an expression may refer to, and compiles it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::check::{self, Typed};
use crate::shape::{ANY, Shape};
use crate::syntax::{self, Fault};
use crate::types::{JSON_PATCH, OBJECT, Type};

/// The names that expressions may use. The default has none.
#[derive(Debug, Default)]
pub struct Env {
    inputs: Vec<Input>,
    /// `variables`, where that name exists.
    pub(crate) variables: Option<HashMap<Box<str>, Arc<Variable>>>,
    declared_variables: usize,
    pub(crate) authorizer: bool,
    /// Whether `cel.bind` exists.
    pub(crate) bindings: bool,
    /// Whether `Object{}`, `JSONPatch{}` and `jsonpatch.escapeKey` exist.
    pub(crate) patches: bool,
    /// The minor version of the newest release whose functions exist; all do if there is none.
    newest: Option<u8>,
}

#[derive(Debug, Clone)]
pub(crate) struct Input {
    pub name: &'static str,
    pub shape: Arc<Shape>,
    pub optional: bool,
}

/// A named expression, evaluated at most once and only if it is used.
#[derive(Debug)]
pub(crate) struct Variable {
    pub name: Box<str>,
    pub slot: usize,
    pub program: Result<Program, CompileError>,
}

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

/// Why an expression was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("compilation failed at line {line}, column {column}: {message}")]
pub struct CompileError {
    /// The line at fault, from 1.
    pub line: usize,
    /// The character at fault in that line, from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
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
    /// Declares an input. If an evaluation leaves it unbound, it is null.
    pub fn with_input(mut self, name: &'static str, shape: Arc<Shape>) -> Self {
        self.inputs.push(Input {
            name,
            shape,
            optional: false,
        });
        self
    }

    /// Declares an input of an optional type, which is empty when an evaluation leaves it unbound.
    pub fn with_optional_input(mut self, name: &'static str, shape: Arc<Shape>) -> Self {
        self.inputs.push(Input {
            name,
            shape,
            optional: true,
        });
        self
    }

    /// Allows only the functions that Kubernetes 1.`minor` has. New expressions are held to those of the
    /// oldest compatible release, so that it can still run whatever this one stores.
    pub fn as_of(mut self, minor: Option<u8>) -> Self {
        self.newest = minor;
        self
    }

    /// Lets what is compiled afterwards build the mutations of an admission policy.
    pub fn with_patches(mut self) -> Self {
        self.patches = true;
        self
    }

    pub(crate) fn has_what_came_in(&self, minor: u8) -> bool {
        self.newest.is_none_or(|newest| minor <= newest)
    }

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

    pub(crate) fn input(&self, name: &str) -> Option<&Input> {
        self.inputs.iter().find(|input| input.name == name)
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

/// A compiled expression.
#[derive(Debug)]
pub struct Program {
    pub(crate) typed: Typed,
    first_input: Option<Arc<Shape>>,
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
