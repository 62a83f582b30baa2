//! Searching, summing, sorting and comparing lists.

use std::cmp::Ordering;

use super::operators::{in_range, order};
use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Double, Duration, Int, List, Uint};
use crate::runtime::{self, EvalError, Meter, Outcome, failure};

const EXTREME: &str = "list<T>.() T | int uint double bool duration timestamp string bytes";
const IS_SORTED: &str = "list<T>.() bool | int uint double bool duration timestamp string bytes";
const SORT: &str = "list<T>.() list<T> | int uint double bool duration timestamp string bytes";
const SETS: &str = "(list<A>, list<A>) bool";

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "isSorted",
        IS_SORTED,
        on!(_ =>
            [List(list)] => Bool(is_sorted(list)?),
        ),
    )
    .costs(Price::Items),
    function(
        "min",
        EXTREME,
        on!(_ =>
            [List(list)] => extreme(list, Ordering::Less)?,
        ),
    )
    .costs(Price::Items),
    function(
        "max",
        EXTREME,
        on!(_ =>
            [List(list)] => extreme(list, Ordering::Greater)?,
        ),
    )
    .costs(Price::Items),
    function(
        "sum",
        "list<int>.() int",
        on!(_ =>
            [List(list)] => sum(list, Int(0))?,
        ),
    )
    .costs(Price::Items),
    function(
        "sum",
        "list<uint>.() uint",
        on!(_ =>
            [List(list)] => sum(list, Uint(0))?,
        ),
    )
    .costs(Price::Items),
    function(
        "sum",
        "list<double>.() double",
        on!(_ =>
            [List(list)] => sum(list, Double(0.0))?,
        ),
    )
    .costs(Price::Items),
    function(
        "sum",
        "list<duration>.() duration",
        on!(_ =>
            [List(list)] => sum(list, Duration(0))?,
        ),
    )
    .costs(Price::Items),
    function(
        "indexOf",
        "list<A>.(A) int",
        on!(context =>
            [List(list), item] => position(list, item, 0..list.len(), context)?,
        ),
    )
    .costs(Price::Items),
    function(
        "lastIndexOf",
        "list<A>.(A) int",
        on!(context =>
            [List(list), item] => position(list, item, (0..list.len()).rev(), context)?,
        ),
    )
    .costs(Price::Items),
    function(
        "sets.contains",
        SETS,
        on!(context =>
            [List(a), List(b)] => Bool(!has_one(b, a, false, context)?),
        ),
    )
    .since(29)
    .costs(Price::Pairs(1)),
    function(
        "sets.intersects",
        SETS,
        on!(context =>
            [List(a), List(b)] => Bool(has_one(a, b, true, context)?),
        ),
    )
    .since(29)
    .costs(Price::Pairs(1)),
    function(
        "sets.equivalent",
        SETS,
        on!(context =>
            [List(a), List(b)] => {
                Bool(!has_one(a, b, false, context)? && !has_one(b, a, false, context)?)
            },
        ),
    )
    .since(29)
    .costs(Price::Pairs(2)),
    function(
        "lists.range",
        "(int) list<int>",
        on!(context =>
            [Int(count)] => {
                context.charge(u64::try_from(*count).unwrap_or(0))?;
                Val::list((0..*count).map(Int))
            },
        ),
    )
    .costs(Price::Range)
    .since(34),
    function(
        "reverse",
        "list<A>.() list<A>",
        on!(_ =>
            [List(list)] => Val::list(list.to_vec()?.into_iter().rev()),
        ),
    )
    .costs(Price::Copies)
    .since(34),
    function(
        "slice",
        "list<A>.(int, int) list<A>",
        on!(_ =>
            [List(list), Int(start), Int(end)] => slice(list, *start, *end)?,
        ),
    )
    .costs(Price::Slice)
    .since(34),
    function(
        "distinct",
        "list<A>.() list<A>",
        on!(context =>
            [List(list)] => distinct(list, context)?,
        ),
    )
    .costs(Price::Compares)
    .since(34),
    function(
        "sort",
        SORT,
        on!(_ =>
            [List(list)] => {
                sort_by_keys(list.to_vec()?.into_iter().map(|item| (item.clone(), item)).collect())?
            },
        ),
    )
    .costs(Price::Compares)
    .since(34),
    function(
        "flatten",
        "list<list<A>>.() list<A>; list<dyn>.(int) list<dyn>",
        on!(context =>
            [List(list)] => Val::list(flatten(list, 1, context)?),
            [List(list), Int(depth @ 0..)] => Val::list(flatten(list, *depth, context)?),
        ),
    )
    .costs(Price::Copies)
    .since(34),
];

fn is_sorted(list: &runtime::List<'_>) -> Result<bool, EvalError> {
    for (before, after) in list.iter().zip(list.iter().skip(1)) {
        if order(&before?, &after?)?.is_gt() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn extreme<'a>(list: &runtime::List<'a>, better: Ordering) -> Outcome<'a> {
    let first = list
        .get(0)
        .ok_or_else(|| failure("an empty list has no minimum or maximum"))??;
    list.iter().try_fold(first, |best, item| {
        item.and_then(|item| {
            Ok(if order(&item, &best)? == better {
                item
            } else {
                best
            })
        })
    })
}

fn sum<'a>(list: &runtime::List<'a>, zero: Val<'a>) -> Outcome<'a> {
    list.iter().try_fold(zero, |total, item| {
        Ok(match (total, item?) {
            (Int(a), Int(b)) => Int(in_range(a.checked_add(b))?),
            (Uint(a), Uint(b)) => Uint(in_range(a.checked_add(b))?),
            (Double(a), Double(b)) => Double(a + b),
            (Duration(a), Duration(b)) => Duration(in_range(a.checked_add(b))?),
            _ => return Err(EvalError::NoOverload),
        })
    })
}

fn position<'a>(
    list: &runtime::List<'a>,
    wanted: &Val<'a>,
    indices: impl Iterator<Item = usize>,
    context: &Meter<'a>,
) -> Outcome<'a> {
    for (index, item) in indices.filter_map(|index| Some((index, list.get(index)?))) {
        if item?.equals(wanted, context)? {
            return Ok(Val::count(index));
        }
    }
    Ok(Int(-1))
}

/// Whether `list` has an item that is in `other`, or one that is not.
fn has_one<'a>(
    list: &runtime::List<'a>,
    other: &runtime::List<'a>,
    inside: bool,
    context: &Meter<'a>,
) -> Result<bool, EvalError> {
    for item in list.iter() {
        if other.contains(&item?, context)? == inside {
            return Ok(true);
        }
    }
    Ok(false)
}

fn slice<'a>(list: &runtime::List<'a>, start: i64, end: i64) -> Outcome<'a> {
    let items = list.to_vec()?;
    let part = usize::try_from(start)
        .ok()
        .zip(usize::try_from(end).ok())
        .and_then(|(start, end)| items.get(start..end));
    part.map(|part| Val::list(part.iter().cloned()))
        .ok_or_else(|| {
            failure(format_args!(
                "cannot slice({start}, {end}) a list of {} items",
                items.len()
            ))
        })
}

fn distinct<'a>(list: &runtime::List<'a>, context: &Meter<'a>) -> Outcome<'a> {
    context.charge((list.len() as u64).saturating_pow(2))?;
    let mut kept = Vec::new();
    for (index, item) in list.iter().enumerate() {
        let item = item?;
        if matches!(position(list, &item, 0..index, context)?, Int(-1)) {
            kept.push(item);
        }
    }
    Ok(Val::list(kept))
}

fn flatten<'a>(
    list: &runtime::List<'a>,
    depth: i64,
    context: &Meter<'a>,
) -> Result<Vec<Val<'a>>, EvalError> {
    context.charge(list.len() as u64)?;
    let mut flat = Vec::new();
    for item in list.iter() {
        match item? {
            List(inner) if depth > 0 => flat.extend(flatten(&inner, depth - 1, context)?),
            other => flat.push(other),
        }
    }
    Ok(flat)
}

/// Sorts (item, key) pairs by key, and returns the items. The keys must be of one ordered type.
pub(crate) fn sort_by_keys<'a>(mut pairs: Vec<(Val<'a>, Val<'a>)>) -> Outcome<'a> {
    if let Some((_, first)) = pairs.first()
        && pairs
            .iter()
            .any(|(_, key)| key.type_name() != first.type_name() || key.compare(first).is_none())
    {
        return Err(failure("only values of one ordered type can be sorted"));
    }
    pairs.sort_by(|(_, a), (_, b)| a.compare(b).unwrap_or(Ordering::Equal));
    Ok(Val::list(pairs.into_iter().map(|(item, _)| item)))
}
