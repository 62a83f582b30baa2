//! Nodes.

use std::collections::BTreeSet;

use pintle_api::core_v1::{Node, NodeMut, NodeSpec};
use pintle_value::ip;

use crate::checks::{one_of_each_family, warn_of_cidr};
use crate::pod::TAINT_EFFECTS;
use crate::prelude::*;
use crate::resources::{is_plainly_whole, round_up, validate_amount};

const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

pub(super) fn row() -> Row {
    Kind::<Node>::cluster("nodes")
        .short_names(&["no"])
        .stored_under("minions")
        .defaults(default)
        // A kubelet registers its node with a status.
        .keeps(&["status"])
        .prepare(drop_dynamic_config)
        .validate(validate)
        .validate_update(validate_update)
        .warn(|node, warnings| {
            if node.spec().external_id().is_set() {
                warnings.push(
                    "spec.externalID: this field is deprecated, and is unused by Kubernetes"
                        .to_owned(),
                );
            }
            node.spec()
                .pod_cidrs()
                .iter()
                .for_each(|range| warn_of_cidr(range, warnings));
        })
        .subresource("status")
        .keeps(&["spec"])
        .prepare(drop_dynamic_config)
        .validate(validate)
        .validate_update(validate_update)
        .proxies("NodeProxyOptions")
        .refuses_namespace_selector()
        .selectable("spec.unschedulable", |node| {
            node.spec().unschedulable().get().to_string().into()
        })
        .column("Status", state)
        .column("Roles", roles)
        .age()
        .column("Version", |node| {
            node.status().node_info().kubelet_version().get().into()
        })
        .wide("Internal-IP", |node| address(node, "InternalIP"))
        .wide("External-IP", |node| address(node, "ExternalIP"))
        .wide("OS-Image", |node| {
            cells::or(node.status().node_info().os_image(), "<unknown>")
        })
        .wide("Kernel-Version", |node| {
            cells::or(node.status().node_info().kernel_version(), "<unknown>")
        })
        .wide("Container-Runtime", |node| {
            cells::or(
                node.status().node_info().container_runtime_version(),
                "<unknown>",
            )
        })
        .row()
}

fn default(mut node: NodeMut<'_>) {
    // Old controllers know only the single range, so it wins where the two disagree.
    let single = node.view().spec().pod_cidr();
    let first = node.view().spec().pod_cidrs().at(0);
    if single != first {
        let range = Value::from(if single.is_set() { single } else { first });
        if single.is_set() {
            node.spec().pod_cidrs().set(value!([(&range)]));
        }
        node.spec().pod_cidr().set(range);
    }
    let mut status = node.status();
    round_up(status.capacity());
    round_up(status.allocatable());
    if let Some(capacity) = status.view().capacity().present().map(Value::from) {
        status.allocatable().default_to(capacity);
    }
}

/// Kubelets no longer take their configuration from the API.
fn drop_dynamic_config(mut node: NodeMut<'_>, old: Option<Node<'_>>, _: &Circumstances<'_>) {
    if !old.is_some_and(|old| old.spec().config_source().is_set()) {
        node.spec().config_source().clear();
    }
    if !old.is_some_and(|old| old.status().config().is_set()) {
        node.status().config().clear();
    }
}

fn validate(node: Node<'_>, errors: &mut FieldErrors) {
    // Taints were once an annotation, and clients know their faults by a path under `metadata`.
    let taints = node
        .metadata()
        .cast::<NodeSpec<'_>>()
        .with_tree(node.spec().tree())
        .taints();
    for taint in taints {
        errors.check(taint.key(), names::qualified_name);
        errors.check(taint.value(), names::label_value);
        errors.required_one_of(taint.effect(), TAINT_EFFECTS);
    }
    repeats(taints, |taint| (taint.key().get(), taint.effect().get()))
        .for_each(|taint| errors.duplicate(taint, taint));
    let avoided = node
        .tree()
        .annotation(AVOID_PODS)
        .filter(|text| !text.is_empty());
    if avoided.is_some_and(|text| {
        !matches!(
            pintle_value::json::parse(text.as_bytes()),
            Ok(Value::Object(_) | Value::Null)
        )
    }) {
        errors.invalid(
            "metadata.annotations.AvoidPods",
            AVOID_PODS,
            "must be a JSON object",
        );
    }
    let ranges = node.spec().pod_cidrs();
    errors.check_each(ranges, ip::check_cidr);
    errors.refuse_if(
        !one_of_each_family(ranges.texts()),
        ranges,
        "may specify no more than one CIDR for each IP family",
    );
    for list in [node.status().capacity(), node.status().allocatable()] {
        for (name, amount) in list.iter().filter(|(_, amount)| !is_plainly_whole(*amount)) {
            validate_amount(&list.field_path().child(name), name, amount, errors);
        }
    }
    errors.optional_within(node.status().node_info().swap().capacity(), 1..=i64::MAX);
}

fn validate_update(node: Node<'_>, stored: Node<'_>, errors: &mut FieldErrors) {
    let (new, old) = (node.spec(), stored.spec());
    for address in repeats(node.status().addresses(), |address| {
        (address.r#type().get(), address.address().get())
    }) {
        errors.duplicate(address, address);
    }
    if old.pod_cidrs().is_set() {
        errors.frozen(new.pod_cidrs(), old.pod_cidrs());
    }
    if old.provider_id().is_set() {
        errors.frozen(new.provider_id(), old.provider_id());
    }
    errors.frozen(new.external_id(), old.external_id());
}

fn state(node: Node<'_>) -> Value {
    let ready = node
        .status()
        .conditions()
        .iter()
        .rfind(|condition| condition.r#type() == "Ready");
    let ready = ready.map_or("Unknown", |ready| {
        if ready.status() == "True" {
            "Ready"
        } else {
            "NotReady"
        }
    });
    format!(
        "{ready}{}",
        if node.spec().unschedulable().get() {
            ",SchedulingDisabled"
        } else {
            ""
        }
    )
    .into()
}

fn roles(node: Node<'_>) -> Value {
    let prefixed = node
        .metadata()
        .labels()
        .keys()
        .filter_map(|key| key.strip_prefix("node-role.kubernetes.io/"));
    let roles: BTreeSet<&str> = prefixed
        .chain(node.tree().label("kubernetes.io/role"))
        .filter(|role| !role.is_empty())
        .collect();
    cells::or_none(cells::join(roles, ","))
}

fn address(node: Node<'_>, kind: &str) -> Value {
    node.status()
        .addresses()
        .iter()
        .find(|address| address.r#type() == kind)
        .map_or("<none>", |address| address.address().get())
        .into()
}
