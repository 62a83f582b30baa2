//! A pod's status.

use std::collections::BTreeSet;

use pintle_api::core_v1::*;
use pintle_value::ip;

use super::annotations::validate_annotation_changes;
use super::inspect::is_sidecar;
use super::security::IDS;
use crate::checks::{one_of_each_family, warn_of_ip};
use crate::prelude::*;

pub(super) fn prepare(mut pod: PodMut<'_>, old: Option<Pod<'_>>, _: &Circumstances<'_>) {
    let old = old.map_or_else(View::absent, Pod::status);
    let mut status = pod.status();

    // A client that does not know of these fields must not erase them.
    if !status.qos_class().is_set() {
        status.qos_class().copy_from(old.qos_class());
    }
    if !status.observed_generation().is_set() {
        status
            .observed_generation()
            .copy_from(old.observed_generation());
    }
    for observed in old
        .conditions()
        .iter()
        .filter(|condition| condition.observed_generation().is_set())
    {
        if let Some(mut condition) = status
            .conditions()
            .each()
            .find(|condition| condition.view().r#type() == observed.r#type().get())
        {
            condition
                .observed_generation()
                .default_to(observed.observed_generation());
        }
    }
}

pub(super) fn validate(pod: Pod<'_>, errors: &mut FieldErrors) {
    let status = pod.status();
    errors.non_negative([status.observed_generation()]);
    errors.check_filled(status.nominated_node_name(), names::dns_subdomain);
    for condition in status.conditions() {
        errors.non_negative([condition.observed_generation()]);
        if let Err(rule) = names::qualified_name(&condition.r#type()) {
            errors.invalid(
                condition.field_path().child("Type"),
                condition.r#type().get(),
                rule,
            );
        }
    }
    for addresses in [status.pod_ips(), status.host_ips().cast()] {
        addresses
            .iter()
            .for_each(|address| errors.check_at(address, &address.ip(), ip::check));
        let is_dual_stack = one_of_each_family(addresses.iter().map(|address| address.ip().get()));
        errors.refuse_if(
            !is_dual_stack,
            addresses,
            "may specify no more than one IP for each IP family",
        );
    }
    let first = status.host_ips().at(0).ip();
    errors.refuse_if(
        status.host_ips().is_set() && first.get() != status.host_ip().get(),
        first,
        "must be equal to `hostIP`",
    );
    validate_claim_statuses(pod, errors);
    for container in status
        .container_statuses()
        .iter()
        .chain(status.init_container_statuses())
        .chain(status.ephemeral_container_statuses())
    {
        let Some(user) = container.user().linux().present() else {
            continue;
        };
        if pod.spec().os().name() == "windows" {
            errors.forbidden(user, "cannot be set for a windows pod");
        }
        [user.uid(), user.gid()]
            .into_iter()
            .chain(user.supplemental_groups())
            .for_each(|id| errors.within(id, IDS));
    }
}

fn validate_claim_statuses(pod: Pod<'_>, errors: &mut FieldErrors) {
    let statuses = pod.status().resource_claim_statuses();
    let claims = pod.spec().resource_claims();
    let claimed: BTreeSet<&str> = claims.iter().map(|claim| claim.name().get()).collect();
    for status in statuses {
        errors.refuse_if(
            !claimed.contains(status.name().get()),
            status.name(),
            "must match the name of an entry in `spec.resourceClaims`",
        );
        if let Some(name) = status.resource_claim_name().opt() {
            errors.check_at(status.name(), name, names::dns_subdomain);
        }
    }
    errors.unique(statuses.iter().map(PodResourceClaimStatus::name));
}

pub(super) fn validate_update(pod: Pod<'_>, stored: Pod<'_>, errors: &mut FieldErrors) {
    validate_annotation_changes(
        pod.metadata().annotations(),
        stored.metadata().annotations(),
        errors,
    );
    let (new, old, spec) = (pod.status(), stored.status(), stored.spec());
    errors.immutable(new.qos_class(), old.qos_class());
    let policy = spec.restart_policy().get();
    let of_init = |name: &str| {
        if spec
            .init_containers()
            .iter()
            .any(|container| container.name() == name && is_sidecar(container))
        {
            "Always"
        } else {
            policy
        }
    };
    validate_stay_terminated(
        new.container_statuses(),
        old.container_statuses(),
        |_| policy,
        errors,
    );
    validate_stay_terminated(
        new.init_container_statuses(),
        old.init_container_statuses(),
        of_init,
        errors,
    );
    validate_stay_terminated(
        new.ephemeral_container_statuses(),
        old.ephemeral_container_statuses(),
        |_| "Never",
        errors,
    );
}

/// A container that will not be restarted cannot come back to life.
fn validate_stay_terminated<'a>(
    new: List<'a, ContainerStatus<'a>>,
    old: List<'a, ContainerStatus<'a>>,
    policy: impl Fn(&str) -> &'a str,
    errors: &mut FieldErrors,
) {
    for old in old.iter().filter(|old| old.state().terminated().is_set()) {
        let restarts = match policy(&old.name()) {
            "OnFailure" => old.state().terminated().exit_code().get() != 0,
            other => other == "Always",
        };
        if !restarts
            && new
                .iter()
                .any(|new| new.name() == old.name() && !new.state().terminated().is_set())
        {
            errors.forbidden(
                old.state(),
                "may not be transitioned to non-terminated state",
            );
        }
    }
}

pub(super) fn warn(pod: Pod<'_>, warnings: &mut Vec<String>) {
    pod.status()
        .pod_ips()
        .iter()
        .for_each(|address| warn_of_ip(address.ip(), warnings));
    pod.status()
        .host_ips()
        .iter()
        .for_each(|address| warn_of_ip(address.ip(), warnings));
}
