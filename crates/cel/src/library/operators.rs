//! Arithmetic, comparison, membership and size.

use std::cmp::Ordering;

use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Bytes, Double, Duration, Int, List, Map, Str, Uint};
use crate::runtime::{EvalError, failure};

const ORDERED: &str = "(T, T) bool | bool string bytes duration timestamp; \
    (int, T) bool | int uint double; \
    (uint, T) bool | int uint double; \
    (double, T) bool | int uint double";

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "==",
        "(A, A) bool",
        on!(context => [a, b] => Bool(a.equals(b, context)?)),
    )
    .costs(Price::Equality),
    function(
        "!=",
        "(A, A) bool",
        on!(context => [a, b] => Bool(!a.equals(b, context)?)),
    )
    .costs(Price::Equality),
    function("<", ORDERED, on!(_ => [a, b] => Bool(order(a, b)?.is_lt()))).costs(Price::Order),
    function(
        "<=",
        ORDERED,
        on!(_ => [a, b] => Bool(order(a, b)?.is_le())),
    )
    .costs(Price::Order),
    function(">", ORDERED, on!(_ => [a, b] => Bool(order(a, b)?.is_gt()))).costs(Price::Order),
    function(
        ">=",
        ORDERED,
        on!(_ => [a, b] => Bool(order(a, b)?.is_ge())),
    )
    .costs(Price::Order),
    function("!", "(bool) bool", on!(_ => [Bool(a)] => Bool(!a))),
    function(
        "+",
        "(T, T) T | int uint double duration",
        on!(_ =>
            [Int(a), Int(b)] => Int(in_range(a.checked_add(*b))?),
            [Uint(a), Uint(b)] => Uint(in_range(a.checked_add(*b))?),
            [Double(a), Double(b)] => Double(a + b),
            [Duration(a), Duration(b)] => Duration(in_range(a.checked_add(*b))?),
        ),
    ),
    function(
        "+",
        "(T, T) T | string bytes",
        on!(_ =>
            [Str(a), Str(b)] => Val::text([&**a, &**b].concat()),
            [Bytes(a), Bytes(b)] => Bytes([&**a, &**b].concat().into()),
        ),
    )
    .costs(Price::JoinsStrings),
    function(
        "+",
        "(list<A>, list<A>) list<A>",
        on!(context => [List(a), List(b)] => List(a.concat(b, context)?)),
    )
    .costs(Price::JoinsLists),
    function(
        "-",
        "(T, T) T | int uint double duration; (T) T | int double",
        on!(_ =>
            [Int(a), Int(b)] => Int(in_range(a.checked_sub(*b))?),
            [Uint(a), Uint(b)] => Uint(in_range(a.checked_sub(*b))?),
            [Double(a), Double(b)] => Double(a - b),
            [Duration(a), Duration(b)] => Duration(in_range(a.checked_sub(*b))?),
            [Int(a)] => Int(in_range(a.checked_neg())?),
            [Double(a)] => Double(-a),
        ),
    ),
    function(
        "*",
        "(T, T) T | int uint double",
        on!(_ =>
            [Int(a), Int(b)] => Int(in_range(a.checked_mul(*b))?),
            [Uint(a), Uint(b)] => Uint(in_range(a.checked_mul(*b))?),
            [Double(a), Double(b)] => Double(a * b),
        ),
    ),
    function(
        "/",
        "(T, T) T | int uint double",
        on!(_ =>
            [Int(a), Int(b)] => Int(divided(a.checked_div(*b), *b == 0, "division")?),
            [Uint(a), Uint(b)] => Uint(divided(a.checked_div(*b), *b == 0, "division")?),
            [Double(a), Double(b)] => Double(a / b),
        ),
    ),
    function(
        "%",
        "(T, T) T | int uint",
        on!(_ =>
            [Int(a), Int(b)] => Int(divided(a.checked_rem(*b), *b == 0, "modulus")?),
            [Uint(a), Uint(b)] => Uint(divided(a.checked_rem(*b), *b == 0, "modulus")?),
        ),
    ),
    function(
        "in",
        "(A, list<A>) bool",
        on!(context => [item, List(list)] => Bool(list.contains(item, context)?)),
    )
    .costs(Price::Membership),
    function(
        "in",
        "(A, map<A, B>) bool",
        on!(_ => [key, Map(map)] => Bool(map.get(key).is_some())),
    ),
    function(
        "size",
        "(T) int | string bytes; T.() int | string bytes; \
         (list<A>) int; list<A>.() int; (map<A, B>) int; map<A, B>.() int",
        on!(context =>
            [Str(text)] => {
                context.work(text.len() as u64 / 64).map(|()| Val::count(text.chars().count()))?
            },
            [Bytes(bytes)] => Val::count(bytes.len()),
            [List(list)] => Val::count(list.len()),
            [Map(map)] => Val::count(map.len()),
        ),
    ),
];

pub(super) fn order<'a>(a: &Val<'a>, b: &Val<'a>) -> Result<Ordering, EvalError> {
    let is_nan = |value: &Val<'_>| matches!(value, Double(number) if number.is_nan());
    a.compare(b).ok_or_else(|| {
        if is_nan(a) || is_nan(b) {
            failure("NaN values cannot be ordered")
        } else {
            EvalError::NoOverload
        }
    })
}

pub(super) fn in_range<T>(result: Option<T>) -> Result<T, EvalError> {
    result.ok_or_else(|| failure("integer overflow"))
}

fn divided<T>(result: Option<T>, by_zero: bool, operation: &str) -> Result<T, EvalError> {
    if by_zero {
        Err(failure(format_args!("{operation} by zero")))
    } else {
        in_range(result)
    }
}
