//! ReplicaSets, and ReplicationControllers, which differ from them in their selector.

use pintle_api::core_v1::{ReplicationController, ReplicationControllerMut};
use pintle_resource::Dependents;

use super::*;

pub(super) fn replica_sets() -> Row {
    let sets = with_template(Kind::<ReplicaSet>::namespaced("replicasets"))
        .short_names(&["rs"])
        .defaults(|mut set| set.spec().replicas().default_to(1))
        .validate_with(|set, settings, errors| {
            validate_required_selection(set.spec().selector(), set.spec().template(), errors);
            validate_lasting_template(set.spec().template(), settings, errors);
        })
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().selector(), old.spec().selector())
        });
    shared(sets)
        .wide("Selector", |set| selector_cell(set.spec().selector()))
        .row()
}

pub(super) fn replication_controllers() -> Row {
    let controllers = with_template(Kind::<ReplicationController>::namespaced(
        "replicationcontrollers",
    ))
    .restates(crate::checks::forgive_prefix)
    .short_names(&["rc"])
    .stored_under("controllers")
    .dependents(Dependents::Orphaned)
    .defaults(default_controller)
    .validate_with(validate_controller)
    .selectable("status.replicas", |controller| {
        controller.status().replicas().get().to_string().into()
    });
    shared(controllers)
        .wide("Selector", |controller| {
            cells::or_none(labels_text(controller.spec().selector()))
        })
        .row()
}

fn shared<T: Type + 'static>(kind: Kind<T>) -> Kind<T> {
    let kind = kind
        .generation()
        .validate(|set, errors| {
            errors.non_negative([spec_of(set).replicas(), spec_of(set).min_ready_seconds()])
        })
        .status()
        .validate(|set, errors| {
            let status = set.cast::<ReplicaSet<'_>>().status();
            validate_counts(
                status.replicas(),
                status.ready_replicas(),
                status.available_replicas(),
                [status.fully_labeled_replicas()],
                errors,
            );
            errors.non_negative([status.observed_generation(), status.terminating_replicas()]);
        })
        .scales()
        .integer("Desired", |set| spec_of(set).replicas().get().into())
        .integer("Current", |set| {
            set.cast::<ReplicaSet<'_>>()
                .status()
                .replicas()
                .get()
                .into()
        })
        .integer("Ready", |set| {
            set.cast::<ReplicaSet<'_>>()
                .status()
                .ready_replicas()
                .get()
                .into()
        })
        .age();
    with_container_columns(kind)
}

fn default_controller(mut controller: ReplicationControllerMut<'_>) {
    controller.spec().replicas().default_to(1);
    if let Some(labels) = controller
        .view()
        .spec()
        .template()
        .metadata()
        .labels()
        .present()
        .map(Value::from)
    {
        controller.spec().selector().default_if_zero(&labels);
        controller.metadata().labels().default_if_zero(labels);
    }
}

fn validate_controller(
    controller: ReplicationController<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let selector = controller.spec().selector();
    errors.require(selector);
    if let Some(template) = errors.require_set(controller.spec().template()) {
        let labels = template.metadata().labels();
        errors.refuse_if(
            selector
                .iter()
                .any(|(key, value)| labels.tree()[key] != *value.tree()),
            labels,
            "`selector` does not match template `labels`",
        );
        validate_lasting_template(template, settings, errors);
    }
}
