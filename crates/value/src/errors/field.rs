//! Field paths, and the faults found at them.

use std::fmt::{self, Display};

use crate::Value;

/// A value longer than this is left out of an error's text.
const LONGEST_QUOTED_VALUE: usize = 2048;

/// A place in an object, spelt as users see it: `spec.containers[0].env[HOME]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(String);

impl Path {
    /// The object itself.
    pub const fn root() -> Path {
        Path(String::new())
    }

    /// A field of this one.
    pub fn child(&self, name: &str) -> Path {
        Path(if self.0.is_empty() {
            name.into()
        } else {
            format!("{}.{name}", self.0)
        })
    }

    /// An item of this list.
    pub fn index(&self, position: usize) -> Path {
        Path(format!("{}[{position}]", self.0))
    }

    /// An entry of this map.
    pub fn key(&self, key: &str) -> Path {
        Path(format!("{}[{key}]", self.0))
    }

    /// The spelling, which is empty for the root.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Path {
    fn from(text: &str) -> Path {
        Path(text.into())
    }
}

impl From<String> for Path {
    fn from(text: String) -> Path {
        Path(text)
    }
}

impl From<&Path> for Path {
    fn from(path: &Path) -> Path {
        path.clone()
    }
}

/// The root shows as `<nil>`, as clients are used to.
impl Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.0.is_empty() { "<nil>" } else { &self.0 })
    }
}

/// What is wrong with a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// It names something that does not exist.
    NotFound,
    /// It is missing.
    Required,
    /// It repeats a value that must be unique.
    Duplicate,
    /// Its value is malformed or out of range.
    Invalid,
    /// Its value is not one of those listed.
    NotSupported,
    /// It may not be set, or changed, here.
    Forbidden,
    /// It is too long.
    TooLong,
    /// It has too many items.
    TooMany,
    /// It has the wrong type.
    TypeInvalid,
    /// It could not be checked.
    Internal,
}

impl ErrorKind {
    fn names(self) -> (&'static str, &'static str) {
        match self {
            ErrorKind::NotFound => ("FieldValueNotFound", "Not found"),
            ErrorKind::Required => ("FieldValueRequired", "Required value"),
            ErrorKind::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            ErrorKind::Invalid => ("FieldValueInvalid", "Invalid value"),
            ErrorKind::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            ErrorKind::Forbidden => ("FieldValueForbidden", "Forbidden"),
            ErrorKind::TooLong => ("FieldValueTooLong", "Too long"),
            ErrorKind::TooMany => ("FieldValueTooMany", "Too many"),
            ErrorKind::TypeInvalid => ("FieldValueTypeInvalid", "Invalid value"),
            ErrorKind::Internal => ("InternalError", "Internal error"),
        }
    }

    /// The `reason` of a status cause, such as `FieldValueRequired`.
    pub fn reason(self) -> &'static str {
        self.names().0
    }

    /// The words that people read, such as `Required value`.
    pub fn label(self) -> &'static str {
        self.names().1
    }
}

/// One fault of one field.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldError {
    /// Where it is.
    pub path: Path,
    /// What sort of fault it is.
    pub kind: ErrorKind,
    /// The offending value, if it helps to show it.
    pub value: Option<Value>,
    /// What would be right.
    pub detail: String,
}

impl FieldError {
    /// The text without the path: `Invalid value: 0: must be positive`.
    pub fn body(&self) -> String {
        let mut body = self.kind.label().to_owned();
        let value = self
            .value
            .as_ref()
            .map(Value::to_string)
            .filter(|text| text.len() <= LONGEST_QUOTED_VALUE);
        for part in value
            .iter()
            .chain([&self.detail])
            .filter(|part| !part.is_empty())
        {
            body.push_str(": ");
            body.push_str(part);
        }
        body
    }
}

impl Display for FieldError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path, self.body())
    }
}

/// All the faults of an object, which are reported at once.
///
/// Typed views convert into both a [`Path`] and a [`Value`], so they serve for either argument.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldErrors(Vec<FieldError>);

impl FieldErrors {
    /// No faults.
    pub const fn new() -> FieldErrors {
        FieldErrors(Vec::new())
    }

    /// Adds a fault of any kind.
    #[cold]
    pub fn add(
        &mut self,
        kind: ErrorKind,
        at: impl Into<Path>,
        value: Option<Value>,
        detail: impl Display,
    ) {
        self.0.push(FieldError {
            path: at.into(),
            kind,
            value,
            detail: detail.to_string(),
        });
    }

    /// The field is missing. `detail` may be empty.
    pub fn required(&mut self, at: impl Into<Path>, detail: impl Display) {
        self.add(ErrorKind::Required, at, None, detail);
    }

    /// The field's value is wrong.
    pub fn invalid(&mut self, at: impl Into<Path>, value: impl Into<Value>, detail: impl Display) {
        self.add(ErrorKind::Invalid, at, Some(value.into()), detail);
    }

    /// The field may not be set or changed.
    pub fn forbidden(&mut self, at: impl Into<Path>, detail: impl Display) {
        self.add(ErrorKind::Forbidden, at, None, detail);
    }

    /// The value appeared before.
    pub fn duplicate(&mut self, at: impl Into<Path>, value: impl Into<Value>) {
        self.add(ErrorKind::Duplicate, at, Some(value.into()), "");
    }

    /// The value names nothing that exists.
    pub fn not_found(&mut self, at: impl Into<Path>, value: impl Into<Value>) {
        self.add(ErrorKind::NotFound, at, Some(value.into()), "");
    }

    /// The value is not one of `supported`.
    pub fn not_supported(
        &mut self,
        at: impl Into<Path>,
        value: impl Into<Value>,
        supported: &[&str],
    ) {
        let quoted: Vec<String> = supported
            .iter()
            .map(|choice| format!("{choice:?}"))
            .collect();
        let detail = format_args!("supported values: {}", quoted.join(", "));
        self.add(ErrorKind::NotSupported, at, Some(value.into()), detail);
    }

    /// The value has more than `limit` bytes.
    pub fn too_long(&mut self, at: impl Into<Path>, limit: usize) {
        self.add(
            ErrorKind::TooLong,
            at,
            None,
            format_args!("may not be more than {limit} bytes"),
        );
    }

    /// The field has `count` items, which is more than `limit`.
    pub fn too_many(&mut self, at: impl Into<Path>, count: usize, limit: usize) {
        self.add(
            ErrorKind::TooMany,
            at,
            Some(count.into()),
            format_args!(
                "must have at most {limit} item{}",
                if limit == 1 { "" } else { "s" }
            ),
        );
    }

    /// Adds a finished error.
    pub fn push(&mut self, error: FieldError) {
        self.0.push(error);
    }
}

impl std::ops::Deref for FieldErrors {
    type Target = Vec<FieldError>;

    fn deref(&self) -> &Vec<FieldError> {
        &self.0
    }
}

impl std::ops::DerefMut for FieldErrors {
    fn deref_mut(&mut self) -> &mut Vec<FieldError> {
        &mut self.0
    }
}

impl IntoIterator for FieldErrors {
    type Item = FieldError;
    type IntoIter = std::vec::IntoIter<FieldError>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// One error alone, or several in brackets, each once.
impl Display for FieldErrors {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut seen = std::collections::HashSet::new();
        let lines: Vec<String> = self
            .0
            .iter()
            .map(FieldError::to_string)
            .filter(|line| seen.insert(line.clone()))
            .collect();
        match lines.as_slice() {
            [only] => formatter.write_str(only),
            _ => write!(formatter, "[{}]", lines.join(", ")),
        }
    }
}
