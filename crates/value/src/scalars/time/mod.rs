//! Timestamps, and durations as Go and kubectl write them.

mod duration;

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

pub use duration::{human_duration, parse_duration};

use crate::Str;

const SECOND: i64 = 1_000_000_000;
const DAY_SECONDS: i64 = 86_400;
/// Days from 0000-03-01 to the Unix epoch. A year that starts in March has its leap day last.
const EPOCH_DAYS: i64 = 719_468;
const DAYS_IN_400_YEARS: i64 = 146_097;

/// An instant in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    seconds: i64,
    nanos: u32,
}

/// Why a text is not a time or a duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    /// Not RFC 3339.
    #[error("a time must be in RFC 3339 form, such as 2006-01-02T15:04:05Z")]
    Time,
    /// Not RFC 3339 with microseconds.
    #[error(
        "this time must be in RFC 3339 form with microseconds, such as 2006-01-02T15:04:05.000000Z"
    )]
    MicroTime,
    /// Not a Go duration.
    #[error(
        "a duration must be numbers with units (ns, us, ms, s, m, h), such as 1h30m, and under 292 years"
    )]
    Duration,
}

impl Time {
    /// Go's zero time, the start of year 1, which the API writes as null.
    pub const ZERO: Self = Self {
        seconds: -62_135_596_800,
        nanos: 0,
    };

    /// The present.
    pub fn now() -> Self {
        let elapsed = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        Self {
            seconds: elapsed.as_secs() as i64,
            nanos: elapsed.subsec_nanos(),
        }
    }

    /// The instant that many seconds and nanoseconds after the Unix epoch.
    pub fn from_unix(seconds: i64, nanos: u32) -> Self {
        let carried = i64::from(nanos) / SECOND;
        Self {
            seconds: seconds.saturating_add(carried),
            nanos: nanos % SECOND as u32,
        }
    }

    /// Whole seconds since the Unix epoch.
    pub fn unix(self) -> i64 {
        self.seconds
    }

    /// Nanoseconds past the second.
    pub fn nanos(self) -> u32 {
        self.nanos
    }

    /// The instant that many seconds later.
    pub fn add_seconds(self, seconds: i64) -> Self {
        Self {
            seconds: self.seconds.saturating_add(seconds),
            ..self
        }
    }

    /// Whole seconds from `earlier` to this instant.
    pub fn seconds_since(self, earlier: Self) -> i64 {
        self.seconds
            .saturating_sub(earlier.seconds)
            .saturating_sub((self.nanos < earlier.nanos).into())
    }

    /// Reads RFC 3339, with any fraction of a second and any offset.
    pub fn parse(text: &str) -> Result<Self, TimeError> {
        read_time(text).map(|(time, _)| time).ok_or(TimeError::Time)
    }

    /// Reads RFC 3339 with exactly six digits of fraction.
    pub fn parse_micro(text: &str) -> Result<Self, TimeError> {
        match read_time(text) {
            Some((time, 6)) => Ok(time),
            _ => Err(TimeError::MicroTime),
        }
    }

    /// `2006-01-02T15:04:05Z`
    pub fn to_rfc3339(self) -> Str {
        ascii(&self.to_rfc3339_bytes())
    }

    /// [`Time::to_rfc3339`] as bytes.
    pub fn to_rfc3339_bytes(self) -> [u8; 20] {
        self.write(b"0000-00-00T00:00:00Z".to_owned())
    }

    /// `2006-01-02T15:04:05.000000Z`
    pub fn to_rfc3339_micro(self) -> Str {
        let mut text = b"0000-00-00T00:00:00.000000Z".to_owned();
        put_digits(&mut text[20..26], self.nanos / 1000);
        ascii(&self.write(text))
    }

    fn write<const N: usize>(self, mut text: [u8; N]) -> [u8; N] {
        // The form has four digits for the year.
        let seconds = self.seconds.clamp(-62_167_219_200, 253_402_300_799);
        let (year, month, day) = date_of(seconds.div_euclid(DAY_SECONDS));
        let clock = seconds.rem_euclid(DAY_SECONDS);
        let (year, clock) = (year as u32, clock as u32);
        let mut put = |at: usize, value: u32| put_digits(&mut text[at..at + 2], value);
        put(0, year / 100);
        put(2, year);
        put(5, month as u32);
        put(8, day as u32);
        put(11, clock / 3600);
        put(14, clock / 60 % 60);
        put(17, clock % 60);
        text
    }
}

fn ascii(text: &[u8]) -> Str {
    Str::from(str::from_utf8(text).unwrap_or_default())
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.to_rfc3339())
    }
}

#[inline(always)]
fn put_digits(place: &mut [u8], mut value: u32) {
    for digit in place.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

fn days_of(year: i64, month: i64, day: i64) -> i64 {
    let year = year - i64::from(month <= 2);
    let in_era = year.rem_euclid(400);
    let in_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    year.div_euclid(400) * DAYS_IN_400_YEARS + in_era * 365 + in_era / 4 - in_era / 100 + in_year
        - EPOCH_DAYS
}

fn date_of(days: i64) -> (i64, i64, i64) {
    let era = (days + EPOCH_DAYS).div_euclid(DAYS_IN_400_YEARS);
    let day = (days + EPOCH_DAYS).rem_euclid(DAYS_IN_400_YEARS);
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let in_year = day - (365 * year + year / 4 - year / 100);
    let from_march = (5 * in_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    (
        era * 400 + year + i64::from(month <= 2),
        month,
        in_year - (153 * from_march + 2) / 5 + 1,
    )
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn number(&mut self, width: usize, max: i64) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(width)?;
        self.0 = rest;
        let push = |sum, digit: &u8| {
            digit
                .is_ascii_digit()
                .then(|| sum * 10 + i64::from(digit - b'0'))
        };
        digits
            .iter()
            .try_fold(0, push)
            .filter(|value| *value <= max)
    }

    fn skip(&mut self, byte: u8) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(&[byte])?;
        Some(self)
    }

    fn digit_count(&self) -> usize {
        self.0
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    }
}

/// The time, and how many digits its fraction had.
fn read_time(text: &str) -> Option<(Time, usize)> {
    let mut text = Reader(text.as_bytes());
    let year = text.number(4, 9999)?;
    let month = text.skip(b'-')?.number(2, 12)?;
    let day = text.skip(b'-')?.number(2, 31)?;
    // Go takes an hour of one digit.
    let width = text.skip(b'T')?.digit_count().clamp(1, 2);
    let mut clock = text.number(width, 23)? * 3600;
    clock += text.skip(b':')?.number(2, 59)? * 60;
    clock += text.skip(b':')?.number(2, 59)?;
    let (mut nanos, mut digits) = (0, 0);
    if text.skip(b'.').is_some() || text.skip(b',').is_some() {
        digits = text.digit_count();
        let kept = digits.clamp(1, 9);
        nanos = text.number(kept, SECOND)? * 10i64.pow(9 - kept as u32);
        text.0 = text.0.get(digits - kept..)?;
    }
    if text.skip(b'Z').is_none() {
        let sign = if text.skip(b'+').is_some() {
            1
        } else {
            text.skip(b'-').map(|_| -1)?
        };
        clock -= sign * (text.number(2, 24)? * 3600 + text.skip(b':')?.number(2, 60)? * 60);
    }
    let days = days_of(year, month, day);
    let is_date = month > 0 && day > 0 && (day <= 28 || date_of(days) == (year, month, day));
    (is_date && text.0.is_empty()).then_some((
        Time {
            seconds: days * DAY_SECONDS + clock,
            nanos: nanos as u32,
        },
        digits,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_and_written_in_utc() {
        for (text, expected) in [
            ("2024-02-29T23:59:59Z", Some("2024-02-29T23:59:59.000000Z")),
            (
                "2024-01-01T1:00:00.1234567891+02:30",
                Some("2023-12-31T22:30:00.123456Z"),
            ),
            ("0001-01-01T00:00:00Z", Some("0001-01-01T00:00:00.000000Z")),
            ("2023-02-29T00:00:00Z", None),
            ("2023-01-01T00:00:00", None),
            ("2023-01-01 00:00:00Z", None),
            ("2023-01-01T24:00:00Z", None),
            ("2023-01-01T00:00:00.Z", None),
            ("2023-00-01T00:00:00Z", None),
        ] {
            assert_eq!(
                Time::parse(text)
                    .ok()
                    .map(Time::to_rfc3339_micro)
                    .as_deref(),
                expected,
                "{text}"
            );
        }
        assert_eq!(Time::parse("0001-01-01T00:00:00Z"), Ok(Time::ZERO));
        assert!(Time::parse_micro("2024-01-01T00:00:00.123Z").is_err());
    }

    #[test]
    fn times_survive_a_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let time = Time::from_unix(
                random.i64(Time::ZERO.unix()..253_402_300_799),
                random.u32(..1_000_000) * 1000,
            );
            assert_eq!(Time::parse_micro(&time.to_rfc3339_micro()), Ok(time));
        }
    }
}
