//! Values as text.

use pintle_value::time::Time;

use super::Val::{self, Bool, Bytes, Double, Duration, Int, Str, Timestamp, Uint};
use crate::runtime::error::{EvalError, failure};

/// What `string(value)` gives.
pub(crate) fn to_text(value: &Val<'_>) -> Result<String, EvalError> {
    Ok(match value {
        Str(text) => text.to_string(),
        Bool(flag) => flag.to_string(),
        Int(number) => number.to_string(),
        Uint(number) => number.to_string(),
        Double(number) => double_text(*number),
        Bytes(bytes) => str::from_utf8(bytes)
            .map_err(|_| failure("invalid UTF-8 in bytes, cannot convert to string"))?
            .into(),
        Duration(nanos) => format!("{}s", *nanos as f64 / 1e9),
        Timestamp(instant, offset) => timestamp_text(*instant, *offset),
        Val::Type(name) => (*name).into(),
        _ => return Err(EvalError::NoOverload),
    })
}

/// The shortest text that reads back as the number, laid out as by Go's `%g`.
fn double_text(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.into();
    }
    if number == 0.0 || number.is_nan() || (1e-4..1e6).contains(&number.abs()) {
        return number.to_string();
    }
    with_signed_exponent(&format!("{number:e}"))
}

/// Rewrites Rust's `1e5` as Go's `1e+05`.
pub(crate) fn with_signed_exponent(scientific: &str) -> String {
    match scientific
        .split_once('e')
        .and_then(|(mantissa, exponent)| Some((mantissa, exponent.parse::<i32>().ok()?)))
    {
        Some((mantissa, exponent)) => format!("{mantissa}e{exponent:+03}"),
        None => scientific.into(),
    }
}

/// RFC 3339 in the zone that it was written in, with as much of a fraction as it takes.
fn timestamp_text(time: Time, offset: i64) -> String {
    let local = time.add_seconds(offset).to_rfc3339();
    let fraction = format!(".{:09}", time.nanos());
    let minutes = offset.abs() / 60;
    let zone = if offset == 0 {
        "Z".into()
    } else {
        format!(
            "{}{:02}:{:02}",
            if offset < 0 { '-' } else { '+' },
            minutes / 60,
            minutes % 60
        )
    };
    format!(
        "{}{}{zone}",
        local.trim_end_matches('Z'),
        fraction.trim_end_matches('0').trim_end_matches('.')
    )
}
