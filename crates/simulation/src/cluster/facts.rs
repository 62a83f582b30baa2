//! What is kept in memory of each pod and of each simulated node.

use std::collections::BTreeMap;
use std::ops::Deref;

use pintle_api::View;
use pintle_api::core_v1::PodSpec;
use pintle_kinds::pod::total_requests;
use pintle_proxy::SIMULATED_LABEL;
use pintle_value::quantity::Quantity;
use pintle_value::time::Time;
use pintle_value::{Str, Value, value};
use tokio::time::Instant;

use super::reading::{condition, controller_of, holds, int, time};

/// Thousandths of each resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Amounts(pub BTreeMap<Str, i128>);

impl Amounts {
    pub fn of(&self, name: &str) -> i128 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn add(&mut self, other: &Amounts, sign: i128) {
        for (name, amount) in &other.0 {
            *self.0.entry(name.clone()).or_default() += sign * amount;
        }
    }
}

/// What a pod with this spec takes of a node, its place among the node's pods included.
fn requests_of(spec: &Value) -> Amounts {
    let requests = total_requests(PodSpec::new(spec)).into_iter();
    let requests = requests.map(|(name, amount)| (name.into(), amount.milli_value().into()));
    Amounts(requests.chain([("pods".into(), 1000)]).collect())
}

/// It reads as a pod that has only its type and its metadata.
#[derive(Clone)]
pub(crate) struct PodFacts {
    head: Value,
    is_terminating: bool,
    /// The uid of its controller, if it has one.
    pub owner: Str,
    /// Where it is, or is being bound at this moment.
    pub node: Str,
    /// Where room is being made for it.
    pub nominated: Str,
    /// The one node that its affinity names, as a DaemonSet's pod does.
    pub destination: Str,
    pub phase: Str,
    pub ready_since: Option<Time>,
    pub restarts: i64,
    pub address: Str,
    /// Its host name, with the Service under which that is published.
    pub host_name: (Str, Str),
    pub priority: i64,
    pub requests: Amounts,
    pub ports: Vec<Value>,
    /// The terms of its required anti-affinity.
    pub repels: Value,
    state: Str,
    /// When its phase, or its containers' state, last changed. A status has only whole seconds.
    pub since: Instant,
}

impl Deref for PodFacts {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.head
    }
}

impl PodFacts {
    pub fn new(pod: &Value, before: Option<&PodFacts>) -> PodFacts {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        let (spec, status) = (&pod["spec"], &pod["status"]);
        let mut head = value!({"apiVersion": "v1", "kind": "Pod", "metadata": pod.metadata()});
        head.metadata_mut().remove("managedFields");
        let statuses = status["containerStatuses"].items();
        let sidecars = spec["initContainers"]
            .items()
            .iter()
            .filter(|it| it["restartPolicy"] == "Always");
        let containers = spec["containers"].items().iter().chain(sidecars);
        let named = &spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
        let named = named.items().iter().map(|term| &term["matchFields"][0]);
        let named = Vec::from_iter(named.map(|it| {
            if it["operator"] == "In" {
                it["values"][0].text()
            } else {
                ""
            }
        }));
        let mut facts = PodFacts {
            head,
            is_terminating: pod.is_terminating(),
            owner: controller_of(pod)["uid"].text().into(),
            node: spec["nodeName"].text().into(),
            nominated: status["nominatedNodeName"].text().into(),
            destination: named
                .first()
                .filter(|first| named.iter().all(|name| name == *first))
                .copied()
                .unwrap_or("")
                .into(),
            phase: status["phase"].text().into(),
            ready_since: holds(pod, "Ready")
                .then(|| time(&condition(pod, "Ready")["lastTransitionTime"]).unwrap_or_default()),
            restarts: statuses.iter().map(|it| int(&it["restartCount"])).sum(),
            address: status["podIP"].text().into(),
            host_name: (
                spec["hostname"].text().into(),
                spec["subdomain"].text().into(),
            ),
            priority: int(&spec["priority"]),
            requests: requests_of(spec),
            ports: containers
                .flat_map(|it| it["ports"].items())
                .cloned()
                .collect(),
            repels: spec["affinity"]["podAntiAffinity"][REQUIRED].clone(),
            state: status["containerStatuses"][0]["state"]
                .fields()
                .keys()
                .next()
                .unwrap_or("")
                .into(),
            since: Instant::now(),
        };
        if let Some(before) = before.filter(|before| before.uid() == pod.uid()) {
            if facts.node.is_empty() {
                facts.node = before.node.clone();
            }
            if (&facts.phase, &facts.state, facts.restarts)
                == (&before.phase, &before.state, before.restarts)
            {
                facts.since = before.since;
            }
        }
        facts
    }

    pub fn is_terminating(&self) -> bool {
        self.is_terminating
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether it is neither finished nor being deleted.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.is_terminating()
    }

    /// Whether it is being deleted, and has yet to stop.
    pub fn is_stopping(&self) -> bool {
        !self.is_finished() && self.is_terminating()
    }

    pub fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }

    /// When it will have been ready for long enough.
    pub fn available_from(&self, min_ready_seconds: i64) -> Option<Time> {
        self.ready_since.map(|since| {
            if min_ready_seconds == 0 {
                Time::default()
            } else {
                since.add_seconds(min_ready_seconds)
            }
        })
    }
}

/// It reads as the Node.
pub(crate) struct NodeFacts {
    node: Value,
    pub allocatable: Amounts,
    /// Whether it is cordoned or has taints.
    pub is_guarded: bool,
}

impl Deref for NodeFacts {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.node
    }
}

impl NodeFacts {
    /// `None` for a node that is not the simulation's.
    pub fn new(mut node: Value) -> Option<NodeFacts> {
        node.label(SIMULATED_LABEL)
            .filter(|value| *value == "true")?;
        node.metadata_mut().remove("managedFields");
        let amount = |text: &Value| {
            text.text()
                .parse::<Quantity>()
                .unwrap_or_default()
                .milli_value()
                .into()
        };
        let allocatable = node["status"]["allocatable"].fields().iter();
        let allocatable = Amounts(
            allocatable
                .map(|(name, text)| (name.into(), amount(text)))
                .collect(),
        );
        let is_guarded =
            node["spec"]["unschedulable"].is_true() || !node["spec"]["taints"].is_zero();
        Some(NodeFacts {
            node,
            allocatable,
            is_guarded,
        })
    }

    pub fn address(&self) -> &str {
        let mut addresses = self["status"]["addresses"].items().iter();
        addresses
            .find(|it| it["type"] == "InternalIP")
            .map_or("", |it| it["address"].text())
    }
}
