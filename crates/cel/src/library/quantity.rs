//! Resource quantities such as `1.5Gi`.

use pintle_value::quantity::{self, Format};

use super::{Function, function};
use crate::cost::Price;
use crate::eval::Val::{Bool, Double, Int, Quantity, Str};
use crate::eval::failure;

const ARITHMETIC: &str = "quantity.(T) quantity | quantity int";

pub(super) static FUNCTIONS: &[Function] = &[
    function("quantity", "(string) quantity", on!(_ => [Str(text)] => Quantity(quantity::Quantity::parse(text).map_err(failure)?.into()))).costs(Price::Reads(0)),
    function("isQuantity", "(string) bool", on!(_ => [Str(text)] => Bool(quantity::Quantity::parse(text).is_ok()))).costs(Price::Reads(0)),
    function("sign", "(quantity) int", on!(_ => [Quantity(amount)] => Int(amount.sign().into()))),
    function("isInteger", "quantity.() bool", on!(_ => [Quantity(amount)] => Bool(amount.as_i64().is_some()))),
    function("asInteger", "quantity.() int", on!(_ => [Quantity(amount)] => Int(amount.as_i64().ok_or_else(|| failure("cannot convert value to integer"))?))),
    function("asApproximateFloat", "quantity.() double", on!(_ => [Quantity(amount)] => Double(amount.as_f64()))),
    function("isGreaterThan", "quantity.(quantity) bool", on!(_ => [Quantity(a), Quantity(b)] => Bool(a > b))),
    function("isLessThan", "quantity.(quantity) bool", on!(_ => [Quantity(a), Quantity(b)] => Bool(a < b))),
    function("compareTo", "quantity.(quantity) int", on!(_ => [Quantity(a), Quantity(b)] => Int(a.cmp(b) as i64))),
    function("add", ARITHMETIC, on!(_ =>
        [Quantity(a), Quantity(b)] => Quantity((**a + **b).into()),
        [Quantity(a), Int(b)] => Quantity((**a + quantity::Quantity::new(*b, Format::DecimalSi)).into()),
    )),
    function("sub", ARITHMETIC, on!(_ =>
        [Quantity(a), Quantity(b)] => Quantity((**a - **b).into()),
        [Quantity(a), Int(b)] => Quantity((**a - quantity::Quantity::new(*b, Format::DecimalSi)).into()),
    )),
];
