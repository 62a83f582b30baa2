//! What a pod takes from its node, and what it may ask of it.

use pintle_api::core_v1::{Binding, Node, Pod, PodSpec};
use pintle_kinds::pod::total_requests;
use pintle_release::Gate;

use super::prelude::*;

const TOPOLOGY_LABELS: [&str; 2] = [
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
];

fn node(context: &Context, name: &str) -> Result<Option<Value>, Status> {
    context.registry.table("", "nodes")?.get("", name)
}

/// Gives a pod the zone and region of its node, when it is created there or through its binding.
pub(crate) struct TopologyLabels;

impl Check for TopologyLabels {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        let target = Binding::new(object).target();
        let name = match request.target() {
            (Create, "", "pods", "") => Pod::new(object).spec().node_name().get(),
            (Create, "", "pods", "binding") if target.kind() == "Node" => target.name().get(),
            _ => "",
        };
        if name.is_empty() || !context.features.has(Gate::PodTopologyLabelsAdmission) {
            return Ok(());
        }
        let table = context.registry.table("", "nodes")?;
        // The store keeps an object's labels beside it, so the node need not be decoded.
        let Some(node) = table.stored("", name) else {
            return Ok(());
        };
        for key in TOPOLOGY_LABELS {
            if let Some(value) = table.collection().selectable(&node).label(key) {
                object.metadata_mut().at("labels").set(key, value);
            }
        }
        Ok(())
    }
}

/// The node of a pod whose spec this request changes, or the refusal if there is no such node.
fn node_of_changed(
    context: &Context,
    request: &Attributes<'_>,
    pod: &Value,
) -> Result<Option<Value>, Status> {
    let name = Pod::new(pod).spec().node_name();
    if name.is_empty() || pod.generation() == request.old_or_null().generation() {
        return Ok(None);
    }
    node(context, &name)?
        .map(Some)
        .ok_or_else(|| request.forbidden(pod, format_args!("node {name:?} not found")))
}

/// Refuses a change that the pod's kubelet has not said that it can carry out.
pub(crate) struct DeclaredFeatures;

fn features_needed(new: PodSpec<'_>, old: PodSpec<'_>) -> Vec<Gate> {
    let mut init_containers = old.init_containers().iter().zip(new.init_containers());
    let resizes_init = init_containers
        .any(|(old, new)| old.restart_policy() != "Always" && old.resources() != new.resources());
    let resizes_pod = !pintle_resource::checks::same(new.resources(), old.resources());
    let needs = [
        (Gate::InPlacePodLevelResourcesVerticalScaling, resizes_pod),
        (Gate::InPlacePodVerticalScalingInitContainers, resizes_init),
    ];
    needs
        .into_iter()
        .filter(|(_, is_needed)| *is_needed)
        .map(|(gate, _)| gate)
        .collect()
}

impl Check for DeclaredFeatures {
    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        if !matches!(request.target(), (Update, "", "pods", "" | "resize"))
            || !context.features.has(Gate::NodeDeclaredFeatures)
        {
            return Ok(());
        }
        let mut needed = features_needed(
            Pod::new(object).spec(),
            Pod::new(request.old_or_null()).spec(),
        );
        if needed.is_empty() {
            return Ok(());
        }
        let Some(node) = node_of_changed(context, request, object)? else {
            return Ok(());
        };
        needed.retain(|gate| {
            !Node::new(&node)
                .status()
                .declared_features()
                .contains(gate.name())
        });
        let names: Vec<&str> = needed.into_iter().map(Gate::name).collect();
        let why = || {
            format!(
                "pod update requires features {} which are not available on node {:?}",
                names.join(", "),
                node.name()
            )
        };
        request.refuse_if(object, (!names.is_empty()).then(why))
    }
}

/// Refuses a resize that the pod's node could never carry out.
pub(crate) struct FeasibleResize;

impl Check for FeasibleResize {
    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        if request.target() != (Update, "", "pods", "resize")
            || !context.features.has(Gate::ResizeFitsNode)
        {
            return Ok(());
        }
        let Some(node) = node_of_changed(context, request, object)? else {
            return Ok(());
        };
        let refusal = |cause: &str, why: String| {
            Err(request.forbidden(object, why).with_cause(cause, "", ""))
        };
        if let Some(system) = node
            .label("kubernetes.io/os")
            .filter(|system| *system != "linux")
        {
            return refusal(
                "UnsupportedPlatform",
                format!(
                    "pod resize is only supported on linux nodes, node {:?} is {system:?}",
                    node.name()
                ),
            );
        }
        let requests = total_requests(Pod::new(object).spec());
        let excess = [("cpu", 1000.0), ("memory", 1.0)]
            .into_iter()
            .filter_map(|(name, unit)| {
                let (wanted, room) = (
                    *requests.get(name)?,
                    Node::new(&node).status().allocatable().at(name).get(),
                );
                let [shown, most] = [wanted, room].map(|amount| (amount.as_f64() * unit).round());
                (wanted > room).then(|| format!("{name}, requested: {shown}, allocatable: {most}"))
            });
        match excess.collect::<Vec<_>>().join("; ") {
            excess if excess.is_empty() => Ok(()),
            excess => refusal(
                "NodeCapacity",
                format!("node didn't have enough allocatable resources: {excess}"),
            ),
        }
    }
}
