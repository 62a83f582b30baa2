//! What an object counts for, and which quotas count it.

use std::collections::BTreeMap;

use pintle_api::View;
use pintle_api::core_v1::{
    PersistentVolumeClaim, Pod, PodAffinity, PodSpec, ResourceQuota, ResourceRequirementsMut,
    ScopedResourceSelectorRequirement, Service,
};

use pintle_kinds::pod::{
    has_pod_level_resources, is_finished, qos_class, total_limits, total_requests,
};
use pintle_kinds::resources::{is_extended, is_huge_pages};
use pintle_value::quantity::{Format, Quantity};
use pintle_value::{GroupResource, Str, Value, format_str, value};

pub(super) type Usage = BTreeMap<Str, Quantity>;

const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// The core resources that are also counted under their bare names.
const COUNTED_BY_NAME: [&str; 7] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
];
const STORAGE_CLASS_INFIX: &str = ".storageclass.storage.k8s.io/";
/// Before a device class's name, it makes a resource that a container can request.
pub(super) const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
pub(super) const DEVICE_CLASS_SUFFIX: &str = ".deviceclass.resource.k8s.io/devices";

pub(super) fn count(number: i64) -> Quantity {
    Quantity::new(number, Format::DecimalSi)
}

/// Whether objects of a resource can count towards a quota's limit of this name.
pub(super) fn is_measured(resource: GroupResource<'_>, limit: &str) -> bool {
    let requested = limit.strip_prefix("requests.");
    limit
        .strip_prefix("count/")
        .is_some_and(|counted| counted == resource.to_string())
        || (resource.group.is_empty()
            && limit == resource.resource
            && COUNTED_BY_NAME.contains(&limit))
        || match (resource.group, resource.resource) {
            ("", "pods") => {
                COMPUTE.contains(&requested.or(limit.strip_prefix("limits.")).unwrap_or(limit))
                    || is_huge_pages(requested.unwrap_or(limit))
                    || requested.is_some_and(|name| {
                        is_extended(name) || name.starts_with(DEVICE_CLASS_PREFIX)
                    })
            }
            ("", "services") => matches!(limit, "services.nodeports" | "services.loadbalancers"),
            ("", "persistentvolumeclaims") => {
                matches!(
                    limit
                        .split_once(STORAGE_CLASS_INFIX)
                        .map_or(limit, |(_, rest)| rest),
                    "requests.storage" | "persistentvolumeclaims"
                )
            }
            ("resource.k8s.io", "resourceclaims") => limit.ends_with(DEVICE_CLASS_SUFFIX),
            _ => false,
        }
}

pub(super) fn usage_of(resource: GroupResource<'_>, object: &Value) -> Usage {
    let mut usage = Usage::from([(format_str!("count/{resource}"), count(1))]);
    if resource.group.is_empty() && COUNTED_BY_NAME.contains(&resource.resource) {
        usage.insert(resource.resource.into(), count(1));
    }
    match (resource.group, resource.resource) {
        ("", "pods") => add_pod(Pod::new(object), &mut usage),
        ("", "services") => add_service(Service::new(object), &mut usage),
        ("", "persistentvolumeclaims") => add_claim(PersistentVolumeClaim::new(object), &mut usage),

        _ => {}
    }
    usage
}

fn add_pod(pod: Pod<'_>, usage: &mut Usage) {
    if is_finished(pod) {
        usage.remove("pods");
        return;
    }
    let held = as_held(pod);
    let pod = Pod::new(&held);
    for (name, amount) in total_requests(pod.spec()) {
        usage.insert(format_str!("requests.{name}"), amount);
        usage.extend((!is_extended(name)).then(|| (name.into(), amount)));
    }
    let limits = total_limits(pod.spec())
        .into_iter()
        .filter(|(name, _)| COMPUTE.contains(name));
    usage.extend(limits.map(|(name, amount)| (format_str!("limits.{name}"), amount)));
}

/// The pod with what each container still holds on its node, if a resize has asked for less.
fn as_held(pod: Pod<'_>) -> Value {
    let status = pod.status();
    let is_infeasible = status.conditions().iter().any(|condition| {
        condition.r#type() == "PodResizePending" && condition.reason() == "Infeasible"
    });
    let mut held = Value::from(pod);
    for (list, statuses) in [
        ("containers", status.container_statuses()),
        ("initContainers", status.init_container_statuses()),
    ] {
        for status in statuses.iter().filter(|status| status.resources().is_set()) {
            let mut containers = held.at("spec").at(list).items_mut().iter_mut();
            let Some(container) =
                containers.find(|container| container["name"] == status.name().get())
            else {
                continue;
            };
            let mut resources = ResourceRequirementsMut::new(container.at("resources"));
            if is_infeasible {
                resources.requests().clear();
                resources.limits().clear();
            }
            for (name, amount) in status
                .resources()
                .requests()
                .iter()
                .chain(status.allocated_resources().iter())
            {
                let most = resources.view().requests().at(name).get().max(amount.get());
                resources.requests().at(name).set(most.to_string());
            }
            for (name, amount) in status.resources().limits().iter() {
                let most = resources.view().limits().at(name).get().max(amount.get());
                resources.limits().at(name).set(most.to_string());
            }
        }
    }
    held
}

fn add_service(service: Service<'_>, usage: &mut Usage) {
    let (spec, is_balancer) = (service.spec(), service.spec().r#type() == "LoadBalancer");
    let gets_all = spec.r#type() == "NodePort"
        || (is_balancer && spec.allocate_load_balancer_node_ports().opt() != Some(false));
    let node_ports = spec
        .ports()
        .iter()
        .filter(|port| gets_all || (is_balancer && port.node_port().get() != 0));
    usage.insert(
        "services.nodeports".into(),
        count(node_ports.count() as i64),
    );
    usage.insert("services.loadbalancers".into(), count(is_balancer.into()));
}

fn add_claim(claim: PersistentVolumeClaim<'_>, usage: &mut Usage) {
    // A claim that shrank back after a failed expansion may still hold the larger volume.
    let size = claim
        .spec()
        .resources()
        .requests()
        .at("storage")
        .get()
        .max(claim.status().allocated_resources().at("storage").get());
    let size = size.round_up(0);
    usage.insert("requests.storage".into(), size);
    if let Some(class) =
        pintle_kinds::storage_class_of(claim.tree()).filter(|class| !class.is_empty())
    {
        usage.insert(
            format_str!("{class}{STORAGE_CLASS_INFIX}persistentvolumeclaims"),
            count(1),
        );
        usage.insert(
            format_str!("{class}{STORAGE_CLASS_INFIX}requests.storage"),
            size,
        );
    }
}

/// The containers that leave out a CPU or memory amount that a quota limits under this name.
pub(super) fn containers_without<'a>(spec: PodSpec<'a>, limit: &str) -> Vec<&'a str> {
    let (field, name) = limit.split_once('.').unwrap_or(("requests", limit));
    if !matches!(name, "cpu" | "memory") || has_pod_level_resources(spec) {
        return Vec::new();
    }
    let containers = spec.containers().iter().chain(spec.init_containers());
    containers
        .filter(|each| each.resources().tree()[field].get(name).is_none())
        .map(|each| each.name().get())
        .collect()
}

/// A quota's plain scopes and its scope selector, in the selector's form.
pub(super) fn scopes(quota: ResourceQuota<'_>) -> Vec<Value> {
    let plain = quota
        .spec()
        .scopes()
        .texts()
        .map(|name| value!({"scopeName": name, "operator": "Exists"}));
    plain
        .chain(
            quota
                .spec()
                .scope_selector()
                .match_expressions()
                .iter()
                .map(Value::from),
        )
        .collect()
}

/// Whether an object is within all of a quota's scopes.
pub(super) fn covers(
    quota: ResourceQuota<'_>,
    resource: GroupResource<'_>,
    object: &Value,
) -> bool {
    scopes(quota)
        .iter()
        .all(|scope| is_in_scope(resource, object, View::new(scope)))
}

pub(super) fn is_in_scope(
    resource: GroupResource<'_>,
    object: &Value,
    scope: ScopedResourceSelectorRequirement<'_>,
) -> bool {
    let selects = |class: &str| match scope.operator().get() {
        "In" => !class.is_empty() && scope.values().contains(class),
        "NotIn" => class.is_empty() || !scope.values().contains(class),
        operator => class.is_empty() == (operator == "DoesNotExist"),
    };
    let spec = Pod::new(object).spec();
    match (resource.group, resource.resource, scope.scope_name().get()) {
        ("", "pods", "Terminating") => spec.active_deadline_seconds().is_set(),
        ("", "pods", "NotTerminating") => !spec.active_deadline_seconds().is_set(),
        ("", "pods", "BestEffort") => qos_class(spec) == "BestEffort",
        ("", "pods", "NotBestEffort") => qos_class(spec) != "BestEffort",
        ("", "pods", "PriorityClass") => selects(&spec.priority_class_name()),
        ("", "pods", "CrossNamespacePodAffinity") => [
            spec.affinity().pod_affinity(),
            spec.affinity().pod_anti_affinity().cast(),
        ]
        .into_iter()
        .any(crosses_namespaces),
        ("", "persistentvolumeclaims", "VolumeAttributesClass") => {
            let spec = PersistentVolumeClaim::new(object).spec();
            let status = PersistentVolumeClaim::new(object).status();
            let target = status
                .modify_volume_status()
                .target_volume_attributes_class_name();
            let named = [
                spec.volume_attributes_class_name(),
                status.current_volume_attributes_class_name(),
                target,
            ]
            .map(|name| name.get());
            if named == [""; 3] {
                selects("")
            } else {
                named
                    .into_iter()
                    .any(|class| !class.is_empty() && selects(class))
            }
        }
        _ => false,
    }
}

fn crosses_namespaces(affinity: PodAffinity<'_>) -> bool {
    let preferred = affinity
        .preferred_during_scheduling_ignored_during_execution()
        .iter()
        .map(|weighted| weighted.pod_affinity_term());
    let mut terms = affinity
        .required_during_scheduling_ignored_during_execution()
        .iter()
        .chain(preferred);
    terms.any(|term| !term.namespaces().is_empty() || term.namespace_selector().is_set())
}
