//! The types that a flag can have.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

/// A type that a flag's text converts to.
///
/// Booleans, numbers, `String`, `PathBuf`, `IpAddr` and `Duration` (in Go's syntax) are single
/// values. `Option<T>` is `None` when the text is empty. `Vec<T>` takes commas and may be repeated.
/// [`Repeated<T>`] may be repeated and leaves commas alone.
pub trait FlagValue: Sized {
    /// What the help shows for the value. Empty for a switch.
    const PLACEHOLDER: &'static str;

    /// Reads the text, or says what it should be.
    fn parse(text: &str) -> Result<Self, String>;

    /// Takes one occurrence of the flag.
    fn assign(&mut self, text: &str, _is_first: bool) -> Result<(), String> {
        *self = Self::parse(text)?;
        Ok(())
    }
}

impl FlagValue for bool {
    const PLACEHOLDER: &'static str = "";

    fn parse(text: &str) -> Result<bool, String> {
        pintle_value::boolean::parse(text).ok_or_else(|| "must be true or false".into())
    }
}

macro_rules! from_str {
    ($($type:ty: $placeholder:literal, $wanted:literal;)*) => {$(
        impl FlagValue for $type {
            const PLACEHOLDER: &'static str = $placeholder;

            fn parse(text: &str) -> Result<Self, String> {
                text.parse().map_err(|_| concat!("must be ", $wanted).into())
            }
        }
    )*};
}

from_str! {
    u16: "N", "a whole number from 0 to 65535";
    u32: "N", "a whole number, not negative";
    u64: "N", "a whole number, not negative";
    usize: "N", "a whole number, not negative";
    i32: "N", "a whole number";
    i64: "N", "a whole number";
    f64: "NUMBER", "a number";
    String: "TEXT", "text";
    PathBuf: "PATH", "a path";
    IpAddr: "IP", "an IP address";
}

impl FlagValue for Duration {
    const PLACEHOLDER: &'static str = "DURATION";

    fn parse(text: &str) -> Result<Duration, String> {
        let nanos = pintle_value::time::parse_duration(text)
            .ok()
            .and_then(|nanos| u64::try_from(nanos).ok());
        nanos
            .map(Duration::from_nanos)
            .ok_or_else(|| "must be a duration such as 30s or 1h15m, not negative".into())
    }
}

impl<T: FlagValue> FlagValue for Option<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;

    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            Ok(None)
        } else {
            T::parse(text).map(Some)
        }
    }
}

impl<T: FlagValue> FlagValue for Vec<T> {
    const PLACEHOLDER: &'static str = "LIST";

    fn parse(text: &str) -> Result<Self, String> {
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(T::parse)
            .collect()
    }

    fn assign(&mut self, text: &str, is_first: bool) -> Result<(), String> {
        if is_first {
            self.clear();
        }
        self.extend(Self::parse(text)?);
        Ok(())
    }
}

/// The values of a flag that is given once for each.
#[derive(Clone, Debug, PartialEq)]
pub struct Repeated<T>(pub Vec<T>);

impl<T> Default for Repeated<T> {
    fn default() -> Self {
        Repeated(Vec::new())
    }
}

impl<T> std::ops::Deref for Repeated<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T: FlagValue> FlagValue for Repeated<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(Repeated(Option::<T>::parse(text)?.into_iter().collect()))
    }

    fn assign(&mut self, text: &str, is_first: bool) -> Result<(), String> {
        if is_first {
            self.0.clear();
        }
        self.0.extend(Self::parse(text)?.0);
        Ok(())
    }
}
