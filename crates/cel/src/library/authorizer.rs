//! `authorizer.group('').resource('pods').check('get').allowed()`

use pintle_value::Str;
use pintle_value::names;

use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Check};
use crate::runtime::{EvalError, Meter, Outcome, failure};
use crate::scalars::access::AccessCheck;

const REFINEMENT: &str = "resource_check.(string) resource_check";
/// So dear that one expression can ask only twice.
const CHECK: Price = Price::Fixed(350_000);

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "serviceAccount",
        "authorizer.(string, string) authorizer",
        on!(_ =>
            [Check(_), Val::Str(namespace), Val::Str(name)] => as_account(namespace, name)?,
        ),
    ),
    function("path", "authorizer.(string) path_check", |args, _| {
        refine(required(args, "path")?, |check| {
            check.path.insert(Str::default())
        })
    }),
    function("group", "authorizer.(string) group_check", |args, _| {
        refine(args, |check| &mut check.group)
    }),
    function(
        "resource",
        "group_check.(string) resource_check",
        |args, _| refine(required(args, "resource")?, |check| &mut check.resource),
    ),
    function("subresource", REFINEMENT, |args, _| {
        refine(args, |check| &mut check.subresource)
    }),
    function("namespace", REFINEMENT, |args, _| {
        refine(args, |check| &mut check.namespace)
    }),
    function("name", REFINEMENT, |args, _| {
        refine(args, |check| &mut check.name)
    }),
    function("fieldSelector", REFINEMENT, |args, _| {
        refine(args, |check| &mut check.field_selector)
    })
    .since(31)
    .costs(Price::Reads(1)),
    function("labelSelector", REFINEMENT, |args, _| {
        refine(args, |check| &mut check.label_selector)
    })
    .since(31)
    .costs(Price::Reads(1)),
    function(
        "check",
        "T.(string) decision | path_check resource_check",
        on!(context => [Check(check), Val::Str(verb)] => decide(check, verb, context)?),
    )
    .costs(CHECK),
    function(
        "allowed",
        "decision.() bool",
        on!(_ => [Val::Decision(decision)] => Bool(decision.allowed)),
    ),
    function(
        "reason",
        "decision.() string",
        on!(_ => [Val::Decision(decision)] => Val::borrowed(&decision.reason)),
    ),
    function(
        "errored",
        "decision.() bool",
        on!(_ => [Val::Decision(decision)] => Bool(decision.error.is_some())),
    ),
    function(
        "error",
        "decision.() string",
        on!(_ =>
            [Val::Decision(decision)] => {
                Val::borrowed(decision.error.as_deref().unwrap_or_default())
            },
        ),
    ),
];

fn as_account<'a>(namespace: &str, name: &str) -> Outcome<'a> {
    names::dns_subdomain(name).map_err(|_| failure("Invalid service account name"))?;
    names::dns_label(namespace).map_err(|_| failure("Invalid service account namespace"))?;
    let check = AccessCheck {
        service_account: Some((namespace.into(), name.into())),
        ..AccessCheck::default()
    };
    Ok(Check(check.into()))
}

fn required<'s, 'a>(args: &'s [Val<'a>], what: &str) -> Result<&'s [Val<'a>], EvalError> {
    match args {
        [_, Val::Str(text)] if text.trim().is_empty() => {
            Err(failure(format_args!("{what} must not be empty")))
        }
        _ => Ok(args),
    }
}

fn refine<'a>(args: &[Val<'a>], part: fn(&mut AccessCheck) -> &mut Str) -> Outcome<'a> {
    let [Check(check), Val::Str(text)] = args else {
        return Err(EvalError::NoOverload);
    };
    let mut check = AccessCheck::clone(check);
    *part(&mut check) = (**text).into();
    Ok(Check(check.into()))
}

fn decide<'a>(check: &AccessCheck, verb: &str, context: &Meter<'a>) -> Outcome<'a> {
    let question = AccessCheck {
        verb: verb.into(),
        ..check.clone()
    };
    match context
        .decisions
        .iter()
        .find(|(asked, _)| *asked == question)
    {
        Some((_, decision)) => Ok(Val::Decision(decision)),
        None => Err(EvalError::NeedsDecision(question.into())),
    }
}
