//! Views of single values. `get` reads a missing field as zero, and `opt` as `None`.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_value::Value;
use pintle_value::quantity::{Format, Quantity};
use pintle_value::time::Time;

use crate::Node;

macro_rules! scalars {
    ($($(#[$about:meta])* $name:ident: $type:ty = $zero:expr, |$value:ident| $read:expr;)*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy)]
        pub struct $name<'a>(Node<'a>);

        impl_view!($name);

        impl<'a> $name<'a> {
            /// The value, if the field is set.
            #[inline]
            pub fn opt(self) -> Option<$type> {
                let $value: &'a Value = self.0.value;
                $read
            }

            /// The value, or zero.
            #[inline]
            pub fn get(self) -> $type {
                self.opt().unwrap_or_else(|| $zero)
            }
        }
    )*};
}

scalars! {
    /// A string. It also dereferences to `str`, and compares with one.
    Text: &'a str = "", |value| value.as_str();
    /// A boolean.
    Flag: bool = false, |value| value.as_bool();
    /// An integer of either size.
    Int: i64 = 0, |value| value.as_i64();
    /// A floating-point number.
    Number: f64 = 0.0, |value| value.as_f64();
    /// Bytes, which are decoded from base64 on each read.
    Blob: Vec<u8> = Vec::new(), |value| STANDARD.decode(value.as_str()?).ok();
    /// A time, in seconds or microseconds.
    Timestamp: Time = Time::ZERO, |value| Time::parse(value.as_str()?).ok();
    /// A quantity, which is parsed on each read.
    Amount: Quantity = Quantity::new(0, Format::DecimalSi), |value| Quantity::parse(value.as_str()?).ok();
    /// Any JSON, which is parsed on each read.
    Json: Cow<'a, Value> = Cow::Owned(Value::Null), |value| (!value.is_null()).then(|| value.expanded());
}

impl std::ops::Deref for Text<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.get()
    }
}

impl PartialEq<&str> for Text<'_> {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self.get() == *other
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.get(), formatter)
    }
}

/// Quoted, as messages show a user's text.
impl fmt::Debug for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.get(), formatter)
    }
}

impl Blob<'_> {
    /// The number of bytes, without decoding them.
    pub fn len(self) -> usize {
        self.0.value.text().trim_end_matches('=').len() * 3 / 4
    }

    /// Whether there are no bytes.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }
}

/// An integer or a string.
#[derive(Clone, Copy)]
pub struct IntOrString<'a>(Node<'a>);

impl_view!(IntOrString);

impl<'a> IntOrString<'a> {
    /// The integer, if it is one.
    pub fn int(self) -> Option<i64> {
        self.0.value.as_i64()
    }

    /// The string, if it is one.
    pub fn text(self) -> Option<&'a str> {
        self.0.value.as_str()
    }
}

/// The string, or the integer's digits.
impl fmt::Display for IntOrString<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.text() {
            Some(text) => formatter.write_str(text),
            None => write!(formatter, "{}", self.int().unwrap_or(0)),
        }
    }
}
