//! Validation of containers.

use std::collections::{BTreeMap, BTreeSet};

use pintle_api::core_v1::*;
use pintle_resource::checks::PORTS;

use super::inspect::{containers, is_sidecar};
use super::surroundings::Surroundings;
use super::{environment, security};
use crate::checks::{PROTOCOLS, Union, descending_path, no_backsteps};
use crate::prelude::*;
use crate::resources::{check_container_resource, validate_requirements};

pub(super) const PULL_POLICIES: &[&str] = &["Always", "IfNotPresent", "Never"];

pub(super) fn validate_containers(pod: &Surroundings<'_>, errors: &mut FieldErrors) {
    let spec = pod.spec;
    errors.require(spec.containers());
    containers(spec).for_each(|container| validate_container(container, pod, errors));
    let ephemeral = spec
        .ephemeral_containers()
        .iter()
        .map(EphemeralContainer::name);
    errors.unique(
        spec.containers()
            .iter()
            .chain(spec.init_containers())
            .map(Container::name)
            .chain(ephemeral),
    );
    validate_host_ports(spec.containers().iter(), errors);
    spec.containers()
        .iter()
        .for_each(|container| validate_hooks(container, spec, pod.settings, errors));
    super::restarts::validate_policies(spec, pod.settings.features, errors);
    for container in spec.init_containers() {
        // Init containers run one at a time, so their ports cannot clash with each other.
        validate_host_ports([container].into_iter(), errors);
        if is_sidecar(container) {
            validate_hooks(container, spec, pod.settings, errors);
        } else {
            forbid_hooks(
                container,
                "may not be set for init containers without restartPolicy=Always",
                errors,
            );
        }
    }
    spec.ephemeral_containers()
        .iter()
        .for_each(|container| validate_ephemeral(container, spec, errors));
}

fn validate_container(container: Container<'_>, pod: &Surroundings<'_>, errors: &mut FieldErrors) {
    errors.check_required(container.name(), names::dns_label);
    errors.require(container.image());
    errors.required_one_of(container.image_pull_policy(), PULL_POLICIES);
    errors.required_one_of(
        container.termination_message_policy(),
        &["FallbackToLogsOnError", "File"],
    );
    validate_ports(container.ports(), errors);
    environment::validate_environment(container, pod.settings.features, errors);
    validate_mounts(container, pod, errors);
    validate_file_references(container, pod, errors);
    validate_devices(container, pod, errors);
    validate_requirements(container.resources(), check_container_resource, errors);
    validate_claims(container.resources().claims(), pod.spec, errors);
    validate_resize_policy(container.resize_policy(), pod.spec, errors);
    if let Some(context) = container.security_context().present() {
        security::validate_container_context(context, pod, errors);
    }
}

fn validate_file_references(
    container: Container<'_>,
    pod: &Surroundings<'_>,
    errors: &mut FieldErrors,
) {
    for reference in container
        .env()
        .iter()
        .filter_map(|variable| variable.value_from().file_key_ref().present())
    {
        let name = reference.volume_name();
        errors.check_required(reference.key(), names::env_var_name);
        errors.check_required(name, names::dns_label);
        errors.check_required(reference.path(), no_backsteps);
        match pod.volumes.get(name.get()) {
            None => errors.not_found(name, name),
            Some(volume) => errors.refuse_if(
                !volume.empty_dir().is_set(),
                name,
                "referenced volume must be of type emptyDir",
            ),
        }
    }
}

fn validate_ports<'a>(ports: List<'a, ContainerPort<'a>>, errors: &mut FieldErrors) {
    for port in ports {
        errors.check_filled(port.name(), names::port_name);
        if errors.require(port.container_port()) {
            errors.within(port.container_port(), PORTS);
        }
        errors.within(port.host_port(), 0..=*PORTS.end());
        errors.required_one_of(port.protocol(), PROTOCOLS);
    }
    repeats(ports.iter().map(ContainerPort::name), |name| name.get())
        .filter(|name| names::port_name(name).is_ok())
        .for_each(|name| errors.duplicate(name, name));
}

fn validate_host_ports<'a>(
    containers: impl Iterator<Item = Container<'a>>,
    errors: &mut FieldErrors,
) {
    let bound = containers
        .flat_map(Container::ports)
        .filter(|port| port.host_port().get() != 0);
    for port in repeats(bound, |port| {
        (
            port.host_port().get(),
            port.protocol().get(),
            port.host_ip().get(),
        )
    }) {
        errors.duplicate(
            port.host_port(),
            format!(
                "{}/{}/{}",
                port.protocol(),
                port.host_ip(),
                port.host_port().get()
            ),
        );
    }
}

fn validate_mounts(container: Container<'_>, pod: &Surroundings<'_>, errors: &mut FieldErrors) {
    let mounts = container.volume_mounts();
    // Clients know these faults by a path that leaves out the mount's position.
    let unindexed = |name: &str| mounts.field_path().child(name);
    for mount in mounts {
        errors.require(mount.name());
        if !pod.volumes.contains_key(mount.name().get()) {
            errors.not_found(mount.name(), mount.name());
        }
        errors.require(mount.mount_path());
        errors.refuse_if(
            mount.sub_path().is_set() && mount.sub_path_expr().is_set(),
            mount.sub_path_expr(),
            "subPathExpr and subPath are mutually exclusive",
        );
        for (name, path) in [
            ("subPath", mount.sub_path()),
            ("subPathExpr", mount.sub_path_expr()),
        ] {
            if path.is_set()
                && let Err(rule) = descending_path(&path)
            {
                errors.invalid(unindexed(name), path, rule);
            }
        }
        if let Some(mode) = mount.mount_propagation().opt() {
            errors.one_of_at(
                unindexed("mountPropagation"),
                mode,
                &["Bidirectional", "HostToContainer", "None"],
            );
            if mode == "Bidirectional" && !container.security_context().privileged().get() {
                errors.forbidden(
                    unindexed("mountPropagation"),
                    "Bidirectional mount propagation is available only to privileged containers",
                );
            }
        }
        if let Some(mode) = mount.recursive_read_only().opt() {
            errors.one_of_at(
                unindexed("recursiveReadOnly"),
                mode,
                &["Disabled", "Enabled", "IfPossible"],
            );
            let is_propagated = mount
                .mount_propagation()
                .opt()
                .is_some_and(|mode| mode != "None");
            if matches!(mode, "Enabled" | "IfPossible")
                && (is_propagated || !mount.read_only().get())
            {
                errors.forbidden(
                    unindexed("recursiveReadOnly"),
                    "may only be specified when readOnly is true and mountPropagation is None or \
                     not specified",
                );
            }
        }
    }
    for path in repeats(mounts.iter().map(VolumeMount::mount_path), |path| {
        path.get()
    }) {
        errors.invalid(path, path, "must be unique");
    }
}

fn validate_devices(container: Container<'_>, pod: &Surroundings<'_>, errors: &mut FieldErrors) {
    let (devices, mounts) = (container.volume_devices(), container.volume_mounts());
    if devices.is_empty() {
        return;
    }
    for device in devices {
        errors.require(device.name());
        match pod.volumes.get(device.name().get()) {
            None => errors.not_found(device.name(), device.name()),
            Some(volume) => {
                let is_claim =
                    volume.persistent_volume_claim().is_set() || volume.ephemeral().is_set();
                errors.refuse_if(
                    !is_claim,
                    device.name(),
                    "a block device must come from a persistentVolumeClaim or an ephemeral volume",
                );
            }
        }
        errors.check_required(device.device_path(), no_backsteps);
    }
    if pod.spec.host_users().opt() == Some(false) {
        errors.forbidden(devices, "may not be used when `hostUsers` is false");
    }
    validate_apart(
        devices.iter().map(VolumeDevice::name),
        mounts.iter().map(VolumeMount::name),
        errors,
    );
    validate_apart(
        devices.iter().map(VolumeDevice::device_path),
        mounts.iter().map(VolumeMount::mount_path),
        errors,
    );
}

/// The devices' names or paths must be unique, and none of the mounts'.
fn validate_apart<'a>(
    devices: impl Iterator<Item = Text<'a>> + Clone,
    mounts: impl Iterator<Item = Text<'a>> + Clone,
    errors: &mut FieldErrors,
) {
    repeats(devices.clone(), |text| text.get())
        .for_each(|text| errors.invalid(text, text, "must be unique"));
    let of_devices: BTreeSet<&str> = devices.clone().map(Text::get).collect();
    let shared: BTreeSet<&str> = mounts
        .clone()
        .map(Text::get)
        .filter(|text| of_devices.contains(text))
        .collect();
    for text in mounts
        .chain(devices)
        .filter(|text| shared.contains(text.get()))
    {
        errors.invalid(
            text,
            text,
            "may not be in both volumeMounts and volumeDevices",
        );
    }
}

fn validate_claims<'a>(
    claims: List<'a, ResourceClaim<'a>>,
    spec: PodSpec<'a>,
    errors: &mut FieldErrors,
) {
    if claims.is_empty() {
        return;
    }
    let offered: BTreeSet<&str> = spec
        .resource_claims()
        .iter()
        .map(|claim| claim.name().get())
        .collect();
    let mut used: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for claim in claims {
        let (name, request) = (claim.name().get(), claim.request().get());
        if name.is_empty() {
            errors.required(claim, "must have a name");
            continue;
        }
        // A claim without a request stands for all of its requests.
        let requests = used.entry(name).or_default();
        if requests.contains("")
            || (request.is_empty() && !requests.is_empty())
            || !requests.insert(request)
        {
            errors.duplicate(claim, name);
        }
        errors.check_filled(claim.request(), names::dns_label);
        if !offered.contains(name) {
            errors.not_found(claim, name);
        }
    }
}

fn validate_resize_policy<'a>(
    policies: List<'a, ContainerResizePolicy<'a>>,
    spec: PodSpec<'a>,
    errors: &mut FieldErrors,
) {
    repeats(policies, |policy| policy.resource_name().get())
        .for_each(|policy| errors.duplicate(policy, policy.resource_name()));
    for policy in policies {
        for (text, choices) in [
            (policy.resource_name(), ["cpu", "memory"]),
            (policy.restart_policy(), ["NotRequired", "RestartContainer"]),
        ] {
            if text.is_empty() {
                errors.required(policies, "each needs a resourceName and a restartPolicy");
            } else {
                errors.one_of_at(policies, &text, &choices);
            }
        }
        if spec.restart_policy() == "Never" && policy.restart_policy() != "NotRequired" {
            errors.invalid(
                policies,
                policy.restart_policy(),
                "must be 'NotRequired' when `restartPolicy` is 'Never'",
            );
        }
    }
}

fn forbid_hooks(container: Container<'_>, why: &str, errors: &mut FieldErrors) {
    errors.forbid(container.lifecycle(), why);
    for probe in [
        container.liveness_probe(),
        container.readiness_probe(),
        container.startup_probe(),
    ] {
        errors.forbid(probe, why);
    }
}

/// Checks the probes and the lifecycle hooks.
fn validate_hooks(
    container: Container<'_>,
    spec: PodSpec<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    for hook in [
        container.lifecycle().post_start(),
        container.lifecycle().pre_stop(),
    ]
    .into_iter()
    .filter_map(View::present)
    {
        validate_handler(hook, spec, errors);
        let sleep = hook.sleep();
        if sleep.is_set()
            && sleep.seconds().get() == 0
            && !settings
                .features
                .has(Gate::PodLifecycleSleepActionAllowZero)
        {
            errors.invalid(sleep, sleep.seconds(), "must be greater than 0");
        }
    }
    for (probe, is_readiness) in [
        (container.liveness_probe(), false),
        (container.readiness_probe(), true),
        (container.startup_probe(), false),
    ] {
        if !probe.is_set() {
            continue;
        }
        validate_handler(probe.cast(), spec, errors);
        errors.non_negative([
            probe.initial_delay_seconds(),
            probe.timeout_seconds(),
            probe.period_seconds(),
            probe.success_threshold(),
            probe.failure_threshold(),
        ]);
        let grace = probe.termination_grace_period_seconds();
        errors.optional_within(grace, 1..=i64::MAX);
        errors.refuse_if(
            is_readiness && grace.is_set(),
            grace,
            "must not be set for readinessProbes",
        );
        errors.refuse_if(
            !is_readiness && probe.success_threshold().get() != 1,
            probe.success_threshold(),
            "must be 1",
        );
    }
}

fn validate_handler(handler: LifecycleHandler<'_>, spec: PodSpec<'_>, errors: &mut FieldErrors) {
    let mut action = Union::default();
    if let Some(exec) = action.member(handler.exec(), errors) {
        errors.require(exec.command());
    }
    if let Some(get) = action.member(handler.http_get(), errors) {
        errors.port_number_or_name(get.port());
        errors.one_of(get.scheme(), &["HTTP", "HTTPS"]);
        get.http_headers().iter().for_each(|header| {
            errors.check_at(get.http_headers(), &header.name(), names::http_header_name)
        });
    }
    if let Some(socket) = action.member(handler.tcp_socket(), errors) {
        errors.port_number_or_name(socket.port());
    }
    if let Some(grpc) = action.member(handler.cast::<Probe<'_>>().grpc(), errors) {
        errors.within(grpc.port(), PORTS);
    }
    if let Some(sleep) = action.member(handler.sleep(), errors) {
        let grace = spec.termination_grace_period_seconds().get();
        if !(0..=grace).contains(&sleep.seconds().get()) {
            errors.invalid(
                sleep,
                sleep.seconds(),
                format_args!("must be between 0 and terminationGracePeriodSeconds ({grace})"),
            );
        }
    }
    action.require(handler, "a handler type", errors);
}

fn validate_ephemeral(
    container: EphemeralContainer<'_>,
    spec: PodSpec<'_>,
    errors: &mut FieldErrors,
) {
    const WHY: &str = "cannot be set for an ephemeral container";
    let target = container.target_container_name();
    if !target.is_empty()
        && !spec
            .containers()
            .iter()
            .chain(spec.init_containers())
            .any(|other| other.name() == target)
    {
        errors.not_found(target, target);
    }
    forbid_hooks(container.cast(), WHY, errors);
    errors.forbid(container.ports(), WHY);
    errors.forbid(container.restart_policy(), WHY);
    errors.forbid(container.restart_policy_rules(), WHY);
    errors.forbid(container.resize_policy(), WHY);
    if !container.resources().tree().is_zero() {
        errors.forbidden(container.resources(), WHY);
    }
    for mount in container.volume_mounts() {
        errors.forbid(mount.sub_path(), WHY);
        errors.forbid(mount.sub_path_expr(), WHY);
    }
}
