//! Between a value and its JSON text.

use std::borrow::Cow;
use std::fmt;

use super::read::parse_reply;
use super::write::to_string;
use crate::tree::Value;

impl Value {
    /// This value with [`Value::Raw`] text at its root parsed into a tree.
    pub fn expanded(&self) -> Cow<'_, Value> {
        match self {
            Value::Raw(text) => Cow::Owned(parse_reply(text.as_bytes()).unwrap_or_default()),
            other => Cow::Borrowed(other),
        }
    }

    /// Parses [`Value::Raw`] text at the root in place.
    pub fn expand(&mut self) {
        if let Cow::Owned(tree) = self.expanded() {
            *self = tree;
        }
    }
}

/// Compact JSON.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&to_string(self))
    }
}
