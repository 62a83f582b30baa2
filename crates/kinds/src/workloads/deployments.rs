//! Deployments.

use pintle_api::apps_v1::{Deployment, DeploymentMut, DeploymentStrategy};

use super::*;

pub(super) fn row() -> Row {
    let deployments = with_template(Kind::<Deployment>::namespaced("deployments"))
        .short_names(&["deploy"])
        .defaults(default)
        // Annotations are copied to the ReplicaSets, so they count as a change.
        .generation_of(&["spec", "metadata.annotations"])
        .validate_with(validate)
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().selector(), old.spec().selector())
        })
        .status_keeping(&["spec", "metadata.labels"])
        .validate_update(|new, old, errors| {
            let status = new.status();
            validate_counts(
                status.replicas(),
                status.ready_replicas(),
                status.available_replicas(),
                [status.updated_replicas()],
                errors,
            );
            errors.non_negative([
                status.observed_generation(),
                status.unavailable_replicas(),
                status.terminating_replicas(),
            ]);
            validate_collisions(
                status.collision_count(),
                old.status().collision_count(),
                errors,
            );
        })
        .scales()
        .column("Ready", |deployment| {
            format!(
                "{}/{}",
                deployment.status().ready_replicas().get(),
                deployment.spec().replicas().get()
            )
            .into()
        })
        .column("Up-to-date", |deployment| {
            deployment.status().updated_replicas().get().into()
        })
        .column("Available", |deployment| {
            deployment.status().available_replicas().get().into()
        })
        .age();
    with_container_columns(deployments)
        .wide("Selector", |deployment| {
            selector_cell(deployment.spec().selector())
        })
        .row()
}

fn default(mut deployment: DeploymentMut<'_>) {
    let mut spec = deployment.spec();
    spec.replicas().default_to(1);
    spec.revision_history_limit().default_to(10);
    spec.progress_deadline_seconds().default_to(600);
    let mut strategy = spec.strategy();
    strategy.r#type().default_if_zero("RollingUpdate");
    if strategy.view().r#type() == "RollingUpdate" {
        strategy
            .rolling_update()
            .max_unavailable()
            .default_to("25%");
        strategy.rolling_update().max_surge().default_to("25%");
    }
}

fn validate(deployment: Deployment<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let spec = deployment.spec();
    errors.non_negative([
        spec.replicas(),
        spec.min_ready_seconds(),
        spec.revision_history_limit(),
        spec.progress_deadline_seconds(),
    ]);
    validate_required_selection(spec.selector(), spec.template(), errors);
    validate_lasting_template(spec.template(), settings, errors);
    validate_strategy(spec.strategy(), errors);
    let deadline = spec.progress_deadline_seconds();
    errors.refuse_if(
        deadline.get() <= spec.min_ready_seconds().get(),
        deadline,
        "must be greater than minReadySeconds",
    );
}

fn validate_strategy(strategy: DeploymentStrategy<'_>, errors: &mut FieldErrors) {
    let rolling = strategy.rolling_update();
    match strategy.r#type().get() {
        "Recreate" => errors.forbid(
            rolling,
            "may not be specified when strategy `type` is 'Recreate'",
        ),
        "RollingUpdate" => {
            validate_share(rolling.max_unavailable(), 100, errors);
            validate_share(rolling.max_surge(), i64::MAX, errors);
            errors.refuse_if(
                share(rolling.max_unavailable()) == 0 && share(rolling.max_surge()) == 0,
                rolling.max_unavailable(),
                "may not be 0 when `maxSurge` is 0",
            );
        }
        other => errors.one_of_at(strategy, other, &["Recreate", "RollingUpdate"]),
    }
}
