//! A pod's status.

use std::collections::BTreeSet;

use pintle_api::core_v1::*;
use pintle_value::ip;

use super::annotations::validate_annotation_changes;
use super::inspect::containers;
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

pub(super) fn validate(pod: Pod<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let status = pod.status();
    super::annotations::validate_annotations(
        pod.metadata().annotations(),
        pod.spec(),
        settings.features,
        errors,
    );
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
    validate_claim_statuses(pod, settings.features, errors);
    validate_extended_claim(pod, errors);
    for container in status
        .container_statuses()
        .iter()
        .chain(status.init_container_statuses())
        .chain(status.ephemeral_container_statuses())
    {
        validate_device_health(container, pod.spec(), errors);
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

fn validate_claim_statuses(pod: Pod<'_>, features: Features, errors: &mut FieldErrors) {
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
            let at = if features.has(Gate::DeclaredDeviceFaults) {
                status.resource_claim_name()
            } else {
                status.name()
            };
            errors.check_at(at, name, names::dns_subdomain);
        }
    }
    errors.unique(statuses.iter().map(PodResourceClaimStatus::name));
}

fn validate_extended_claim(pod: Pod<'_>, errors: &mut FieldErrors) {
    let Some(status) = pod.status().extended_resource_claim_status().present() else {
        return;
    };
    errors.check_required(status.resource_claim_name(), names::dns_subdomain);
    errors.require(status.request_mappings());
    for mapping in status.request_mappings() {
        let (name, resource) = (mapping.container_name(), mapping.resource_name());
        match containers(pod.spec()).find(|container| container.name() == name.get()) {
            None => errors.invalid(
                name,
                name,
                "must match the name of an entry in spec.initContainers or spec.containers",
            ),
            Some(container) => errors.refuse_if(
                !container.resources().requests().contains_key(&resource),
                resource,
                "must be a resource that the container requests",
            ),
        }
        errors.check_at(
            status.field_path().child("requestName"),
            &mapping.request_name(),
            names::dns_label,
        );
    }
    fn key(mapping: ContainerExtendedResourceRequest<'_>) -> [Text<'_>; 3] {
        [
            mapping.container_name(),
            mapping.resource_name(),
            mapping.request_name(),
        ]
    }
    repeats(status.request_mappings(), |mapping| {
        key(*mapping).map(Text::get)
    })
    .flat_map(key)
    .for_each(|text| errors.duplicate(text, text));
}

fn validate_device_health(
    status: ContainerStatus<'_>,
    spec: PodSpec<'_>,
    errors: &mut FieldErrors,
) {
    for allocated in status.allocated_resources_status() {
        let name = allocated.name();
        let asks_for_it = |container: Container<'_>| match name.strip_prefix("claim:") {
            Some(claimed) => {
                let (claim, request) = claimed.split_once('/').unwrap_or((claimed, ""));
                container
                    .resources()
                    .claims()
                    .iter()
                    .any(|own| own.name() == claim && own.request() == request)
            }
            None => container.resources().requests().contains_key(&name),
        };
        let container = containers(spec).find(|container| container.name() == status.name().get());
        errors.refuse_if(
            !container.is_none_or(asks_for_it),
            name,
            "must match one of the container's resource claims or requests",
        );
        for device in allocated.resources() {
            errors.one_of(device.health(), &["Healthy", "Unhealthy", "Unknown"]);
            if device.message().is_set() && errors.require(device.message()) {
                errors.max_length(device.message(), 1024);
            }
        }
        errors.unique(
            allocated
                .resources()
                .iter()
                .map(ResourceHealth::resource_id),
        );
    }
}

pub(super) fn validate_update(
    pod: Pod<'_>,
    stored: Pod<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    validate_annotation_changes(
        pod.metadata().annotations(),
        stored.metadata().annotations(),
        errors,
    );
    let (new, old, spec) = (pod.status(), stored.status(), stored.spec());
    errors.immutable(new.qos_class(), old.qos_class());
    let nominated = new.nominated_node_name();
    if settings
        .features
        .has(Gate::ClearingNominatedNodeNameAfterBinding)
        && spec.node_name().is_set()
        && nominated != old.nominated_node_name()
    {
        errors.forbid(
            nominated,
            "may not be set on pods that are already bound to a node",
        );
    }
    super::restarts::validate_stay_terminated(pod, stored, errors);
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
