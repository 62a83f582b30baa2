//! Labels, label selectors and node selectors inside objects.

use pintle_api::core_v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use pintle_api::meta_v1::LabelSelector;
use pintle_resource::meta::validate_labels;
use pintle_value::selector;

use crate::prelude::*;

pub(crate) fn validate_selector(selector: LabelSelector<'_>, errors: &mut FieldErrors) {
    validate_labels(selector.match_labels(), errors);
    for expression in selector.match_expressions() {
        validate_requirement(expression.cast(), false, errors);
        errors.check_each(expression.values(), names::label_value);
    }
}

fn validate_requirement(
    requirement: NodeSelectorRequirement<'_>,
    may_compare: bool,
    errors: &mut FieldErrors,
) {
    let (operator, values) = (requirement.operator(), requirement.values());
    match operator.get() {
        "In" | "NotIn" if values.is_empty() => errors.required(
            values,
            "must be specified when `operator` is 'In' or 'NotIn'",
        ),
        "Exists" | "DoesNotExist" if !values.is_empty() => errors.forbidden(
            values,
            "may not be specified when `operator` is 'Exists' or 'DoesNotExist'",
        ),
        "Gt" | "Lt" if may_compare && values.len() != 1 => errors.required(
            values,
            "must be a single value when `operator` is 'Lt' or 'Gt'",
        ),
        "In" | "NotIn" | "Exists" | "DoesNotExist" => {}
        "Gt" | "Lt" if may_compare => {}
        _ => errors.invalid(operator, operator.get(), "not a valid selector operator"),
    }
    errors.check(requirement.key(), names::qualified_name);
}

pub(crate) fn validate_node_selector(selector: NodeSelector<'_>, errors: &mut FieldErrors) {
    errors.require(selector.node_selector_terms());
    for term in selector.node_selector_terms() {
        validate_node_selector_term(term, errors);
        term.match_expressions()
            .iter()
            .for_each(|expression| errors.check_each(expression.values(), names::label_value));
    }
}

/// Checks a term apart from its label values, which a mere preference may spell freely.
pub(crate) fn validate_node_selector_term(term: NodeSelectorTerm<'_>, errors: &mut FieldErrors) {
    term.match_expressions()
        .iter()
        .for_each(|expression| validate_requirement(expression, true, errors));
    for field in term.match_fields() {
        if !matches!(field.operator().get(), "In" | "NotIn") {
            errors.invalid(
                field.operator(),
                field.operator().get(),
                "must be 'In' or 'NotIn'",
            );
        } else if field.values().len() != 1 {
            errors.required(
                field.values(),
                "must be exactly one value for a field selector",
            );
        }
        if field.key() == "metadata.name" {
            errors.check_each(field.values(), names::dns_subdomain);
        } else {
            errors.invalid(
                field.key(),
                field.key().get(),
                "the only field that can be selected is metadata.name",
            );
        }
    }
}

/// The selector in the syntax of a query. One that is missing or empty gives an empty string.
pub(crate) fn selector_text(selector: LabelSelector<'_>) -> String {
    selector::LabelSelector::from_value(selector.tree())
        .map_or_else(|_| "<invalid>".to_owned(), |selector| selector.to_string())
}

/// `a=1,b=2`
pub(crate) fn labels_text<'a>(labels: Dict<'a, Text<'a>>) -> String {
    labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(",")
}

/// The release that deprecated a node label, and the label that replaces it.
pub(crate) fn node_label_successor(key: &str) -> Option<(&'static str, &'static str)> {
    Some(match key {
        "beta.kubernetes.io/arch" => ("v1.14", "kubernetes.io/arch"),
        "beta.kubernetes.io/os" => ("v1.14", "kubernetes.io/os"),
        "beta.kubernetes.io/instance-type" => ("v1.17", "node.kubernetes.io/instance-type"),
        "failure-domain.beta.kubernetes.io/region" => ("v1.17", "topology.kubernetes.io/region"),
        "failure-domain.beta.kubernetes.io/zone" => ("v1.17", "topology.kubernetes.io/zone"),
        "node-role.kubernetes.io/master" => ("v1.20", "node-role.kubernetes.io/control-plane"),
        _ => return None,
    })
}

/// Warns if `key` is a node label that has a successor.
pub(crate) fn warn_of_node_label(at: impl Into<Path>, key: &str, warnings: &mut Vec<String>) {
    let Some((since, successor)) = node_label_successor(key) else {
        return;
    };
    warnings.push(format!(
        "{}: {key} is deprecated since {since}; use {successor:?} instead",
        at.into()
    ));
}

pub(crate) fn warn_of_node_terms<'a>(
    terms: impl IntoIterator<Item = NodeSelectorTerm<'a>>,
    warnings: &mut Vec<String>,
) {
    for expression in terms
        .into_iter()
        .flat_map(NodeSelectorTerm::match_expressions)
    {
        warn_of_node_label(expression.key(), &expression.key(), warnings);
        for value in expression.values() {
            warnings.extend(
                names::label_value(&value)
                    .err()
                    .map(|rule| format!("{}: {value:?} is invalid: {rule}", value.field_path())),
            );
        }
    }
}
