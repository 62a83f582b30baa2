//! The `apps` group, and the core group's two kinds that hold a pod template.

mod daemon_sets;
mod deployments;
mod replica_sets;
mod stateful_sets;
#[cfg(test)]
mod tests;

use pintle_api::apps_v1::{ControllerRevision, ReplicaSet, ReplicaSetSpec};
use pintle_api::core_v1::{Container, PodSpec, PodTemplate, PodTemplateSpec};
use pintle_api::meta_v1::LabelSelector;
use pintle_api::{IntOrString, Type};
use pintle_resource::meta::split_api_version;
use pintle_value::selector;

use crate::pod::{
    default_spec, drop_gated_in_spec, validate_template, warn_of_name, warn_of_template,
};
use crate::prelude::*;
use crate::selectors::{labels_text, selector_text, validate_selector};

pub(crate) fn rows() -> Vec<Row> {
    vec![
        controller_revisions(),
        daemon_sets::row(),
        deployments::row(),
        pod_templates(),
        replica_sets::replica_sets(),
        replica_sets::replication_controllers(),
        stateful_sets::row(),
    ]
}

/// Every workload has its selector and template where a ReplicaSet does.
fn spec_of<'a>(workload: impl View<'a>) -> ReplicaSetSpec<'a> {
    workload.cast::<ReplicaSet<'a>>().spec()
}

/// Adds the defaults, gates and warnings of the template at `spec.template`.
pub(crate) fn with_template<T: Type + 'static>(kind: Kind<T>) -> Kind<T> {
    kind.categories(&["all"])
        .defaults(|mut workload| {
            if let Some(mut template) = workload
                .cast::<ReplicaSet<'static>>()
                .spec()
                .template()
                .existing()
            {
                default_spec(template.spec());
            }
        })
        .prepare(|mut workload, old, context| {
            if let Some(mut template) = workload
                .cast::<ReplicaSet<'static>>()
                .spec()
                .template()
                .existing()
            {
                drop_gated_in_spec(
                    template.spec(),
                    old.map(|old| spec_of(old).template().spec()),
                    context.settings.features,
                );
            }
        })
        .warn_with(|workload, old, features, warnings| {
            // The pods of a DaemonSet have generated names that are cut to fit.
            if old.is_none() && T::NAME != "DaemonSet" {
                warn_of_name(workload.cast::<ReplicaSet<'_>>().metadata(), warnings);
            }
            if old.is_none_or(|old| old.tree().generation() != workload.tree().generation()) {
                warn_of_template(spec_of(workload).template(), features, warnings);
            }
        })
}

pub(crate) fn container_cell<'a>(spec: PodSpec<'a>, field: fn(Container<'a>) -> Text<'a>) -> Value {
    cells::join(spec.containers().iter().map(field), ",").into()
}

pub(crate) fn with_container_columns<T: Type + 'static>(kind: Kind<T>) -> Kind<T> {
    kind.wide("Containers", |workload| {
        container_cell(spec_of(workload).template().spec(), Container::name)
    })
    .wide("Images", |workload| {
        container_cell(spec_of(workload).template().spec(), Container::image)
    })
}

pub(crate) fn selector_cell(selector: LabelSelector<'_>) -> Value {
    cells::or_none(selector_text(selector))
}

/// The selector must select the template's pods. One that is malformed is not compared.
pub(crate) fn validate_template_is_selected(
    selector: LabelSelector<'_>,
    template: PodTemplateSpec<'_>,
    errors: &mut FieldErrors,
) {
    let labels = template.metadata().labels();
    let is_missed = selector::LabelSelector::from_value(selector.tree())
        .is_ok_and(|selector| !selector.matches_labels(labels.tree()));
    errors.refuse_if(
        is_missed,
        labels,
        "`selector` does not match template `labels`",
    );
}

/// Checks the selector of an `apps` kind, and the template that it must select.
fn validate_selection(
    selector: LabelSelector<'_>,
    template: PodTemplateSpec<'_>,
    errors: &mut FieldErrors,
) {
    validate_selector(selector, errors);
    errors.refuse_if(
        selector.is_set() && selector.tree().is_zero(),
        selector,
        "an empty selector is invalid here",
    );

    validate_template_is_selected(selector, template, errors);
}

/// The same, for the kinds that must have a selector.
fn validate_required_selection(
    selector: LabelSelector<'_>,
    template: PodTemplateSpec<'_>,
    errors: &mut FieldErrors,
) {
    errors.require_set(selector);
    errors.refuse_if(
        selector::LabelSelector::from_value(selector.tree()).is_err(),
        selector,
        "invalid label selector",
    );
    validate_selection(selector, template, errors);
}

/// Checks the template of pods that are meant to run for ever.
fn validate_lasting_template(
    template: PodTemplateSpec<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    validate_template(template, settings, errors);
    errors.one_of(template.spec().restart_policy(), &["Always"]);
    errors.forbid(
        template.spec().active_deadline_seconds(),
        "is not supported in this kind's pods",
    );
}

/// The number, or the number of a percentage.
pub(crate) fn share(value: IntOrString<'_>) -> i64 {
    value
        .int()
        .or_else(|| percentage(value))
        .or_else(|| value.text()?.parse().ok())
        .unwrap_or(0)
}

fn percentage(value: IntOrString<'_>) -> Option<i64> {
    let digits = value
        .text()?
        .strip_suffix('%')
        .filter(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    Some(digits.parse().unwrap_or(i64::MAX))
}

/// Checks a count of pods that may be given as a percentage, of at most `max_percent`.
pub(crate) fn validate_share(value: IntOrString<'_>, max_percent: i64, errors: &mut FieldErrors) {
    errors.refuse_if(
        share(value) < 0,
        value,
        "must be greater than or equal to 0",
    );
    errors.refuse_if(
        value.text().is_some() && percentage(value).is_none(),
        value,
        "must be an integer or a percentage, such as '5%'",
    );
    if percentage(value).is_some_and(|percent| percent > max_percent) {
        errors.invalid(
            value,
            value,
            format_args!("must not be greater than {max_percent}%"),
        );
    }
}

/// Checks the counts in a status: none is negative, and no part exceeds the whole.
fn validate_counts<const N: usize>(
    replicas: Int<'_>,
    ready: Int<'_>,
    available: Int<'_>,
    parts: [Int<'_>; N],
    errors: &mut FieldErrors,
) {
    errors.non_negative([replicas]);
    for part in parts.into_iter().chain([ready, available]) {
        errors.non_negative([part]);
        errors.refuse_if(
            part.get() > replicas.get(),
            part,
            "cannot be greater than status.replicas",
        );
    }
    errors.refuse_if(
        available.get() > ready.get(),
        available,
        "cannot be greater than status.readyReplicas",
    );
}

fn validate_collisions(new: Int<'_>, old: Int<'_>, errors: &mut FieldErrors) {
    errors.non_negative([new]);
    errors.refuse_if(
        old.is_set() && new.opt() < old.opt(),
        new,
        "cannot be decremented",
    );
}

fn pod_templates() -> Row {
    Kind::<PodTemplate>::namespaced("podtemplates")
        .returns_deleted()
        .defaults(|mut holder| default_spec(holder.template().spec()))
        .prepare(|mut holder, old, context| {
            drop_gated_in_spec(
                holder.template().spec(),
                old.map(|old| old.template().spec()),
                context.settings.features,
            )
        })
        .generation_of(&["template"])
        .validate_with(|holder, settings, errors| {
            validate_template(holder.template(), settings, errors)
        })
        .warn_with(|holder, old, features, warnings| {
            if old.is_none_or(|old| old.template() != holder.template()) {
                warn_of_template(holder.template(), features, warnings);
            }
        })
        .column("Containers", |holder| {
            container_cell(holder.template().spec(), Container::name)
        })
        .column("Images", |holder| {
            container_cell(holder.template().spec(), Container::image)
        })
        .column("Pod Labels", |holder| {
            cells::or_none(labels_text(holder.template().metadata().labels()))
        })
        .row()
}

fn controller_revisions() -> Row {
    Kind::<ControllerRevision>::namespaced("controllerrevisions")
        .validate(|revision, errors| errors.non_negative([revision.revision()]))
        .validate_create(|revision, errors| {
            if let Some(data) = errors
                .require_set(revision.data())
                .filter(|data| data.get().as_object().is_none())
            {
                errors.required(data, "must be a JSON object");
            }
        })
        .validate_update(|new, old, errors| errors.immutable(new.data(), old.data()))
        .column("Controller", |revision| {
            let owner = revision
                .metadata()
                .owner_references()
                .iter()
                .find(|owner| owner.controller().get());
            owner.map_or("<none>".into(), |owner| {
                let group = split_api_version(owner.api_version().get())
                    .map(|(group, _)| group)
                    .filter(|group| !group.is_empty());
                format!(
                    "{}/{}",
                    cells::join(
                        [owner.kind().to_lowercase().as_str()]
                            .into_iter()
                            .chain(group),
                        "."
                    ),
                    owner.name()
                )
                .into()
            })
        })
        .column("Revision", |revision| revision.revision().into())
        .age()
        .row()
}
