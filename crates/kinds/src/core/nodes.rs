//! Nodes.

use std::collections::BTreeSet;

use pintle_api::Type;
use pintle_api::core_v1::*;
use pintle_schema::Schema;
use pintle_schema::json::decode_leniently;
use pintle_value::ip;

use crate::checks::{one_of_each_family, under_annotation, warn_of_cidr};
use crate::pod::TAINT_EFFECTS;
use crate::prelude::*;
use crate::resources::{is_plainly_whole, round_up, validate_amount};

const TAINTS_ANNOTATION: &str = "scheduler.alpha.kubernetes.io/taints";
const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

pub(super) fn row() -> Row {
    Kind::<Node>::cluster("nodes")
        .validate_with(crate::strict_addresses::node)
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
        .shown("..36")
        .wide("Kernel-Version", |node| {
            let info = node.status().node_info();
            let kernel = info
                .kernel_version()
                .opt()
                .filter(|text| !text.is_empty())
                .unwrap_or("<unknown>");
            match info.architecture().get() {
                "" => kernel.into(),
                architecture => format!("{kernel} ({architecture})").into(),
            }
        })
        .shown("36..")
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
    validate_taints(taints, errors);
    validate_annotations(node, errors);
    let declared = node.status().declared_features();
    errors.check_each(declared, feature_name);
    for (earlier, later) in declared.iter().zip(declared.iter().skip(1)) {
        match earlier.get().cmp(later.get()) {
            std::cmp::Ordering::Equal => errors.duplicate(later, later),
            order => errors.refuse_if(order.is_gt(), later, "list must be sorted alphabetically"),
        }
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

fn validate_taints<'a>(taints: List<'a, Taint<'a>>, errors: &mut FieldErrors) {
    for taint in taints {
        errors.check(taint.key(), names::qualified_name);
        errors.check(taint.value(), names::label_value);
        errors.required_one_of(taint.effect(), TAINT_EFFECTS);
    }
    repeats(taints, |taint| (taint.key().get(), taint.effect().get()))
        .for_each(|taint| errors.duplicate(taint, taint));
}

/// The annotations that were once what fields are now.
fn validate_annotations(node: Node<'_>, errors: &mut FieldErrors) {
    static TAINTS: Schema = Schema::list_of(<Taint<'static> as Type>::SCHEMA);
    let annotations = node.metadata().annotations();
    let filled = |key| node.tree().annotation(key).filter(|text| !text.is_empty());
    match filled(TAINTS_ANNOTATION).map(|text| decode_leniently(&TAINTS, text)) {
        Some(Ok(taints)) => under_annotation(annotations, TAINTS_ANNOTATION, errors, |faults| {
            validate_taints(List::new(&taints), faults)
        }),
        Some(Err(problem)) => errors.invalid(annotations, TAINTS_ANNOTATION, problem),
        None => {}
    }
    match filled(AVOID_PODS)
        .map(|text| decode_leniently(<AvoidPods<'static> as Type>::SCHEMA, text))
    {
        Some(Ok(avoided)) => {
            for (position, entry) in AvoidPods::new(&avoided)
                .prefer_avoid_pods()
                .iter()
                .enumerate()
            {
                let at = annotations
                    .field_path()
                    .child(AVOID_PODS)
                    .index(position)
                    .child("PodSignature");
                match entry.pod_signature().pod_controller().present() {
                    None => errors.required(at, ""),
                    Some(owner) if owner.controller().get() => {}
                    Some(_) => errors.invalid(
                        at.child("PodController").child("Controller"),
                        false,
                        "must point to a controller",
                    ),
                }
            }
        }
        Some(Err(problem)) => errors.invalid(
            annotations.field_path().child("AvoidPods"),
            AVOID_PODS,
            problem,
        ),
        None => {}
    }
}

fn feature_name(name: &str) -> names::Verdict {
    let is_word = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphabetic())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    let is_valid = name.len() <= 253
        && name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.split('/').all(is_word);
    is_valid
        .then_some(())
        .ok_or("must be like MyFeature or MyFeature/mySubFeature, in at most 253 characters")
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
