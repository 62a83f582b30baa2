//! Pods, and the pod templates inside workloads.

mod annotations;
mod containers;
mod defaults;
mod environment;
mod inspect;
mod prepare;
mod projections;
mod resize;
mod restarts;
mod scheduling;
mod security;
mod selectors;
mod spec;
mod status;
mod surroundings;
mod table;
#[cfg(test)]
mod tests;
mod update;
mod volumes;
mod warnings;

pub(crate) use defaults::default_spec;
pub use inspect::*;
use pintle_api::core_v1::Pod;
use pintle_value::names::Verdict;
pub(crate) use prepare::drop_gated_in_spec;
pub(crate) use scheduling::TAINT_EFFECTS;
pub use scheduling::{TOLERATIONS, validate_toleration};
pub(crate) use spec::validate_template;
pub(crate) use update::restore_node_affinity;
pub(crate) use warnings::{warn_of_name, warn_of_template};

use crate::prelude::*;
use crate::row::Deletion;

pub(crate) fn row() -> Row {
    let pods = Kind::<Pod>::namespaced("pods")
        .short_names(&["po"])
        .categories(&["all"])
        .returns_deleted()
        .deletion(Deletion {
            grace_period,
            ..Deletion::PLAIN
        })
        .defaults(defaults::default_pod)
        .defaults_beside_spec(defaults::default_status)
        .prepare(prepare::prepare)
        .validate_with(validate)
        .validate_create(validate_create)
        .validate_update(update::validate_update)
        .warn_with(|pod, old, features, warnings| {
            if old.is_none() {
                warn_of_name(pod.metadata(), warnings);
                warnings::warn_of_pod(pod, features, warnings);
            }
        })
        .warn_of_invalid(|pod, old, features, warnings| {
            if old.is_none() {
                warnings::warn_of_pod_app_armor(pod, features, warnings);
            }
        })
        .canonicalize(|pod, features| {
            // Only a new pod, which has no version yet, may have its spec filled in.
            if features.has(Gate::AppArmorFields) && pod.tree().resource_version().is_empty() {
                annotations::copy_app_armor_to_fields(pod);
            }
        })
        .status_keeping(&[
            "spec",
            "metadata.deletionTimestamp",
            "metadata.ownerReferences",
        ])
        .prepare(status::prepare)
        .validate_with(status::validate)
        .validate_with(crate::strict_addresses::pod_status)
        .validate_update_with(status::validate_update)
        .warn(status::warn)
        .subresource("ephemeralcontainers")
        .never_manages(&["status"])
        .prepare(prepare::take_ephemeral_containers)
        .validate_with(validate)
        .validate_update(update::validate_ephemeral_containers)
        .subresource_with(
            "resize",
            &["get", "patch", "update"],
            Some(Gate::InPlacePodVerticalScaling),
        )
        .never_manages(&["status"])
        .prepare(prepare::take_resources)
        .validate_with(validate)
        .validate_update_with(resize::validate)
        .exchanges("attach", &["create", "get"], "v1", "PodAttachOptions")
        .exchanges("binding", &["create"], "v1", "Binding")
        .exchanges("eviction", &["create"], "policy/v1", "Eviction")
        .exchanges("exec", &["create", "get"], "v1", "PodExecOptions")
        .exchanges("log", &["get"], "v1", "Pod")
        .exchanges(
            "portforward",
            &["create", "get"],
            "v1",
            "PodPortForwardOptions",
        )
        .proxies("PodProxyOptions");
    table::with_columns(selectors::with_fields(pods)).row()
}

fn unpadded(text: &str) -> Verdict {
    if text.trim().len() == text.len() {
        Ok(())
    } else {
        Err("must not have leading or trailing whitespace")
    }
}

fn validate(pod: Pod<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let spec = pod.spec();
    annotations::validate_annotations(
        pod.metadata().annotations(),
        spec,
        settings.features,
        errors,
    );
    spec::validate_spec(spec, Some(&pod.metadata().name()), settings, errors);
    containers(spec).for_each(|container| errors.check(container.image(), unpadded));
    if spec.resource_claims().is_set() && is_mirror(pod) {
        errors.forbidden("[]", "static pods do not support resource claims");
    }
    if spec.service_account_name().is_empty() {
        for source in spec
            .volumes()
            .iter()
            .flat_map(|volume| volume.projected().sources())
        {
            errors.forbid(
                source.service_account_token(),
                "must not be specified when serviceAccountName is not set",
            );
        }
    }
}

fn validate_create(pod: Pod<'_>, errors: &mut FieldErrors) {
    errors.forbid(
        pod.spec().ephemeral_containers(),
        "cannot be set on create; use the ephemeralcontainers subresource instead",
    );
    if pod.spec().scheduling_gates().is_set() {
        errors.forbid(
            pod.spec().node_name(),
            "cannot be set until all schedulingGates have been cleared",
        );
    }
    annotations::validate_profiles_agree(pod.cast(), true, errors);
}

/// A pod that no kubelet is running has nothing to wait for.
fn grace_period(pod: &Value, requested: Option<i64>) -> Option<i64> {
    let pod = Pod::new(pod);
    let seconds = requested.unwrap_or(pod.spec().termination_grace_period_seconds().get());
    Some(match seconds {
        _ if pod.spec().node_name().is_empty() || is_finished(pod) => 0,
        ..0 => 1,
        _ => seconds,
    })
}
