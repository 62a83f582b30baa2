//! Validation of where a pod may run: affinity, tolerations, spreading and gates.

use std::collections::BTreeSet;

use pintle_api::core_v1::*;
use pintle_api::meta_v1::LabelSelector;
use pintle_resource::meta::validate_labels;

use crate::prelude::*;
use crate::selectors::{validate_node_selector, validate_node_selector_term, validate_selector};

pub(crate) const TAINT_EFFECTS: &[&str] = &["NoExecute", "NoSchedule", "PreferNoSchedule"];

pub(super) fn validate_scheduling(spec: PodSpec<'_>, errors: &mut FieldErrors) {
    validate_labels(spec.node_selector(), errors);
    errors.check_filled(spec.node_name(), names::dns_subdomain);
    errors.check_filled(spec.priority_class_name(), names::dns_subdomain);
    if spec.preemption_policy().is_set() {
        errors.required_one_of(spec.preemption_policy(), &["Never", "PreemptLowerPriority"]);
    }
    spec.tolerations()
        .iter()
        .for_each(|toleration| validate_toleration(toleration, errors));
    spec.scheduling_gates()
        .iter()
        .for_each(|gate| errors.check_at(gate, &gate.name(), names::qualified_name));
    repeats(spec.scheduling_gates(), |gate| gate.name().get())
        .for_each(|gate| errors.duplicate(gate, gate.name()));
    if let Some(affinity) = spec.affinity().present() {
        validate_affinity(affinity, errors);
    }
    let constraints = spec.topology_spread_constraints();
    constraints
        .iter()
        .for_each(|constraint| validate_spread(constraint, errors));
    for constraint in repeats(constraints.iter().rev(), |constraint| {
        (
            constraint.topology_key().get(),
            constraint.when_unsatisfiable().get(),
        )
    }) {
        let pair = format!(
            "{{{}, {}}}",
            constraint.topology_key(),
            constraint.when_unsatisfiable()
        );
        errors.duplicate(
            constraint
                .field_path()
                .child("{topologyKey, whenUnsatisfiable}"),
            pair,
        );
    }
}

/// The schema of a list of tolerations, as annotations and settings hold one.
pub static TOLERATIONS: &pintle_schema::Schema =
    &pintle_schema::Schema::list_of(<Toleration<'static> as pintle_api::Type>::SCHEMA);

/// Checks one toleration.
pub fn validate_toleration(toleration: Toleration<'_>, errors: &mut FieldErrors) {
    let (operator, effect) = (toleration.operator(), toleration.effect());
    errors.check_filled(toleration.key(), names::qualified_name);
    errors.refuse_if(
        toleration.key().is_empty() && operator != "Exists",
        operator,
        "must be Exists when `key` is empty, which matches every taint",
    );
    errors.refuse_if(
        toleration.toleration_seconds().is_set() && effect != "NoExecute",
        effect,
        "must be 'NoExecute' when `tolerationSeconds` is set",
    );
    match operator.get() {
        "" | "Equal" => errors.check_at(operator, &toleration.value(), names::label_value),
        "Exists" => errors.refuse_if(
            !toleration.value().is_empty(),
            operator,
            "`value` must be empty when `operator` is 'Exists'",
        ),
        _ => errors.one_of(operator, &["Equal", "Exists"]),
    }
    errors.optional_one_of(effect, TAINT_EFFECTS);
}

/// The required and the preferred terms of pod affinity and anti-affinity.
pub(super) fn pod_affinity_terms(
    affinity: Affinity<'_>,
) -> impl Iterator<Item = PodAffinityTerm<'_>> {
    [affinity.pod_affinity(), affinity.pod_anti_affinity().cast()]
        .into_iter()
        .flat_map(|side| {
            let preferred = side
                .preferred_during_scheduling_ignored_during_execution()
                .iter()
                .map(WeightedPodAffinityTerm::pod_affinity_term);
            side.required_during_scheduling_ignored_during_execution()
                .iter()
                .chain(preferred)
        })
}

fn validate_affinity(affinity: Affinity<'_>, errors: &mut FieldErrors) {
    if let Some(required) = affinity
        .node_affinity()
        .required_during_scheduling_ignored_during_execution()
        .present()
    {
        validate_node_selector(required, errors);
    }
    for term in affinity
        .node_affinity()
        .preferred_during_scheduling_ignored_during_execution()
    {
        errors.within(term.weight(), 1..=100);
        validate_node_selector_term(term.preference(), errors);
    }
    for side in [affinity.pod_affinity(), affinity.pod_anti_affinity().cast()] {
        side.preferred_during_scheduling_ignored_during_execution()
            .iter()
            .for_each(|term| errors.within(term.weight(), 1..=100));
    }
    for term in pod_affinity_terms(affinity) {
        validate_selector(term.label_selector(), errors);
        validate_selector(term.namespace_selector(), errors);
        for namespace in term.namespaces().texts() {
            if let Err(rule) = names::dns_label(namespace) {
                errors.invalid(term.field_path().child("namespace"), namespace, rule);
            }
        }
        errors.require(term.topology_key());
        errors.check(term.topology_key(), names::qualified_name);
        validate_label_keys(term.match_label_keys(), term.label_selector(), errors);
        validate_label_keys(term.mismatch_label_keys(), term.label_selector(), errors);
        validate_keys_are_new(term, term.match_label_keys(), term.label_selector(), errors);
        let mismatched: BTreeSet<&str> = term.mismatch_label_keys().texts().collect();
        for key in term.match_label_keys() {
            errors.refuse_if(
                mismatched.contains(key.get()),
                key,
                "exists in both matchLabelKeys and mismatchLabelKeys",
            );
        }
    }
}

fn validate_label_keys<'a>(
    keys: List<'a, Text<'a>>,
    selector: LabelSelector<'a>,
    errors: &mut FieldErrors,
) {
    if selector.is_set() {
        errors.check_each(keys, names::qualified_name);
    } else {
        errors.forbid(keys, "must not be specified when labelSelector is not set");
    }
}

/// Creating a pod adds an expression to the selector for each key, so a key is at fault if the
/// selector has it twice.
fn validate_keys_are_new<'a>(
    holder: impl View<'a>,
    keys: List<'a, Text<'a>>,
    selector: LabelSelector<'a>,
    errors: &mut FieldErrors,
) {
    if keys.is_empty() {
        return;
    }
    let selected = selector.match_labels().keys().chain(
        selector
            .match_expressions()
            .iter()
            .map(|expression| expression.key().get()),
    );
    let mut twice: BTreeSet<&str> = repeats(selected, |key| *key).collect();
    for (position, key) in keys
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, key)| twice.remove(key.get()))
    {
        errors.invalid(
            View::field_path(holder).index(position),
            key,
            "exists in both matchLabelKeys and labelSelector",
        );
    }
}

fn validate_spread(constraint: TopologySpreadConstraint<'_>, errors: &mut FieldErrors) {
    errors.within(constraint.max_skew(), 1..=i64::MAX);
    errors.require(constraint.topology_key());
    errors.one_of(
        constraint.when_unsatisfiable(),
        &["DoNotSchedule", "ScheduleAnyway"],
    );
    let domains = constraint.min_domains();
    errors.optional_within(domains, 1..=i64::MAX);
    errors.refuse_if(
        domains.is_set() && constraint.when_unsatisfiable() != "DoNotSchedule",
        domains,
        "can only be used when whenUnsatisfiable is DoNotSchedule",
    );
    errors.optional_one_of(constraint.node_affinity_policy(), &["Honor", "Ignore"]);
    errors.optional_one_of(constraint.node_taints_policy(), &["Honor", "Ignore"]);
    validate_selector(constraint.label_selector(), errors);
    validate_label_keys(
        constraint.match_label_keys(),
        constraint.label_selector(),
        errors,
    );
    validate_keys_are_new(
        constraint,
        constraint.match_label_keys(),
        constraint.label_selector(),
        errors,
    );
}
