//! `flowcontrol.apiserver.k8s.io`. The rules are written for v1; older releases serve two betas.

use pintle_api::flowcontrol_v1::*;
use pintle_api::{Slot, Type, flowcontrol_v1beta2 as beta2, flowcontrol_v1beta3 as beta3};
use pintle_value::names::Verdict;

use crate::prelude::*;

const VERBS: &[&str] = &[
    "create",
    "delete",
    "deletecollection",
    "get",
    "list",
    "patch",
    "proxy",
    "update",
    "watch",
];
const KEPT_BY_STATUS: &[&str] = &["spec", "metadata"];
/// A hand is dealt from the bits of one hash.
const HASH_BITS: f64 = 60.0;

type Level<'a> = PriorityLevelConfiguration<'a>;

pub(crate) fn rows() -> Vec<Row> {
    vec![
        schemas().row(),
        levels().row(),
        schemas()
            .served_as::<beta3::FlowSchema>(default_schema)
            .row(),
        schemas()
            .served_as::<beta2::FlowSchema>(default_schema)
            .row(),
        levels()
            .served_as::<beta3::PriorityLevelConfiguration>(|level| {
                default_level(level, "nominalConcurrencyShares")
            })
            .row(),
        levels()
            .served_as::<beta2::PriorityLevelConfiguration>(|level| {
                default_level(level, "assuredConcurrencyShares")
            })
            .row(),
    ]
}

fn schemas() -> Kind<FlowSchema<'static>> {
    Kind::<FlowSchema>::cluster("flowschemas")
        .converts(|schema, _| schema)
        .defaults(default_schema)
        .generation()
        .validate(validate_schema)
        .validate_update(|new, old, errors| {
            let is_mandatory = matches!(new.metadata().name().get(), "exempt" | "catch-all");
            errors.refuse_if(
                is_mandatory && !same(new.spec(), old.spec()),
                new.spec(),
                "the spec of a mandatory flow schema is fixed",
            );
        })
        .status_keeping(KEPT_BY_STATUS)
        .validate(|schema, errors| validate_conditions(schema.status(), errors))
        .column("PriorityLevel", |schema| {
            schema.spec().priority_level_configuration().name().into()
        })
        .column("MatchingPrecedence", |schema| {
            schema.spec().matching_precedence().get().into()
        })
        .column("DistinguisherMethod", |schema| {
            cells::or_none(schema.spec().distinguisher_method().r#type())
        })
        .age()
        .column("MissingPL", |schema| {
            schema
                .status()
                .conditions()
                .iter()
                .find(|condition| condition.r#type() == "Dangling")
                .map_or("?", |dangling| dangling.status().get())
                .into()
        })
}

fn levels() -> Kind<Level<'static>> {
    fn or_none(number: Int<'_>) -> Value {
        number.opt().map_or("<none>".into(), Value::from)
    }
    Kind::<Level>::cluster("prioritylevelconfigurations")
        .converts(rename_shares)
        .defaults(|level| default_level(level, "nominalConcurrencyShares"))
        .generation()
        .validate(validate_level)
        .restates(restate)
        .validate_update(|new, old, errors| {
            errors.refuse_if(
                new.metadata().name() == "catch-all" && new.spec() != old.spec(),
                new.spec(),
                "the spec of 'catch-all' is fixed",
            )
        })
        .status_keeping(KEPT_BY_STATUS)
        .validate(|level, errors| validate_conditions(level.status().cast(), errors))
        .column("Type", |level| level.spec().r#type().into())
        .column("NominalConcurrencyShares", |level| {
            or_none(level.spec().limited().nominal_concurrency_shares())
        })
        .column("Queues", |level| {
            or_none(level.spec().limited().limit_response().queuing().queues())
        })
        .column("HandSize", |level| {
            or_none(
                level
                    .spec()
                    .limited()
                    .limit_response()
                    .queuing()
                    .hand_size(),
            )
        })
        .column("QueueLengthLimit", |level| {
            or_none(
                level
                    .spec()
                    .limited()
                    .limit_response()
                    .queuing()
                    .queue_length_limit(),
            )
        })
        .age()
}

fn rename_shares(mut level: Value, api_version: &str) -> Value {
    let names = ["assuredConcurrencyShares", "nominalConcurrencyShares"];
    if let Some(limited) = level.at("spec").get_mut("limited")
        && let Some(shares) = names.iter().find_map(|name| limited.remove(name))
    {
        limited.set(
            names[usize::from(api_version != beta2::FlowSchema::API_VERSION)],
            shares,
        );
    }
    level
}

fn default_schema<T: Type>(mut schema: Slot<'_, T>) {
    schema
        .cast::<FlowSchema<'static>>()
        .spec()
        .matching_precedence()
        .default_if_zero(1000);
}

fn default_level<T: Type>(mut level: Slot<'_, T>, shares: &str) {
    let mut level = level.cast::<Level<'static>>();
    if let Some(mut exempt) = level.spec().exempt().existing() {
        exempt.nominal_concurrency_shares().default_to(0);
        exempt.lendable_percent().default_to(0);
    }
    if let Some(mut limited) = level.spec().limited().existing() {
        // The betas cannot tell zero from a field that is left out.
        let given = &limited.tree()[shares];
        if given.is_null() || given.is_zero() && T::API_VERSION != Level::API_VERSION {
            limited.tree_mut().set(shares, 30);
        }
        limited.lendable_percent().default_to(0);
        if let Some(mut queuing) = limited.limit_response().queuing().existing() {
            queuing.hand_size().default_if_zero(8);
            queuing.queues().default_if_zero(64);
            queuing.queue_length_limit().default_if_zero(50);
        }
    }
}

fn validate_conditions(status: FlowSchemaStatus<'_>, errors: &mut FieldErrors) {
    errors.unique(status.conditions().iter().map(FlowSchemaCondition::r#type));
    status
        .conditions()
        .iter()
        .for_each(|condition| _ = errors.require(condition.r#type()));
}

fn validate_schema(schema: FlowSchema<'_>, errors: &mut FieldErrors) {
    let spec = schema.spec();
    let is_exempt = schema.metadata().name() == "exempt";
    let first = if is_exempt { 1 } else { 2 };
    errors.within(spec.matching_precedence(), first..=10_000);
    if let Some(method) = spec.distinguisher_method().present() {
        errors.one_of(method.r#type(), &["ByNamespace", "ByUser"]);
    }
    errors.check_required(
        spec.priority_level_configuration().name(),
        names::dns_subdomain,
    );
    for rule in spec.rules() {
        errors.require(rule.subjects());
        rule.subjects()
            .iter()
            .for_each(|subject| validate_subject(subject, errors));
        if rule.resource_rules().is_empty() && rule.non_resource_rules().is_empty() {
            errors.required(
                rule,
                "at least one of resourceRules and nonResourceRules has to be non-empty",
            );
        }
        for rule in rule.resource_rules() {
            validate_verbs(rule.verbs(), errors);
            validate_matches(rule.api_groups(), errors);
            validate_matches(rule.resources(), errors);
            if (!rule.cluster_scope().get() || rule.namespaces().is_set())
                && validate_matches(rule.namespaces(), errors)
            {
                errors.check_each(rule.namespaces(), names::dns_label);
            }
        }
        for rule in rule.non_resource_rules() {
            validate_verbs(rule.verbs(), errors);
            if validate_matches(rule.non_resource_urls(), errors) {
                errors.check_each(rule.non_resource_urls(), url_pattern);
            }
        }
    }
}

/// The list must not be empty, and a wildcard must be alone. Returns whether it lists names.
fn validate_matches<'a>(list: List<'a, Text<'a>>, errors: &mut FieldErrors) -> bool {
    errors.require(list);
    errors.refuse_if(
        list.contains("*") && list.len() > 1,
        list,
        "if '*' is present, must not specify anything else",
    );
    !list.contains("*")
}

fn validate_verbs<'a>(verbs: List<'a, Text<'a>>, errors: &mut FieldErrors) {
    if validate_matches(verbs, errors) {
        verbs
            .texts()
            .for_each(|verb| errors.one_of_at(verbs, verb, VERBS));
    }
}

fn url_pattern(path: &str) -> Verdict {
    let is_valid = path.starts_with('/')
        && !path.contains("//")
        && !path.strip_suffix("/*").unwrap_or(path).contains([' ', '*']);
    is_valid.then_some(()).ok_or(
        "must start with a slash, have no space or double slash, and have a wildcard only as a \
         final '/*'",
    )
}

fn validate_subject(subject: Subject<'_>, errors: &mut FieldErrors) {
    let members = [
        ("ServiceAccount", subject.service_account()),
        ("User", subject.user().cast()),
        ("Group", subject.group().cast()),
    ];
    if members.iter().all(|(kind, _)| subject.kind() != *kind) {
        return errors.one_of(subject.kind(), &members.map(|(kind, _)| kind));
    }
    for (kind, member) in members {
        if subject.kind() != kind {
            errors.forbid(member, "may not be set for this kind of subject");
        } else if errors.require_set(member).is_some() {
            errors.require(member.name());
            if kind == "ServiceAccount" {
                errors.check_filled(member.name(), |name| {
                    if name == "*" {
                        Ok(())
                    } else {
                        names::dns_subdomain(name)
                    }
                });
                errors.check_required(member.namespace(), names::dns_label);
            }
        }
    }
}

fn validate_level(level: Level<'_>, errors: &mut FieldErrors) {
    let kind = level.spec().r#type();
    let exempt = level.spec().exempt();
    let limited = level.spec().limited();
    errors.refuse_if(
        (level.metadata().name() == "exempt") != (kind == "Exempt"),
        kind,
        "must be 'Exempt' if and only if `name` is 'exempt'",
    );
    match kind.get() {
        "Exempt" => {
            errors.forbid(limited, "must not be set if the type is not Limited");
            errors.non_negative([exempt.nominal_concurrency_shares()]);
            errors.within(exempt.lendable_percent(), 0..=100);
        }
        "Limited" => {
            errors.forbid(exempt, "must not be set if the type is Limited");
            if errors.require_set(limited).is_some() {
                errors.non_negative([
                    limited.nominal_concurrency_shares(),
                    limited.borrowing_limit_percent(),
                ]);
                errors.within(limited.lendable_percent(), 0..=100);
                validate_response(limited.limit_response(), errors);
            }
        }
        _ => errors.one_of(kind, &["Exempt", "Limited"]),
    }
}

fn validate_response(response: LimitResponse<'_>, errors: &mut FieldErrors) {
    let queuing = response.queuing();
    errors.one_of(response.r#type(), &["Queue", "Reject"]);
    if response.r#type() == "Reject" {
        errors.forbid(queuing, "must not be set if the type is not Queue");
    }
    if response.r#type() == "Queue" && errors.require_set(queuing).is_some() {
        let (queues, hand) = (queuing.queues(), queuing.hand_size());
        errors.within(queuing.queue_length_limit(), 1..=i64::MAX);
        errors.within(queues, 1..=10_000_000);
        errors.within(hand, 1..=queues.get());
        errors.refuse_if(
            (queues.get() as f64).log2() * hand.get() as f64 > HASH_BITS,
            hand,
            "dealing this many of that many queues needs more than 60 bits of entropy",
        );
    }
}

/// Later releases call a missing type required, rather than unsupported.
fn restate(errors: &mut FieldErrors, features: Features) {
    for fault in std::mem::take(errors) {
        let is_missing = fault.kind == pintle_value::ErrorKind::NotSupported
            && fault.value.as_ref().is_some_and(|value| *value == "");
        if is_missing && features.has(Gate::DeclaredFaults) {
            errors.required(fault.path, "")
        } else {
            errors.push(fault)
        }
    }
}
