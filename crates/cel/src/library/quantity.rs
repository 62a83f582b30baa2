//! Resource quantities such as `1.5Gi`.

use pintle_value::quantity::{self, Format};

use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Double, Int, Quantity, Str};
use crate::runtime::{EvalError, Outcome, failure};
use crate::scalars::amount::Amount;

const ARITHMETIC: &str = "quantity.(T) quantity | quantity int";

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "quantity",
        "(string) quantity",
        on!(_ => [Str(text)] => Quantity(Amount::parse(text).map_err(failure)?.into())),
    )
    .costs(Price::Reads(0)),
    function(
        "isQuantity",
        "(string) bool",
        on!(_ => [Str(text)] => Bool(quantity::Quantity::parse(text).is_ok())),
    )
    .costs(Price::Reads(0)),
    function(
        "sign",
        "(quantity) int",
        on!(_ => [Quantity(amount)] => Int(amount.value.sign().into())),
    ),
    function(
        "isInteger",
        "quantity.() bool",
        on!(_ => [Quantity(amount)] => Bool(amount.integer().is_some())),
    ),
    function(
        "asInteger",
        "quantity.() int",
        on!(_ =>
            [Quantity(amount)] => {
                Int(amount.integer().ok_or_else(|| failure("cannot convert value to integer"))?)
            },
        ),
    ),
    function(
        "asApproximateFloat",
        "quantity.() double",
        on!(_ => [Quantity(amount)] => Double(amount.value.as_f64())),
    ),
    function(
        "isGreaterThan",
        "quantity.(quantity) bool",
        on!(_ => [Quantity(a), Quantity(b)] => Bool(a.value > b.value)),
    ),
    function(
        "isLessThan",
        "quantity.(quantity) bool",
        on!(_ => [Quantity(a), Quantity(b)] => Bool(a.value < b.value)),
    ),
    function(
        "compareTo",
        "quantity.(quantity) int",
        on!(_ => [Quantity(a), Quantity(b)] => Int(a.value.cmp(&b.value) as i64)),
    ),
    function("add", ARITHMETIC, |args, _| combine(args, |a, b| a + b)),
    function("sub", ARITHMETIC, |args, _| combine(args, |a, b| a - b)),
];

fn combine<'a>(
    args: &[Val<'a>],
    apply: fn(quantity::Quantity, quantity::Quantity) -> quantity::Quantity,
) -> Outcome<'a> {
    let (a, b) = match args {
        [Quantity(a), Quantity(b)] => (**a, **b),
        [Quantity(a), Int(b)] => (
            **a,
            Amount {
                value: quantity::Quantity::new(*b, Format::DecimalSi),
                in_whole_units: true,
            },
        ),
        _ => return Err(EvalError::NoOverload),
    };
    Ok(Quantity(
        Amount {
            value: apply(a.value, b.value),
            in_whole_units: a.in_whole_units && b.in_whole_units,
        }
        .into(),
    ))
}
