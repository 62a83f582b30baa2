//! When a container restarts: its own policy and rules, and what they allow its status.

use pintle_api::core_v1::{Container, ContainerRestartRule, Pod, PodSpec};

use super::inspect::{containers, is_sidecar};
use crate::prelude::*;

const RESTART_ALL: &str = "RestartAllContainers";

pub(super) fn validate_policies(spec: PodSpec<'_>, features: Features, errors: &mut FieldErrors) {
    let restarts_all = features.has(Gate::RestartAllContainersOnContainerExits);
    for container in spec.containers() {
        validate_policy(container, features, errors);
    }
    for container in spec.init_containers() {
        if is_sidecar(container) && !restarts_all {
            errors.forbid(
                container.restart_policy_rules(),
                "may not be set for init containers with restart policy Always",
            );
        } else {
            validate_policy(container, features, errors);
        }
        if !is_sidecar(container) && features.has(Gate::InitContainersKeepRunning) {
            for policy in container
                .resize_policy()
                .iter()
                .map(|policy| policy.restart_policy())
            {
                errors.refuse_if(
                    policy == "RestartContainer",
                    policy,
                    "must not be set to 'RestartContainer' for non-sidecar initContainers",
                );
            }
        }
    }
}

fn validate_policy(container: Container<'_>, features: Features, errors: &mut FieldErrors) {
    let restarts_all = features.has(Gate::RestartAllContainersOnContainerExits);
    let rules = container.restart_policy_rules();
    errors.optional_one_of(
        container.restart_policy(),
        &["Always", "Never", "OnFailure"],
    );
    if rules.is_set() && errors.require_set(container.restart_policy()).is_none() {
        return;
    }
    validate_length(rules, 20, features, errors);
    for rule in rules {
        errors.one_of(
            rule.action(),
            if restarts_all {
                &["Restart", RESTART_ALL]
            } else {
                &["Restart"]
            },
        );
        if let Some(codes) = errors.require_set(rule.exit_codes()) {
            errors.one_of(codes.operator(), &["In", "NotIn"]);
            validate_length(codes.values(), 255, features, errors);
        }
    }
}

fn validate_length<'a, T: View<'a>>(
    list: List<'a, T>,
    limit: usize,
    features: Features,
    errors: &mut FieldErrors,
) {
    if features.has(Gate::RestartRulesTooMany) {
        errors.max_items(list, limit);
    } else if list.len() > limit {
        errors.add(
            pintle_value::ErrorKind::TooLong,
            list,
            None,
            format_args!("may have at most {limit} items"),
        );
    }
}

fn restarts(container: Container<'_>, pod_policy: &str, exit_code: i64) -> bool {
    let applies = |rule: ContainerRestartRule<'_>| {
        let is_listed = rule
            .exit_codes()
            .values()
            .iter()
            .any(|code| code.get() == exit_code);
        rule.exit_codes().operator() == if is_listed { "In" } else { "NotIn" }
    };
    container.restart_policy_rules().iter().any(applies)
        || match container.restart_policy().opt().unwrap_or(pod_policy) {
            "OnFailure" => exit_code != 0,
            policy => policy == "Always",
        }
}

/// A container that has ended, and is not to restart, stays ended.
pub(super) fn validate_stay_terminated(pod: Pod<'_>, stored: Pod<'_>, errors: &mut FieldErrors) {
    let (new, old, spec) = (pod.status(), stored.status(), stored.spec());
    let restarts_all = || {
        containers(spec)
            .flat_map(Container::restart_policy_rules)
            .any(|rule| rule.action() == RESTART_ALL)
    };
    for (new, old, may_restart) in [
        (new.container_statuses(), old.container_statuses(), true),
        (
            new.init_container_statuses(),
            old.init_container_statuses(),
            true,
        ),
        (
            new.ephemeral_container_statuses(),
            old.ephemeral_container_statuses(),
            false,
        ),
    ] {
        for old in old.iter().filter(|old| old.state().terminated().is_set()) {
            let container = containers(spec)
                .find(|container| container.name() == old.name().get())
                .unwrap_or_else(View::absent);
            let is_due = || {
                restarts(
                    container,
                    &spec.restart_policy(),
                    old.state().terminated().exit_code().get(),
                ) || restarts_all()
            };
            if new
                .iter()
                .any(|new| new.name() == old.name() && !new.state().terminated().is_set())
                && !(may_restart && is_due())
            {
                errors.forbidden(
                    old.state(),
                    "may not be transitioned to non-terminated state",
                );
            }
        }
    }
}
