//! The string formats that both schemas and expressions can name.

use pintle_value::time::{Time, parse_duration};

/// Reads `2001-02-03` as its first instant in UTC.
pub fn date(text: &str) -> Option<Time> {
    (text.len() == 10).then(|| Time::parse(&format!("{text}T00:00:00Z")).ok())?
}

/// Reads RFC 3339, in either letter case.
pub fn date_time(text: &str) -> Option<Time> {
    Time::parse(text)
        .or_else(|_| Time::parse(&text.to_ascii_uppercase()))
        .ok()
}

/// Each unit's abbreviations, the word that its full names start with, and its nanoseconds.
const UNITS: [(&[&str], &str, i64); 8] = [
    (&["ns"], "nano", 1),
    (&["us", "µs"], "micro", 1_000),
    (&["ms"], "milli", 1_000_000),
    (&["s"], "sec", 1_000_000_000),
    (&["m"], "min", 60_000_000_000),
    (&["h", "hr"], "hour", 3_600_000_000_000),
    (&["d"], "day", 86_400_000_000_000),
    (&["w", "wk"], "week", 604_800_000_000_000),
];

/// Reads a duration in nanoseconds: Go's `1h30m`, or any text with amounts such as `2d` and `3 weeks` in it.
pub fn duration(text: &str) -> Option<i64> {
    if let Ok(nanos) = parse_duration(text) {
        return Some(nanos);
    }
    let (mut rest, mut total) = (text, None::<i64>);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (amount, after) = split_while(rest.split_at(start).1, |c| c.is_ascii_digit());
        let (unit, after) = split_while(after.trim_ascii_start(), |c| {
            c.is_ascii_alphabetic() || c == 'µ'
        });
        let unit = unit.to_ascii_lowercase();
        if let Some((.., nanos)) = UNITS
            .iter()
            .find(|(short, long, _)| short.contains(&&*unit) || unit.starts_with(long))
        {
            total = Some(
                total
                    .unwrap_or(0)
                    .saturating_add(amount.parse::<i64>().ok()?.saturating_mul(*nanos)),
            );
        }
        rest = after;
    }
    total
}

fn split_while(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()))
}

/// Whether the text is a UUID, of this version if one is given. The hyphens may be left out.
pub fn is_uuid(text: &str, version: Option<u8>) -> bool {
    let (mut rest, mut first_digits) = (text.as_bytes(), [0; 5]);
    for (group, length) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        let unhyphenated = rest
            .strip_prefix(b"-")
            .filter(|_| group > 0)
            .unwrap_or(rest);
        match unhyphenated.split_at_checked(length) {
            Some((digits @ [first, ..], after)) if digits.iter().all(u8::is_ascii_hexdigit) => {
                (first_digits[group], rest) = (*first, after)
            }
            _ => return false,
        }
    }
    let [_, _, stated, variant, _] = first_digits;
    rest.is_empty()
        && version.is_none_or(|version| {
            stated == b'0' + version && (version == 3 || b"89abAB".contains(&variant))
        })
}

/// Whether the text is padded base64 of at least one byte.
pub fn is_base64(text: &str) -> bool {
    let digits = text
        .strip_suffix("==")
        .or(text.strip_suffix('='))
        .unwrap_or(text);
    !text.is_empty()
        && text.len().is_multiple_of(4)
        && digits
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}
