//! Timestamps and durations.

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use pintle_value::time::{Time, parse_duration};

use super::operators::in_range;
use super::{Function, function};
use crate::runtime::Val::{self, Duration, Int, Str, Timestamp};
use crate::runtime::{EvalError, Outcome, failure};
use crate::scalars::zones::{offset_in, written_offset};

const SECOND: i64 = 1_000_000_000;
/// The years 1 to 9999.
const SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
const DATE_PART: &str = "timestamp.() int; timestamp.(string) int";
const TIME_PART: &str = "timestamp.() int; timestamp.(string) int; duration.() int";

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "duration",
        "(T) duration | duration string",
        on!(_ =>
            [Duration(nanos)] => Duration(*nanos),
            [Str(text)] => Duration(parse_duration(text).map_err(failure)?),
        ),
    ),
    function(
        "timestamp",
        "(T) timestamp | timestamp string int",
        on!(_ =>
            [time @ Timestamp(..)] => time.clone(),
            [Str(text)] => {
                timestamp(nanos(Time::parse(text).map_err(failure)?), written_offset(text))?
            },
            [Int(seconds)] => timestamp(i128::from(*seconds) * i128::from(SECOND), 0)?,
        ),
    ),
    function(
        "+",
        "(timestamp, duration) timestamp; (duration, timestamp) timestamp",
        on!(_ =>
            [Timestamp(time, offset), Duration(span)]
            | [Duration(span), Timestamp(time, offset)] => {
                timestamp(nanos(*time) + i128::from(*span), *offset)?
            },
        ),
    ),
    function(
        "-",
        "(timestamp, duration) timestamp; (timestamp, timestamp) duration",
        on!(_ =>
            [Timestamp(time, offset), Duration(span)] => {
                timestamp(nanos(*time) - i128::from(*span), *offset)?
            },
            [Timestamp(a, _), Timestamp(b, _)] => {
                Duration(in_range(i64::try_from(nanos(*a) - nanos(*b)).ok())?)
            },
        ),
    ),
    function("getFullYear", DATE_PART, |args, _| {
        part(args, |time| time.year())
    }),
    function("getMonth", DATE_PART, |args, _| {
        part(args, |time| i16::from(time.month()) - 1)
    }),
    function("getDayOfYear", DATE_PART, |args, _| {
        part(args, |time| time.day_of_year() - 1)
    }),
    function("getDayOfMonth", DATE_PART, |args, _| {
        part(args, |time| i16::from(time.day()) - 1)
    }),
    function("getDate", DATE_PART, |args, _| {
        part(args, |time| time.day().into())
    }),
    function("getDayOfWeek", DATE_PART, |args, _| {
        part(args, |time| time.weekday().to_sunday_zero_offset().into())
    }),
    function("getHours", TIME_PART, |args, _| {
        total_or_part(args, 3600 * SECOND, |time| time.hour().into())
    }),
    function("getMinutes", TIME_PART, |args, _| {
        total_or_part(args, 60 * SECOND, |time| time.minute().into())
    }),
    function("getSeconds", TIME_PART, |args, _| {
        total_or_part(args, SECOND, |time| time.second().into())
    }),
    function("getMilliseconds", TIME_PART, |args, _| {
        total_or_part(args, SECOND / 1000, |time| time.millisecond())
    }),
];

fn nanos(time: Time) -> i128 {
    i128::from(time.unix()) * i128::from(SECOND) + i128::from(time.nanos())
}

fn timestamp<'a>(nanos: i128, offset: i64) -> Outcome<'a> {
    let seconds = i64::try_from(nanos.div_euclid(SECOND.into()))
        .ok()
        .filter(|seconds| SECONDS.contains(seconds));
    let seconds = seconds.ok_or_else(|| failure("timestamp overflow"))?;
    Ok(Timestamp(
        Time::from_unix(seconds, nanos.rem_euclid(SECOND.into()) as u32),
        offset,
    ))
}

fn total_or_part<'a>(args: &[Val<'a>], unit: i64, read: fn(DateTime) -> i16) -> Outcome<'a> {
    match args {
        [Duration(nanos)] => Ok(Int(nanos / unit)),
        _ => part(args, read),
    }
}

fn part<'a>(args: &[Val<'a>], read: fn(DateTime) -> i16) -> Outcome<'a> {
    let (time, offset) = match args {
        [Timestamp(time, _)] => (time, 0),
        [Timestamp(time, _), Str(zone)] => (
            time,
            offset_in(zone, *time)
                .ok_or_else(|| failure(format_args!("unknown time zone {:?}", &**zone)))?,
        ),
        _ => return Err(EvalError::NoOverload),
    };
    let since_epoch = SignedDuration::new(time.unix() + offset, time.nanos() as i32);
    let local = civil::datetime(1970, 1, 1, 0, 0, 0, 0)
        .checked_add(since_epoch)
        .map_err(failure)?;
    Ok(Int(read(local).into()))
}
