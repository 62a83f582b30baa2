//! Resource quantities such as `1.5Gi`.

use pintle_value::quantity::{self, Format};

use super::{Function, function};
use crate::cost::Price;
use crate::eval::Val::{self, Bool, Double, Int, Quantity, Str};
use crate::eval::{EvalError, Outcome, failure};

const ARITHMETIC: &str = "quantity.(T) quantity | quantity int";

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "quantity",
        "(string) quantity",
        on!(_ => [Str(text)] => Quantity(Amount::parse(text)?.into())),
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

#[derive(Clone, Copy)]
pub(crate) struct Amount {
    pub value: quantity::Quantity,
    /// Kubernetes takes a quantity for an integer only if it is written in whole units: `1.5k` is one, `1000m` is not.
    in_whole_units: bool,
}

impl Amount {
    pub fn parse(text: &str) -> Result<Self, EvalError> {
        let value = quantity::Quantity::parse(text).map_err(failure)?;
        let (number, suffix) = text.split_at(
            text.find(|c: char| c.is_ascii_alphabetic())
                .unwrap_or(text.len()),
        );
        let decimals = number
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len());
        // What a one in the last written place stands for.
        let unit = quantity::Quantity::parse(&match decimals {
            0 => format!("1{suffix}"),
            _ => format!("0.{}1{suffix}", "0".repeat(decimals - 1)),
        });
        let in_whole_units = if suffix.ends_with('i') {
            decimals == 0
        } else {
            unit.is_ok_and(|unit| unit.is_integer())
        };
        Ok(Self {
            value,
            in_whole_units,
        })
    }

    fn integer(&self) -> Option<i64> {
        self.value.as_i64().filter(|_| self.in_whole_units)
    }
}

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
