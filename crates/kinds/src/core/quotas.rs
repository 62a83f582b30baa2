//! ResourceQuotas.

use std::collections::BTreeSet;

use pintle_api::core_v1::{ResourceQuota, ResourceQuotaSpec, ScopedResourceSelectorRequirement};

use crate::prelude::*;
use crate::resources::{
    ResourceList, is_standard_in_quota, quota_resource_name, round_up, validate_amount,
};

/// The scopes that take no values.
const PLAIN_SCOPES: [&str; 5] = [
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "CrossNamespacePodAffinity",
];
const COMPUTE: [&str; 6] = [
    "cpu",
    "memory",
    "limits.cpu",
    "limits.memory",
    "requests.cpu",
    "requests.memory",
];

pub(super) fn row() -> Row {
    Kind::<ResourceQuota>::namespaced("resourcequotas")
        .warn_with(warn_of_requests)
        .short_names(&["quota"])
        .returns_deleted()
        .defaults(|mut quota| {
            round_up(quota.spec().hard());
            round_up(quota.status().hard());
            round_up(quota.status().used());
        })
        .validate(|quota, errors| validate_spec(quota.spec(), errors))
        .validate_update(|new, old, errors| {
            let [scopes, old_scopes] =
                [new, old].map(|quota| quota.spec().scopes().texts().collect::<BTreeSet<_>>());
            errors.refuse_if(
                scopes != old_scopes,
                new.spec().scopes(),
                "field is immutable",
            );
        })
        .status()
        .validate(|quota, errors| {
            [quota.status().hard(), quota.status().used()]
                .into_iter()
                .for_each(|list| validate_list(list, errors))
        })
        .column("Request", |quota| usage(quota, false))
        .column("Limit", |quota| usage(quota, true))
        .age()
        .row()
}

fn validate_list(list: ResourceList<'_>, errors: &mut FieldErrors) {
    for (name, amount) in list.iter() {
        errors.check_at(amount, name, quota_resource_name);
        validate_amount(amount, name, amount, errors);
    }
}

fn validate_spec(spec: ResourceQuotaSpec<'_>, errors: &mut FieldErrors) {
    validate_list(spec.hard(), errors);
    validate_scopes(
        spec.scopes().texts().collect(),
        spec.scopes().cast(),
        spec.scopes().cast(),
        spec.hard(),
        errors,
    );
    let expressions = spec.scope_selector().match_expressions();
    // Clients know these faults by a path that leaves out the expression's position.
    let unindexed = expressions.cast::<ScopedResourceSelectorRequirement<'_>>();
    let scopes = expressions
        .iter()
        .map(|expression| expression.scope_name().get())
        .collect();
    validate_scopes(
        scopes,
        unindexed.scope_name(),
        unindexed.cast(),
        spec.hard(),
        errors,
    );
    for expression in expressions
        .iter()
        .map(|expression| unindexed.with_tree(expression.tree()))
    {
        let (operator, values) = (expression.operator(), expression.values());
        errors.refuse_if(
            PLAIN_SCOPES.contains(&expression.scope_name().get()) && operator != "Exists",
            operator,
            "must be 'Exists' for this scope",
        );
        match operator.get() {
            "In" | "NotIn" => _ = errors.require(values),
            "Exists" | "DoesNotExist" => errors.refuse_if(
                !values.is_empty(),
                values,
                "must be empty when `operator` is 'Exists' or 'DoesNotExist'",
            ),
            _ => errors.invalid(operator, operator, "not a valid selector operator"),
        }
    }
}

fn validate_scopes(
    scopes: BTreeSet<&str>,
    name_at: Text<'_>,
    list_at: Text<'_>,
    hard: ResourceList<'_>,
    errors: &mut FieldErrors,
) {
    for &scope in &scopes {
        let tracks = |name: &str| match scope {
            "BestEffort" => name == "pods",
            "VolumeAttributesClass" => {
                matches!(name, "persistentvolumeclaims" | "requests.storage")
            }
            _ => name == "pods" || COMPUTE.contains(&name),
        };
        if !PLAIN_SCOPES.contains(&scope)
            && !matches!(scope, "PriorityClass" | "VolumeAttributesClass")
        {
            errors.invalid(name_at, scope, "unsupported scope");
        } else if let Some(name) = hard
            .keys()
            .find(|name| is_standard_in_quota(name) && !tracks(name))
        {
            errors.invalid(
                list_at,
                scope,
                format_args!("this scope cannot be applied to {name}"),
            );
        }
        if scope
            .strip_prefix("Not")
            .is_some_and(|opposite| scopes.contains(opposite))
        {
            errors.invalid(list_at, scope, "conflicting scopes");
        }
    }
}

fn usage(quota: ResourceQuota<'_>, of_limits: bool) -> Value {
    let shown = quota
        .status()
        .hard()
        .iter()
        .filter(|(name, _)| name.starts_with("limits.") == of_limits);
    cells::join(
        shown.map(|(name, hard)| {
            format!(
                "{name}: {}/{}",
                quota.status().used().at(name).get(),
                hard.get()
            )
        }),
        ", ",
    )
    .into()
}

fn warn_of_requests(
    quota: ResourceQuota<'_>,
    old: Option<ResourceQuota<'_>>,
    features: Features,
    warnings: &mut Vec<String>,
) {
    let hard = |name: String| Some((quota.spec().hard().at(&name).opt()?, name));
    for name in ["cpu", "memory", "storage", "ephemeral-storage"]
        .into_iter()
        .filter(|_| old.is_none() && features.has(Gate::QuotaWarnsOfRequests))
    {
        let bare = || hard(name.into()).filter(|_| matches!(name, "cpu" | "memory"));
        if let Some(((request, requested), (limit, limited))) = hard(format!("requests.{name}"))
            .or_else(bare)
            .zip(hard(format!("limits.{name}")))
            && request > limit
        {
            warnings.push(format!(
                "ResourceQuota {requested} ({request}) should be less than {limited} ({limit})"
            ));
        }
    }
}
