//! The groups of one kind each that govern pods: `policy`, `scheduling.k8s.io` and `node.k8s.io`.

use pintle_api::node_v1::RuntimeClass;
use pintle_api::policy_v1::PodDisruptionBudget;
use pintle_api::scheduling_v1::PriorityClass;
use pintle_resource::meta::validate_conditions;
use pintle_resource::meta::validate_labels;

use pintle_request::Notes;
use pintle_value::{GroupResource, Status};

use crate::pod::validate_toleration;
use crate::prelude::*;
use crate::resources::validate_as_limits;
use crate::row::Deletion;
use crate::selectors::{validate_selector, warn_of_node_label};
use crate::workloads::validate_share;

/// The priority classes that every cluster has, with their values.
pub const SYSTEM_PRIORITY_CLASSES: [(&str, i64); 2] = [
    ("system-node-critical", 2_000_001_000),
    ("system-cluster-critical", 2_000_000_000),
];
const HIGHEST_USER_PRIORITY: i64 = 1_000_000_000;

pub(crate) fn rows() -> Vec<Row> {
    vec![disruption_budgets(), priority_classes(), runtime_classes()]
}

fn disruption_budgets() -> Row {
    Kind::<PodDisruptionBudget>::namespaced("poddisruptionbudgets")
        .short_names(&["pdb"])
        .named(names::path_segment)
        .any_finalizers()
        .needs_version()
        .generation()
        .validate(|budget, errors| {
            let spec = budget.spec();
            errors.refuse_if(
                spec.min_available().is_set() && spec.max_unavailable().is_set(),
                spec,
                "minAvailable and maxUnavailable cannot be both set",
            );
            validate_share(spec.min_available(), 100, errors);
            validate_share(spec.max_unavailable(), 100, errors);
            validate_selector(spec.selector(), errors);
            errors.optional_one_of(
                spec.unhealthy_pod_eviction_policy(),
                &["AlwaysAllow", "IfHealthyBudget"],
            );
        })
        .status()
        .validate(|budget, errors| {
            let status = budget.status();
            validate_conditions(status.conditions(), errors);
            errors.non_negative([
                status.disruptions_allowed(),
                status.current_healthy(),
                status.desired_healthy(),
                status.expected_pods(),
            ]);
        })
        .column("Min Available", |budget| {
            budget
                .spec()
                .min_available()
                .present()
                .map_or("N/A".to_owned(), |count| count.to_string())
                .into()
        })
        .column("Max Unavailable", |budget| {
            budget
                .spec()
                .max_unavailable()
                .present()
                .map_or("N/A".to_owned(), |count| count.to_string())
                .into()
        })
        .integer("Allowed Disruptions", |budget| {
            budget.status().disruptions_allowed().get().into()
        })
        .age()
        .row()
}

fn priority_classes() -> Row {
    Kind::<PriorityClass>::cluster("priorityclasses")
        .short_names(&["pc"])
        .defaults(|mut class| class.preemption_policy().default_to("PreemptLowerPriority"))
        .deletion(Deletion {
            check: keep_system_classes,
            ..Deletion::PLAIN
        })
        .generation_of(&[])
        .validate(|class, errors| {
            errors.required_one_of(
                class.preemption_policy(),
                &["PreemptLowerPriority", "Never"],
            )
        })
        .validate_create(validate_priority)
        .validate_update(|new, old, errors| {
            errors.frozen(new.value(), old.value());
            errors.immutable(new.preemption_policy(), old.preemption_policy());
        })
        .integer("Value", |class| class.value().get().into())
        .boolean("Global-Default", |class| {
            class.global_default().get().into()
        })
        .age()
        .column("PreemptionPolicy", |class| {
            class.preemption_policy().get().into()
        })
        .row()
}

fn keep_system_classes(class: &Value, _: &Value, _: &Notes) -> Result<(), Status> {
    if SYSTEM_PRIORITY_CLASSES
        .iter()
        .all(|(name, _)| *name != class.name())
    {
        return Ok(());
    }
    Err(Status::forbidden(
        GroupResource::new("scheduling.k8s.io", "priorityclasses"),
        class.name(),
        "this is a system priority class and cannot be deleted",
    ))
}

fn validate_priority(class: PriorityClass<'_>, errors: &mut FieldErrors) {
    let (name, value) = (class.metadata().name(), class.value());
    if name.starts_with("system-") {
        if class.global_default().get()
            || !SYSTEM_PRIORITY_CLASSES.contains(&(name.get(), value.get()))
        {
            errors.forbidden(
                name,
                "priority class names with the 'system-' prefix are reserved for system use only",
            );
        }
    } else if value.get() > HIGHEST_USER_PRIORITY {
        errors.forbidden(
            value,
            format_args!(
                "maximum allowed value of a user defined priority is {HIGHEST_USER_PRIORITY}"
            ),
        );
    }
}

fn runtime_classes() -> Row {
    Kind::<RuntimeClass>::cluster("runtimeclasses")
        .any_finalizers()
        .creates_on_update()
        .needs_version()
        .restates(restate)
        .validate(validate_runtime_class)
        .validate_update(|new, old, errors| errors.immutable(new.handler(), old.handler()))
        .warn(|class, warnings| {
            class
                .scheduling()
                .node_selector()
                .iter()
                .for_each(|(key, entry)| warn_of_node_label(entry, key, warnings))
        })
        .column("Handler", |class| class.handler().into())
        .age()
        .row()
}

fn validate_runtime_class(class: RuntimeClass<'_>, errors: &mut FieldErrors) {
    errors.check(class.handler(), names::dns_label);
    validate_as_limits(
        class.overhead().into(),
        class.overhead().pod_fixed(),
        errors,
    );
    let (scheduling, tolerations) = (class.scheduling(), class.scheduling().tolerations());
    validate_labels(scheduling.node_selector(), errors);
    // Clients know these faults by a path that has `tolerations` twice.
    tolerations
        .cast::<pintle_api::node_v1::Scheduling<'_>>()
        .with_tree(scheduling.tree())
        .tolerations()
        .iter()
        .for_each(|toleration| validate_toleration(toleration, errors));
    let repeated = repeats(tolerations, |toleration| {
        [
            toleration.key(),
            toleration.operator(),
            toleration.value(),
            toleration.effect(),
        ]
        .map(Text::get)
    });
    repeated.for_each(|toleration| errors.duplicate(toleration, toleration));
}

fn restate(errors: &mut FieldErrors, features: Features) {
    if !features.has(Gate::PlainTolerationPaths) {
        return;
    }
    for mut fault in std::mem::take(errors) {
        fault.path = fault
            .path
            .as_str()
            .replace("tolerations.tolerations", "tolerations")
            .into();
        match fault.value.as_ref().is_some_and(|value| *value == "")
            && fault.path.as_str() == "handler"
        {
            true if features.has(Gate::DeclaredFaults) && !fault.detail.contains("immutable") => {
                errors.required(fault.path, "")
            }
            _ => errors.push(fault),
        }
    }
}
