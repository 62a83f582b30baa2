//! The checked form of an expression: names are resolved, macros are loops, and every node has a type.

use std::sync::Arc;

use pintle_value::go_regex::Regex;

use crate::library::Function;
use crate::shape::InputShape;
use crate::syntax::Literal;
use crate::types::Type;

#[derive(Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub ty: Type,
}

#[derive(Debug)]
pub(crate) enum Op {
    Constant(Literal),
    /// A string constant that is used as a regular expression, and its length.
    Pattern(Box<Regex>, usize),
    TypeName(&'static str),
    Input(Input),
    /// The caller's authorizer, or that authorizer asked about the resource of the request.
    Authorizer {
        request_resource: bool,
    },
    Variable(Arc<Variable>),
    /// A name that a macro binds, by its place on the stack of such names.
    Local(usize),
    Select {
        operand: Box<Node>,
        field: Box<str>,
        optional: bool,
    },
    Has {
        operand: Box<Node>,
        field: Box<str>,
    },
    Index {
        operand: Box<Node>,
        index: Box<Node>,
        optional: bool,
    },
    /// A call, with the receiver as the first argument. There are several candidates when an argument is `dyn`.
    Call {
        candidates: Box<[&'static Function]>,
        args: Box<[Node]>,
    },
    Logic {
        decisive: bool,
        operands: Box<[Node]>,
    },
    Conditional(Box<[Node; 3]>),
    List(Box<[Item]>),
    Map(Box<[(Node, Item)]>),
    Loop(Box<Loop>),
    /// `or` and `orValue`, which evaluate the fallback only when they need it.
    Fallback {
        parts: Box<[Node; 2]>,
        unwrap: bool,
    },
    /// Evaluates the second part with the first bound to a name.
    Bind {
        parts: Box<[Node; 2]>,
        binding: Binding,
    },
}

#[derive(Debug)]
pub(crate) struct Item {
    pub value: Node,
    pub optional: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Binding {
    /// `cel.bind`
    Plain,
    /// `optMap`
    Map,
    /// `optFlatMap`
    FlatMap,
}

#[derive(Debug)]
pub(crate) struct Loop {
    pub kind: LoopKind,
    pub range: Node,
    /// Whether it binds both the index or key and the value.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    ToList,
    ToMap,
    ToEntries,
    SortBy,
}

impl LoopKind {
    /// What Kubernetes charges for the loop itself: once, and for each turn.
    pub fn overhead(self) -> (u64, u64) {
        match self {
            Self::All => (1, 3),
            Self::Exists => (1, 4),
            Self::ExistsOne => (2, 2),
            Self::Filter => (11, 13),
            Self::ToList | Self::SortBy => (11, 12),
            Self::ToMap => (31, 3),
            Self::ToEntries => (31, 2),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Input {
    pub name: &'static str,
    pub shape: Arc<InputShape>,
    pub optional: bool,
}

/// A named expression, evaluated at most once and only if it is used.
#[derive(Debug)]
pub(crate) struct Variable {
    pub name: Box<str>,
    pub slot: usize,
    pub program: Result<Program, CompileError>,
}

/// A checked expression and what it turned out to need.
#[derive(Debug)]
pub(crate) struct Typed {
    pub root: Node,
    /// The inputs that it reads, each with the field that it selects, if it does.
    pub reads: Vec<(&'static str, Option<Box<str>>)>,
    pub depth: usize,
}

/// A compiled expression.
#[derive(Debug)]
pub struct Program {
    pub(crate) typed: Typed,
    pub(crate) first_input: Option<Arc<InputShape>>,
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
