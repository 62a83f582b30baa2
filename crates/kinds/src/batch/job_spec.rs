//! What a Job's spec must be, in a Job or in a CronJob.

use pintle_api::batch_v1::*;
use pintle_resource::checks::CONDITION_STATUSES;

use crate::formats::indexes;
use crate::pod::validate_template;
use crate::prelude::*;

/// Beyond this many indexes, a status that lists the failed ones could outgrow an object.
pub(super) const MANY_INDEXES: i64 = 100_000;
const MAX_RULES: usize = 20;

pub(super) fn is_indexed(spec: JobSpec<'_>) -> bool {
    spec.completion_mode() == "Indexed"
}

pub(super) fn default_failure_policy(mut spec: JobSpecMut<'_>) {
    if let Some(mut policy) = spec.pod_failure_policy().existing() {
        for mut rule in policy.rules().each() {
            rule.on_pod_conditions()
                .each()
                .for_each(|mut pattern| pattern.status().default_if_zero("True"));
        }
    }
}

pub(super) fn validate_job_spec(spec: JobSpec<'_>, settings: &Settings, errors: &mut FieldErrors) {
    errors.non_negative([
        spec.parallelism(),
        spec.completions(),
        spec.active_deadline_seconds(),
        spec.backoff_limit(),
    ]);
    errors.non_negative([
        spec.ttl_seconds_after_finished(),
        spec.backoff_limit_per_index(),
        spec.max_failed_indexes(),
    ]);
    if spec.managed_by().is_set() {
        errors.check_required(spec.managed_by(), names::domain_prefixed_path);
        errors.max_length(spec.managed_by(), 63);
    }
    validate_indexing(spec, errors);
    validate_failure_policy(spec, errors);
    let has_failure_policy = spec.pod_failure_policy().is_set();
    errors.optional_one_of(
        spec.pod_replacement_policy(),
        if has_failure_policy {
            &["Failed"]
        } else {
            &["Failed", "TerminatingOrFailed"]
        },
    );
    validate_template(spec.template(), settings, errors);
    let restart = spec.template().spec().restart_policy();
    match restart.get() {
        // This is the default for pods, so the writer probably left the field out.
        "Always" => errors.required(restart, "valid values: \"OnFailure\", \"Never\""),
        "OnFailure" => errors.refuse_if(
            has_failure_policy,
            restart,
            "only \"Never\" is supported when podFailurePolicy is specified",
        ),
        _ => errors.one_of(restart, &["OnFailure", "Never"]),
    }
}

fn validate_indexing(spec: JobSpec<'_>, errors: &mut FieldErrors) {
    let (per_index, max_failed) = (spec.backoff_limit_per_index(), spec.max_failed_indexes());
    errors.optional_one_of(spec.completion_mode(), &["NonIndexed", "Indexed"]);
    if max_failed.is_set() && !per_index.is_set() {
        errors.required(per_index, "when maxFailedIndexes is specified");
    }
    if spec
        .completion_mode()
        .opt()
        .is_none_or(|mode| mode == "NonIndexed")
    {
        for field in [per_index, max_failed, spec.success_policy().cast()] {
            errors.refuse_if(field.is_set(), field, "requires indexed completion mode");
        }
    }
    if !is_indexed(spec) {
        return;
    }
    errors.require_set(spec.completions());
    let is_huge = per_index.is_set() && spec.completions().get() > MANY_INDEXES;
    if is_huge {
        errors.require_set(max_failed);
    }
    let most = if is_huge {
        MANY_INDEXES / 10
    } else {
        MANY_INDEXES
    };
    errors.within(spec.parallelism(), 0..=most);
    errors.within(max_failed, 0..=most);
    errors.refuse_if(
        max_failed
            .opt()
            .zip(spec.completions().opt())
            .is_some_and(|(failed, all)| failed > all),
        max_failed,
        "must be less than or equal to completions",
    );
    if let Some(policy) = spec.success_policy().present() {
        errors.require(policy.rules());
        errors.max_items(policy.rules(), MAX_RULES);
        policy
            .rules()
            .iter()
            .for_each(|rule| validate_success_rule(rule, spec.completions().get(), errors));
    }
}

fn validate_success_rule(rule: SuccessPolicyRule<'_>, completions: i64, errors: &mut FieldErrors) {
    let (listed, count) = (rule.succeeded_indexes(), rule.succeeded_count());
    if !listed.is_set() && !count.is_set() {
        errors.required(
            rule,
            "at least one of succeededCount or succeededIndexes must be specified",
        );
    }
    errors.max_length(listed, 64 << 10);
    let total = listed.opt().map(|text| {
        indexes::count(text, completions)
            .inspect_err(|why| errors.invalid(listed, listed, why))
            .unwrap_or(0)
    });
    errors.optional_within(count, 0..=total.unwrap_or(completions));
}

fn validate_failure_policy(spec: JobSpec<'_>, errors: &mut FieldErrors) {
    let rules = spec.pod_failure_policy().rules();
    errors.max_items(rules, MAX_RULES);
    for rule in rules {
        errors.required_one_of(rule.action(), &["Count", "FailIndex", "FailJob", "Ignore"]);
        errors.refuse_if(
            rule.action() == "FailIndex" && !spec.backoff_limit_per_index().is_set(),
            rule.action(),
            "requires the backoffLimitPerIndex to be set",
        );
        errors.refuse_if(
            rule.on_exit_codes().is_set() != rule.on_pod_conditions().is_empty(),
            rule,
            "must specify exactly one of onExitCodes and onPodConditions",
        );
        errors.max_items(rule.on_pod_conditions(), MAX_RULES);
        for pattern in rule.on_pod_conditions() {
            errors.check(pattern.r#type(), names::qualified_name);
            errors.required_one_of(pattern.status(), CONDITION_STATUSES);
        }
        if let Some(codes) = rule.on_exit_codes().present() {
            validate_exit_codes(codes, spec, errors);
        }
    }
}

fn validate_exit_codes(
    codes: PodFailurePolicyOnExitCodesRequirement<'_>,
    spec: JobSpec<'_>,
    errors: &mut FieldErrors,
) {
    errors.required_one_of(codes.operator(), &["In", "NotIn"]);
    let name = codes.container_name();
    let is_known = !name.is_set()
        || crate::pod::containers(spec.template().spec()).any(|container| container.name() == name);
    errors.refuse_if(
        !is_known,
        name,
        "must be one of the container or initContainer names in the pod template",
    );
    let values = codes.values();
    errors.refuse_if(values.is_empty(), values, "at least one value is required");
    errors.max_items(values, 255);
    errors.refuse_if(
        !values.iter().is_sorted_by_key(Int::get),
        values,
        "must be ordered",
    );
    values.iter().for_each(|value| {
        errors.refuse_if(
            value.get() == 0 && codes.operator() == "In",
            value,
            "must not be 0 for the In operator",
        )
    });
    repeats(values, |value| value.get()).for_each(|value| errors.duplicate(value, value));
}
