//! What is accepted in a pod or a template, but is deprecated or probably a mistake.

use std::collections::BTreeMap;

use pintle_api::core_v1::*;

use super::annotations::{APP_ARMOR_PREFIX, SECCOMP_POD, SECCOMP_PREFIX, profile_of};
use super::inspect::containers;
use super::scheduling::pod_affinity_terms;
use super::volumes::{may_have_disk, projected_paths};
use crate::checks::warn_of_ip;
use crate::prelude::*;
use crate::resources::warn_of_fractional_bytes;
use crate::selectors::{warn_of_node_label, warn_of_node_terms};
use crate::volumes::claims::warn_of_claim_spec;
use crate::volumes::disks::warn_of_disk;

/// Each port is compared with this many earlier ones of its number, which bounds the work.
const PORTS_COMPARED: usize = 16;

/// Warns if a name that ends up in host names is not a DNS label.
pub(crate) fn warn_of_name(metadata: ObjectMeta<'_>, warnings: &mut Vec<String>) {
    if let Err(rule) = names::dns_label(&metadata.name()) {
        warnings.push(format!(
            "metadata.name: this is used in pods' host names, so a DNS label is recommended: {rule}"
        ));
    }
}

/// Warns of each AppArmor annotation that says what no field does.
fn warn_of_app_armor(
    template: PodTemplateSpec<'_>,
    features: Features,
    warnings: &mut Vec<String>,
) {
    if !features.has(Gate::AppArmorFields) {
        return;
    }
    let of_pod = template
        .spec()
        .security_context()
        .app_armor_profile()
        .tree();
    for (key, annotation) in template.metadata().annotations().iter() {
        let Some(container) = key.strip_prefix(APP_ARMOR_PREFIX).and_then(|name| {
            containers(template.spec()).find(|container| container.name() == name)
        }) else {
            continue;
        };
        if !container.security_context().app_armor_profile().is_set()
            && profile_of(&annotation).as_ref() != Some(of_pod)
        {
            warnings.push(format!(
                "{}: deprecated since v1.30; use the \"appArmorProfile\" field instead",
                annotation.field_path()
            ));
        }
    }
}

/// Unlike a template's, a Windows pod's AppArmor annotations are passed over.
pub(super) fn warn_of_pod_app_armor(pod: Pod<'_>, features: Features, warnings: &mut Vec<String>) {
    if pod.spec().os().name() != "windows" {
        warn_of_app_armor(pod.cast(), features, warnings);
    }
}

pub(super) fn warn_of_pod(pod: Pod<'_>, features: Features, warnings: &mut Vec<String>) {
    warn_of_pod_app_armor(pod, features, warnings);
    warn_of_pod_or_template(pod.cast(), warnings);
}

pub(crate) fn warn_of_template(
    template: PodTemplateSpec<'_>,
    features: Features,
    warnings: &mut Vec<String>,
) {
    warn_of_app_armor(template, features, warnings);
    warn_of_pod_or_template(template, warnings);
}

fn warn_of_pod_or_template(pod: PodTemplateSpec<'_>, warnings: &mut Vec<String>) {
    let spec = pod.spec();
    warn_of_annotations(pod, warnings);
    warn_of_scheduling(spec, warnings);
    spec.volumes()
        .iter()
        .for_each(|volume| warn_of_volume(volume, warnings));
    containers(spec).for_each(|container| warn_of_container(container, warnings));
    warn_of_ports(spec, warnings);
    let addresses = spec.host_aliases().iter().map(HostAlias::ip);
    warnings.extend(
        repeats(addresses.clone(), |ip| ip.get())
            .map(|ip| format!("{}: duplicate ip {ip:?}", ip.field_path())),
    );
    addresses
        .chain(spec.dns_config().nameservers())
        .for_each(|ip| warn_of_ip(ip, warnings));
    let secrets = spec
        .image_pull_secrets()
        .iter()
        .map(LocalObjectReference::name);
    warnings.extend(
        secrets
            .clone()
            .filter(|name| name.is_empty())
            .map(|name| format!("{}: invalid empty name", name.field_path())),
    );
    warnings.extend(
        repeats(secrets, |name| name.get())
            .map(|name| format!("{}: duplicate name {name:?}", name.field_path())),
    );
    let grace = spec.termination_grace_period_seconds();
    if grace.get() < 0 {
        warnings.push(format!(
            "{}: must be >= 0; a negative value is treated as 1",
            grace.field_path()
        ));
    }
}

fn warn_of_annotations(pod: PodTemplateSpec<'_>, warnings: &mut Vec<String>) {
    let lacks_seccomp = |name: &str| {
        containers(pod.spec()).any(|container| {
            container.name() == name && !container.security_context().seccomp_profile().is_set()
        })
    };
    for (key, annotation) in pod.metadata().annotations().iter() {
        let (since, field) = match key {
            "scheduler.alpha.kubernetes.io/critical-pod" => ("v1.16", "priorityClassName"),
            "security.alpha.kubernetes.io/sysctls"
            | "security.alpha.kubernetes.io/unsafe-sysctls" => ("v1.11", "sysctls"),
            SECCOMP_POD if !pod.spec().security_context().seccomp_profile().is_set() => {
                ("v1.27", "seccompProfile")
            }
            _ if key.strip_prefix(SECCOMP_PREFIX).is_some_and(lacks_seccomp) => {
                ("v1.27", "seccompProfile")
            }
            _ => continue,
        };
        warnings.push(format!(
            "{}: non-functional in {since}+; use the {field:?} field instead",
            annotation.field_path()
        ));
    }
}

fn warn_of_scheduling(spec: PodSpec<'_>, warnings: &mut Vec<String>) {
    spec.node_selector()
        .iter()
        .for_each(|(key, entry)| warn_of_node_label(entry, key, warnings));
    let constraints = spec.topology_spread_constraints().iter();
    constraints.clone().for_each(|constraint| {
        warn_of_node_label(
            constraint.topology_key(),
            &constraint.topology_key(),
            warnings,
        )
    });
    let affinity = spec.affinity().present();
    if let Some(nodes) = affinity.map(Affinity::node_affinity) {
        warn_of_node_terms(
            nodes
                .required_during_scheduling_ignored_during_execution()
                .node_selector_terms(),
            warnings,
        );
        warn_of_node_terms(
            nodes
                .preferred_during_scheduling_ignored_during_execution()
                .iter()
                .map(PreferredSchedulingTerm::preference),
            warnings,
        );
    }
    let of_terms = affinity
        .into_iter()
        .flat_map(pod_affinity_terms)
        .map(PodAffinityTerm::label_selector);
    let missing = constraints
        .map(TopologySpreadConstraint::label_selector)
        .chain(of_terms)
        .filter(|selector| !selector.is_set());
    warnings.extend(missing.map(|selector| {
        format!(
            "{}: a null labelSelector results in matching no pod",
            selector.field_path()
        )
    }));
}

fn warn_of_volume(volume: Volume<'_>, warnings: &mut Vec<String>) {
    if may_have_disk(volume) {
        warn_of_disk(volume.volume_source(), warnings);
    }
    if let Some(template) = volume.ephemeral().volume_claim_template().present() {
        warn_of_claim_spec(template.spec(), warnings);
    }
    let sources = volume.projected().sources();
    if sources.iter().any(|source| source.tree().is_zero()) {
        warnings.push(format!(
            "volume {:?} (Projected) has a source that is empty",
            volume.name()
        ));
    }
    let tokens = sources
        .iter()
        .filter_map(|source| source.service_account_token().path().opt());
    let mut paths: Vec<&str> = sources
        .iter()
        .chain([volume.cast()])
        .flat_map(projected_paths)
        .chain(tokens)
        .collect();
    // In this order a directory comes just before what is in it.
    paths.sort_unstable_by(|a, b| a.split('/').cmp(b.split('/')));
    let mut outer = None;
    for inner in paths {
        let holds_it = |outer: &&str| {
            inner
                .strip_prefix(outer.trim_end_matches('/'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        match outer.filter(holds_it) {
            Some(outer) => warnings.push(format!(
                "volume {:?}: overlapping paths: {outer:?} with {inner:?}",
                volume.name()
            )),
            None => outer = Some(inner),
        }
    }
}

fn warn_of_container(container: Container<'_>, warnings: &mut Vec<String>) {
    for list in [
        container.resources().limits(),
        container.resources().requests(),
    ] {
        ["memory", "ephemeral-storage"]
            .into_iter()
            .for_each(|name| warn_of_fractional_bytes(list.at(name), warnings));
    }
    for variable in repeats(container.env(), |variable| variable.name().get()) {
        // Extending the earlier value is a fair reason to define a variable again.
        let earlier = format!("$({})", variable.name());
        if !variable.value().contains(&earlier) || *variable.value() == earlier {
            warnings.push(format!(
                "{}: hides previous definition of {:?}, which may be dropped when using apply",
                variable.field_path(),
                variable.name()
            ));
        }
    }
}

fn warn_of_ports<'a>(spec: PodSpec<'a>, warnings: &mut Vec<String>) {
    let ports = containers(spec).flat_map(Container::ports);
    for port in ports
        .clone()
        .filter(|port| port.host_ip().is_set() && !port.host_port().is_set())
    {
        warnings.push(format!(
            "{}: hostIP set without hostPort",
            port.field_path()
        ));
    }
    for port in repeats(ports.clone().filter(|port| port.name().is_set()), |port| {
        port.name().get()
    }) {
        warnings.push(format!(
            "{}: duplicate port name {:?}; services and probes that use the name get the first \
             port",
            port.field_path(),
            port.name()
        ));
    }
    let key = |port: &ContainerPort<'a>| (port.container_port().get(), port.protocol().get());
    if repeats(ports.clone(), key).next().is_none() {
        return;
    }
    let mut earlier: BTreeMap<_, Vec<ContainerPort<'_>>> = BTreeMap::new();
    for port in ports {
        let others = earlier.entry(key(&port)).or_default();
        for other in others.iter().take(PORTS_COMPARED) {
            let problem = match port.host_port() == other.host_port() {
                true if port.host_ip() == other.host_ip() => "duplicate",
                _ if !port.host_port().is_set() || !other.host_port().is_set() => "overlapping",
                true if port.host_ip().is_set() != other.host_ip().is_set() => {
                    "dangerously ambiguous"
                }
                _ => continue,
            };
            warnings.push(format!(
                "{}: {problem} port definition with {}",
                port.field_path(),
                other.field_path()
            ));
        }
        others.push(port);
    }
}
