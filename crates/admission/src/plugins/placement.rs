//! The plugins that steer which nodes take which pods.

use std::collections::BTreeMap;

use pintle_api::core_v1::{Node, NodeMut, Pod, PodMut};
use pintle_net::check_fields;

use super::prelude::*;

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const SELECTOR_ANNOTATION: &str = "scheduler.alpha.kubernetes.io/node-selector";

/// Keeps pods off a new node until the node controller has seen it become ready.
pub(crate) struct TaintNewNodes;

impl Check for TaintNewNodes {
    fn mutate(&self, _: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        let taints = || Node::new(object).spec().taints().iter();
        if request.creates("nodes")
            && !taints().any(|taint| taint.key() == NOT_READY && taint.effect() == "NoSchedule")
        {
            NodeMut::new(object)
                .spec()
                .taints()
                .push(value!({"key": NOT_READY, "effect": "NoSchedule"}));
        }
        Ok(())
    }
}

/// Stops one pod from keeping others out of a whole zone.
pub(crate) struct HardAntiAffinity;

impl Check for HardAntiAffinity {
    fn validate(&self, _: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        let terms = Pod::new(object)
            .spec()
            .affinity()
            .pod_anti_affinity()
            .required_during_scheduling_ignored_during_execution();
        let is_wide = request.writes("pods")
            && terms
                .iter()
                .any(|term| term.topology_key() != "kubernetes.io/hostname");
        request.refuse_if(
            object,
            is_wide.then_some(
                "required anti-affinity may use only the topology key kubernetes.io/hostname",
            ),
        )
    }
}

/// Confines a namespace's pods to some nodes. It holds the configured selectors by namespace.
pub(crate) struct PodNodeSelector(Value);

impl PodNodeSelector {
    pub fn new(settings: &Value) -> Result<Self, String> {
        check_fields(settings, "", &["podNodeSelectorPluginConfig{}"])?;
        let selectors = &settings["podNodeSelectorPluginConfig"];
        selectors
            .fields()
            .values()
            .try_for_each(|selector| labels(selector.text()).map(drop))?;
        Ok(Self(selectors.clone()))
    }

    fn required<'a>(&'a self, namespace: &'a Value) -> Result<BTreeMap<&'a str, &'a str>, Status> {
        labels(
            namespace
                .annotation(SELECTOR_ANNOTATION)
                .unwrap_or(self.0["clusterDefaultNodeSelector"].text()),
        )
        .map_err(Status::internal)
    }
}

impl Check for PodNodeSelector {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        if request.creates("pods") {
            for (key, label) in self.required(&context.namespace(request.namespace)?)? {
                PodMut::new(object)
                    .spec()
                    .node_selector()
                    .at(key)
                    .default_to(label);
            }
        }
        self.validate(context, request, object)
    }

    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        if !request.creates("pods") {
            return Ok(());
        }
        let namespace = context.namespace(request.namespace)?;
        let required = self.required(&namespace)?;
        let allowed = labels(self.0[request.namespace].text()).map_err(Status::internal)?;
        let is_allowed = |key, label| {
            required.get(key).is_none_or(|wanted| *wanted == label)
                && (allowed.is_empty() || allowed.get(key) == Some(&label))
        };
        let barred = Pod::new(object)
            .spec()
            .node_selector()
            .iter()
            .find(|(key, label)| !is_allowed(*key, label.get()));
        request.refuse_if(
            object,
            barred.map(|(key, label)| {
                format!("the node selector {key}={label} is not allowed in this namespace")
            }),
        )
    }
}

fn labels(selector: &str) -> Result<BTreeMap<&str, &str>, String> {
    let pairs = selector
        .split(',')
        .filter(|_| !selector.is_empty())
        .map(|pair| pair.split_once('='));
    let labels = pairs
        .map(|pair| pair.map(|(key, label)| (key.trim(), label.trim())))
        .collect::<Option<_>>();
    labels.ok_or_else(|| format!("the node selector {selector:?} is not a list of key=value"))
}
