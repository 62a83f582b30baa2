//! From an expression's text to its syntax tree.

mod lexer;
mod parser;

pub(crate) use parser::parse;

/// A value written out in an expression.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
}

/// An expression as written. Operators are calls of functions named after them.
#[derive(Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    /// Where in the text to point when this expression is at fault, in bytes.
    pub offset: usize,
    height: u16,
}

#[derive(Debug)]
pub(crate) enum ExprKind {
    Literal(Literal),
    Name(String),
    Select {
        operand: Box<Expr>,
        field: String,
        optional: bool,
    },
    Index {
        operand: Box<Expr>,
        index: Box<Expr>,
        optional: bool,
    },
    Call {
        target: Option<Box<Expr>>,
        name: String,
        args: Vec<Expr>,
    },
    /// A whole run of `&&` (which `false` decides) or of `||` (which `true` decides).
    Logic {
        decisive: bool,
        operands: Vec<Expr>,
    },
    Conditional(Box<[Expr; 3]>),
    List(Vec<Element>),
    Map(Vec<(Expr, Element)>),
    /// `Name{field: value}`. Each key is a string literal.
    Record(String, Vec<(Expr, Element)>),
}

/// An item of a list literal or a value of a map literal. An optional one is left out when empty.
#[derive(Debug)]
pub(crate) struct Element {
    pub value: Expr,
    pub optional: bool,
}

impl Expr {
    /// The identifier, if the expression is nothing else.
    pub fn as_name(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The text, if the expression is identifiers with dots between them.
    fn as_qualified_name(&self) -> Option<String> {
        match &self.kind {
            ExprKind::Select {
                operand,
                field,
                optional: false,
            } => Some(format!("{}.{field}", operand.as_qualified_name()?)),
            _ => self.as_name().map(String::from),
        }
    }
}

impl ExprKind {
    fn height_below(&self) -> u16 {
        let tallest = |exprs: &[Expr]| exprs.iter().map(|expr| expr.height).max().unwrap_or(0);
        match self {
            Self::Literal(_) | Self::Name(_) => 0,
            Self::Select { operand, .. } => operand.height,
            Self::Index { operand, index, .. } => operand.height.max(index.height),
            Self::Call { target, args, .. } => {
                tallest(args).max(target.as_ref().map_or(0, |target| target.height))
            }
            Self::Logic { operands, .. } => tallest(operands),
            Self::Conditional(parts) => tallest(&parts[..]),
            Self::List(items) => items
                .iter()
                .map(|item| item.value.height)
                .max()
                .unwrap_or(0),
            Self::Map(entries) | Self::Record(_, entries) => entries
                .iter()
                .map(|(key, entry)| key.height.max(entry.value.height))
                .max()
                .unwrap_or(0),
        }
    }
}

/// What is wrong with an expression, and at which byte.
#[derive(Debug)]
pub(crate) struct Fault {
    pub offset: usize,
    pub message: String,
}

impl Fault {
    pub fn at(offset: usize, message: impl Into<String>) -> Self {
        Self {
            offset,
            message: message.into(),
        }
    }
}

/// Words that cannot name a variable or a global function, and that a property's name escapes.
pub const RESERVED_WORDS: &[&str] = &[
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];
