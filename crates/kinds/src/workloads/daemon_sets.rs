//! DaemonSets.

use pintle_api::apps_v1::{DaemonSet, DaemonSetMut, DaemonSetUpdateStrategy};

use super::*;

/// Counts the changes of the template, for controllers that predate ControllerRevisions.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub(super) fn row() -> Row {
    let sets = with_template(Kind::<DaemonSet>::namespaced("daemonsets"))
        .short_names(&["ds"])
        .defaults(default)
        .prepare(count_template_generation)
        .generation()
        .validate_with(validate)
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().selector(), old.spec().selector())
        })
        .status()
        .prepare(count_template_generation)
        .validate_update(|new, old, errors| {
            let status = new.status();
            errors.non_negative([
                status.current_number_scheduled(),
                status.number_misscheduled(),
                status.desired_number_scheduled(),
                status.number_ready(),
            ]);
            errors.non_negative([
                status.observed_generation(),
                status.updated_number_scheduled(),
                status.number_available(),
                status.number_unavailable(),
            ]);
            validate_collisions(
                status.collision_count(),
                old.status().collision_count(),
                errors,
            );
        })
        .integer("Desired", |set| {
            set.status().desired_number_scheduled().get().into()
        })
        .integer("Current", |set| {
            set.status().current_number_scheduled().get().into()
        })
        .integer("Ready", |set| set.status().number_ready().get().into())
        .integer("Up-to-date", |set| {
            set.status().updated_number_scheduled().get().into()
        })
        .integer("Available", |set| {
            set.status().number_available().get().into()
        })
        .column("Node Selector", |set| {
            cells::or_none(labels_text(set.spec().template().spec().node_selector()))
        })
        .age();
    with_container_columns(sets)
        .wide("Selector", |set| selector_cell(set.spec().selector()))
        .row()
}

fn default(mut set: DaemonSetMut<'_>) {
    set.metadata()
        .annotations()
        .at(TEMPLATE_GENERATION)
        .default_to("0");
    let mut spec = set.spec();
    spec.revision_history_limit().default_to(10);
    let mut strategy = spec.update_strategy();
    strategy.r#type().default_if_zero("RollingUpdate");
    if strategy.view().r#type() == "RollingUpdate" {
        strategy.rolling_update().max_unavailable().default_to(1);
    }
    if let Some(mut rolling) = strategy.rolling_update().existing() {
        rolling.max_unavailable().default_to(0);
        rolling.max_surge().default_to(0);
    }
}

fn count_template_generation(
    mut set: DaemonSetMut<'_>,
    old: Option<DaemonSet<'_>>,
    _: &Circumstances<'_>,
) {
    let count_of = |set: DaemonSet<'_>| {
        set.tree()
            .annotation(TEMPLATE_GENERATION)
            .and_then(|count| count.parse::<i64>().ok())
            .unwrap_or(0)
    };
    let count = match old {
        None => count_of(set.view()).max(1),
        Some(old) => count_of(old)
            .saturating_add((!same(set.view().spec().template(), old.spec().template())).into()),
    };
    set.metadata()
        .annotations()
        .at(TEMPLATE_GENERATION)
        .set(count.to_string());
}

fn validate(set: DaemonSet<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let spec = set.spec();
    errors.non_negative([spec.min_ready_seconds(), spec.revision_history_limit()]);
    validate_selection(spec.selector(), spec.template(), errors);
    validate_lasting_template(spec.template(), settings, errors);
    validate_strategy(spec.update_strategy(), errors);
}

fn validate_strategy(strategy: DaemonSetUpdateStrategy<'_>, errors: &mut FieldErrors) {
    errors.one_of_at(strategy, &strategy.r#type(), &["RollingUpdate", "OnDelete"]);
    if strategy.r#type() != "RollingUpdate" {
        return;
    }
    let unavailable = strategy.rolling_update().max_unavailable();
    let surge = strategy.rolling_update().max_surge();
    validate_share(unavailable, 100, errors);
    validate_share(surge, 100, errors);
    match (share(unavailable), share(surge)) {
        (0, 0) => errors.required(unavailable, "cannot be 0 when maxSurge is 0"),
        (0, _) | (_, 0) => {}
        _ => errors.invalid(
            surge,
            surge,
            "may not be set when maxUnavailable is non-zero",
        ),
    }
}
