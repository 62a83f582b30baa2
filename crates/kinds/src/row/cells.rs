//! Ways of writing table cells.

use std::fmt::Display;

use pintle_api::Timestamp;
use pintle_value::Value;
use pintle_value::time::{Time, human_duration};

/// How long ago a time was.
pub(crate) fn since(time: Timestamp<'_>) -> String {
    time.opt().map_or_else(
        || "<unknown>".to_owned(),
        |time| human_duration(Time::now().seconds_since(time)),
    )
}

/// The text, or a placeholder if it is empty.
pub(crate) fn or(text: impl Display, placeholder: &str) -> Value {
    let text = text.to_string();
    if text.is_empty() {
        placeholder.into()
    } else {
        text.into()
    }
}

pub(crate) fn or_none(text: impl Display) -> Value {
    or(text, "<none>")
}

pub(crate) fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// The first `shown` items, and how many more there are.
pub(crate) fn first_few(
    items: impl IntoIterator<Item = impl Display>,
    shown: usize,
    separator: &str,
) -> String {
    let mut items = items.into_iter();
    let first = join(items.by_ref().take(shown), separator);
    and_more(first, items.count())
}

/// The text of the first items, and how many more there are.
pub(crate) fn and_more(first: String, more: usize) -> String {
    match more {
        0 => first,
        _ => format!("{first} + {more} more..."),
    }
}
