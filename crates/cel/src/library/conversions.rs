//! Conversions between the language's own types.

use super::operators::in_range;
use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Bytes, Double, Duration, Int, Str, Timestamp, Uint};
use crate::runtime::{EvalError, failure, to_text};

pub(super) static FUNCTIONS: &[Function] = &[
    function("dyn", "(A) dyn", on!(_ => [value] => value.clone())).costs(Price::Identity),
    function(
        "type",
        "(A) type",
        on!(_ => [value] => Val::Type(value.type_name())),
    ),
    function(
        "bool",
        "(T) bool | bool string",
        on!(_ =>
            [Bool(flag)] => Bool(*flag),
            [Str(text)] => Bool(pintle_value::boolean::parse(text).ok_or_else(|| unconvertible("bool"))?),
        ),
    ),
    function(
        "int",
        "(T) int | int uint double string duration timestamp",
        on!(_ =>
            [Int(number) | Duration(number)] => Int(*number),
            [Uint(number)] => Int(in_range(i64::try_from(*number).ok())?),
            [Double(number)] => {
                Int(in_range((number.abs() < i64::MAX as f64).then_some(*number as i64))?)
            },
            [Str(text)] => Int(text.parse().map_err(|_| unconvertible("int"))?),
            [Timestamp(time, _)] => Int(time.unix()),
        ),
    ),
    function(
        "uint",
        "(T) uint | int uint double string",
        on!(_ =>
            [Uint(number)] => Uint(*number),
            [Int(number)] => Uint(in_range(u64::try_from(*number).ok())?),
            [Double(number)] => {
                Uint(in_range((0.0..u64::MAX as f64).contains(number).then_some(*number as u64))?)
            },
            [Str(text)] => Uint(read_uint(text).ok_or_else(|| unconvertible("uint"))?),
        ),
    ),
    function(
        "double",
        "(T) double | int uint double string",
        on!(_ =>
            [Double(number)] => Double(*number),
            [Int(number)] => Double(*number as f64),
            [Uint(number)] => Double(*number as f64),
            [Str(text)] => Double(read_double(text).ok_or_else(|| unconvertible("double"))?),
        ),
    ),
    function(
        "string",
        "(T) string | string bool int uint double duration timestamp",
        on!(_ =>
            [text @ Str(_)] => text.clone(),
            [value @ (Bool(_) | Int(_) | Uint(_) | Double(_) | Duration(_) | Timestamp(..))] => {
                Val::text(to_text(value)?)
            },
        ),
    ),
    function(
        "string",
        "(bytes) string",
        on!(_ => [bytes @ Bytes(_)] => Val::text(to_text(bytes)?)),
    )
    .costs(Price::Rewrites(1)),
    function(
        "bytes",
        "(bytes) bytes",
        on!(_ => [bytes @ Bytes(_)] => bytes.clone()),
    ),
    function(
        "bytes",
        "(string) bytes",
        on!(_ => [Str(text)] => Bytes(text.as_bytes().into())),
    )
    .costs(Price::Rewrites(4)),
];

fn read_uint(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// A number too large to hold is an error, though infinity may be spelt out.
fn read_double(text: &str) -> Option<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() || !text.contains(|c: char| c.is_ascii_digit()))
}

fn unconvertible(to: &str) -> EvalError {
    failure(format_args!(
        "type conversion error from 'string' to '{to}'"
    ))
}
