//! What an unquoted scalar means.

use crate::Value;

/// The null, boolean or number that `text` spells, or `None` if it is a string.
pub(super) fn resolve(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Value::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Value::Float(f64::NEG_INFINITY),
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            return number(&text.replace('_', ""));
        }
        _ => return None,
    })
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    if let Ok(size) = u64::from_str_radix(digits, radix)
        && !digits.starts_with('+')
    {
        let integer = if text.starts_with('-') {
            -i128::from(size)
        } else {
            size.into()
        };
        return Some(
            integer
                .try_into()
                .map_or(Value::Float(integer as f64), Value::Int),
        );
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // Kubernetes turns YAML into JSON text first, where a whole number has no fraction.
    let is_whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
    Some(if is_whole {
        Value::Int(float as i64)
    } else {
        Value::Float(float)
    })
}

/// Whether some YAML 1.1 reader would take the unquoted text for something other than a string.
pub(super) fn is_ambiguous(text: &str) -> bool {
    resolve(text).is_some() || is_timestamp(text) || is_base_60(text)
}

fn is_number(text: &str, max: u32) -> bool {
    text.len() <= 2
        && text.bytes().all(|byte| byte.is_ascii_digit())
        && text.parse().is_ok_and(|value: u32| value <= max)
}

fn is_timestamp(text: &str) -> bool {
    let Some((year, rest)) = text
        .split_at_checked(4)
        .filter(|(_, rest)| rest.starts_with('-'))
    else {
        return false;
    };
    let (date, clock) = rest.split_at(rest.find(['T', 't', ' ']).unwrap_or(rest.len()));
    let Some((month, day)) = date[1..].split_once('-') else {
        return false;
    };
    let clock = match clock.split_at_checked(1) {
        None => "00:00:00Z".to_owned(),
        Some((" ", clock)) => format!("{clock}Z"),
        Some((_, clock)) => clock.to_owned(),
    };
    crate::time::Time::parse(&format!("{year}-{month:0>2}-{day:0>2}T{clock}")).is_ok()
}

fn is_base_60(text: &str) -> bool {
    let is_digits = |text: &str| {
        text.bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'_')
    };
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.starts_with(|first: char| first.is_ascii_digit())
        && is_digits(fraction)
        && whole.split_once(':').is_some_and(|(first, rest)| {
            is_digits(first) && rest.split(':').all(|part| is_number(part, 59))
        })
}

/// A float as Go's shortest `%g` writes it.
pub(super) fn float_text(float: f64) -> String {
    let scientific = format!("{float:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => float.to_string(),
    }
}
