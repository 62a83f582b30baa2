//! Durations, as Go reads them and as kubectl shows them.

use super::{DAY_SECONDS, SECOND, TimeError};

/// Reads a Go duration such as `1h30m` or `-1.5s`, in nanoseconds.
pub fn parse_duration(text: &str) -> Result<i64, TimeError> {
    read_duration(text).ok_or(TimeError::Duration)
}

fn read_duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0i128;
    loop {
        let numeric = |c: char| c == '.' || c.is_ascii_digit();
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let unit = i128::from(match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        });
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let value = |digits: &str| {
            if digits.is_empty() {
                Some(0)
            } else {
                digits.parse::<u64>().ok().map(i128::from)
            }
        };
        let fraction = fraction.get(..18).unwrap_or(fraction);
        total = total.checked_add(
            value(whole)? * unit + value(fraction)? * unit / 10i128.pow(fraction.len() as u32),
        )?;
        rest = tail;
        if rest.is_empty() {
            return (if text.starts_with('-') { -total } else { total })
                .try_into()
                .ok();
        }
    }
}

/// Writes seconds as the AGE column does: `90s`, `5m30s`, `3h`, `2d4h`.
pub fn human_duration(seconds: i64) -> String {
    let pair = |large: i64, unit: char, small: i64, small_unit: char| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{small_unit}"),
    };
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / DAY_SECONDS);
    match seconds {
        // A second of disagreement between clocks is tolerated.
        ..-1 => "<invalid>".to_owned(),
        -1..120 => format!("{}s", seconds.max(0)),
        _ if minutes < 10 => pair(minutes, 'm', seconds % 60, 's'),
        _ if hours < 3 => format!("{minutes}m"),
        _ if hours < 8 => pair(hours, 'h', minutes % 60, 'm'),
        _ if days < 2 => format!("{hours}h"),
        _ if days < 8 => pair(days, 'd', hours % 24, 'h'),
        _ if days < 2 * 365 => format!("{days}d"),
        _ if days < 8 * 365 => pair(days / 365, 'y', days % 365, 'd'),
        _ => format!("{}y", days / 365),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        for (text, expected) in [
            ("0", Some(0)),
            ("1.5h", Some(5400 * SECOND)),
            ("-.5s", Some(-SECOND / 2)),
            ("1m30s", Some(90 * SECOND)),
            ("1ms2\u{b5}s3ns", Some(1_002_003)),
            ("", None),
            ("5", None),
            ("1d", None),
            (".s", None),
            ("3000000h", None),
        ] {
            assert_eq!(parse_duration(text).ok(), expected, "{text}");
        }
    }

    #[test]
    fn any_duration_can_be_spelt_in_minutes_and_seconds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let nanos = random.i64(0..) >> random.u32(0..63);
            let (seconds, fraction) = (nanos / SECOND, nanos % SECOND);
            let text = format!("{}m{}.{fraction:09}s", seconds / 60, seconds % 60);
            assert_eq!(parse_duration(&text), Ok(nanos));
        }
    }

    #[test]
    fn ages_have_kubectls_precision() {
        let ages = [
            -5, -1, 119, 330, 7200, 11_000, 100_000, 200_000, 9_000_000, 70_000_000,
        ]
        .map(human_duration);
        assert_eq!(
            ages,
            [
                "<invalid>",
                "0s",
                "119s",
                "5m30s",
                "120m",
                "3h3m",
                "27h",
                "2d7h",
                "104d",
                "2y80d"
            ]
        );
    }
}
