//! What webhooks and policies share: which requests they apply to.

use std::collections::BTreeSet;

use pintle_api::Slot;
use pintle_api::admissionregistration_v1::*;
use pintle_cel::{Env, Expect};

use crate::prelude::*;
use crate::selectors::validate_selector;

pub(super) const FAILURE_POLICIES: &[&str] = &["Fail", "Ignore"];

/// Defaults the policy and the selectors, which a webhook has under the same names.
pub(super) fn default_matching(mut matching: MatchResourcesMut<'_>) {
    matching.match_policy().default_to("Equivalent");
    matching.namespace_selector().default_to(Value::object());
    matching.object_selector().default_to(Value::object());
    default_rules(matching.resource_rules().cast());
    default_rules(matching.exclude_resource_rules().cast());
}

pub(super) fn default_rules(rules: Slot<'_, List<'static, RuleWithOperations<'static>>>) {
    rules
        .each()
        .for_each(|mut rule| rule.scope().default_to("*"));
}

pub(super) fn validate_matching(matching: MatchResources<'_>, errors: &mut FieldErrors) {
    errors.one_of(matching.match_policy(), &["Equivalent", "Exact"]);
    validate_selector(matching.namespace_selector(), errors);
    validate_selector(matching.object_selector(), errors);
    for rule in matching
        .resource_rules()
        .iter()
        .chain(matching.exclude_resource_rules())
    {
        errors.check_each(rule.resource_names(), names::path_segment);
        errors.unique(rule.resource_names());
        validate_rule(rule.cast(), errors);
    }
}

pub(super) fn validate_rule(rule: RuleWithOperations<'_>, errors: &mut FieldErrors) {
    for list in [rule.operations(), rule.api_groups(), rule.api_versions()] {
        errors.require(list);
        errors.refuse_if(
            list.len() > 1 && list.contains("*"),
            list,
            "if '*' is present, must not specify anything else",
        );
    }
    rule.operations().iter().for_each(|operation| {
        errors.one_of(operation, &["*", "CONNECT", "CREATE", "DELETE", "UPDATE"])
    });
    rule.api_versions()
        .iter()
        .chain(rule.resources())
        .for_each(|text| _ = errors.require(text));
    errors.optional_one_of(rule.scope(), &["*", "Cluster", "Namespaced"]);

    let resources = rule.resources();
    errors.require(resources);
    errors.refuse_if(
        resources.len() > 1 && resources.contains("*/*"),
        resources,
        "if '*/*' is present, must not specify other resources",
    );
    let last_plain = resources
        .texts()
        .filter(|name| !name.contains('/') && !name.is_empty())
        .last();
    errors.refuse_if(
        resources.contains("*") && last_plain != Some("*"),
        resources,
        "if '*' is present, must not specify other resources without subresources",
    );
    let mut earlier = BTreeSet::new();
    for name in resources {
        let Some((resource, subresource)) = name.get().split_once('/') else {
            continue;
        };
        errors.refuse_if(
            earlier.contains(&(resource, "*")) || earlier.contains(&("*", subresource)),
            name,
            "is already covered by a wildcard",
        );
        earlier.insert((resource, subresource));
    }
}

pub(super) fn validate_expression(
    expression: Text<'_>,
    env: &Env,
    expect: Expect,
    errors: &mut FieldErrors,
) {
    if expression.trim().is_empty() {
        errors.required(expression, "");
    } else if let Err(why) = env.compile(expression.trim(), expect) {
        errors.invalid(expression, expression, why);
    }
}

pub(super) fn validate_match_conditions<'a>(
    conditions: List<'a, MatchCondition<'a>>,
    params: bool,
    features: Features,
    errors: &mut FieldErrors,
) {
    if conditions.is_empty() || !errors.max_items(conditions, 64) {
        return;
    }
    let env = Env::admission(pintle_cel::AdmissionInputs {
        params,
        authorizer: true,
        variables: false,
    })
    .as_of(Some(features.compatible_minor()));
    for condition in conditions {
        errors.check_required(condition.name(), names::qualified_name);
        validate_expression(condition.expression(), &env, Expect::Bool, errors);
    }
    errors.unique(
        conditions
            .iter()
            .map(MatchCondition::name)
            .filter(|name| !name.is_empty()),
    );
}

pub(super) fn extension<T: pintle_api::Type + 'static>(plural: &'static str) -> Kind<T> {
    Kind::<T>::cluster(plural)
        .categories(&["api-extensions"])
        .any_finalizers()
        .warn_with(|object, _, features, warnings| {
            const WARNING: &str = "metadata.name: names ending with \".static.k8s.io\" are reserved for static \
                                   manifest-based configurations and cannot be managed via the API";
            if features.has(Gate::StaticNamesReserved) && T::NAME != "APIService" && object.tree().name().ends_with(".static.k8s.io") {
                warnings.push(WARNING.into());
            }
        })
        .needs_version()
}
