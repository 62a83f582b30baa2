//! Making and opening optional values.

use super::{Function, function};
use crate::runtime::Val::{self, Bool, List, Optional};
use crate::runtime::{self, EvalError, Outcome, failure};

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "optional.of",
        "(A) optional<A>",
        on!(_ => [value] => Val::optional(Some(value.clone()))),
    ),
    function(
        "optional.none",
        "() optional<A>",
        on!(_ => [] => Optional(None)),
    ),
    function(
        "optional.ofNonZeroValue",
        "(A) optional<A>",
        on!(_ => [value] => Val::optional((!is_zero(value)).then(|| value.clone()))),
    ),
    function(
        "optional.unwrap",
        "(list<optional<A>>) list<A>",
        on!(_ => [List(list)] => present(list)?),
    ),
    function(
        "unwrapOpt",
        "list<optional<A>>.() list<A>",
        on!(_ => [List(list)] => present(list)?),
    ),
    function(
        "hasValue",
        "optional<A>.() bool",
        on!(_ => [Optional(held)] => Bool(held.is_some())),
    ),
    function(
        "value",
        "optional<A>.() A",
        on!(_ =>
            [Optional(held)] => {
                held.as_deref().cloned().ok_or_else(|| failure("optional.none() dereference"))?
            },
        ),
    ),
    function(
        "first",
        "list<A>.() optional<A>",
        on!(_ => [List(list)] => Val::optional(list.iter().next().transpose()?)),
    ),
    function(
        "last",
        "list<A>.() optional<A>",
        on!(_ => [List(list)] => Val::optional(list.iter().next_back().transpose()?)),
    ),
];

fn is_zero(value: &Val<'_>) -> bool {
    match value {
        Val::Null | Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) => true,
        Val::Double(number) => *number == 0.0,
        Val::Timestamp(time, _) => *time == pintle_value::time::Time::ZERO,
        other => other.size() == 0,
    }
}

fn present<'a>(list: &runtime::List<'a>) -> Outcome<'a> {
    let mut values = Vec::new();
    for item in list.iter() {
        let Optional(held) = item? else {
            return Err(EvalError::NoOverload);
        };
        values.extend(held.as_deref().cloned());
    }
    Ok(Val::list(values))
}
