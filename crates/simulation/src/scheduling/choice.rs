//! Finds the nodes that a pod fits, and the best of them.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use pintle_registry::Table;
use pintle_value::{Str, Value, format_str, value};

use super::neighbours::{AFFINITY, ANTI_AFFINITY, Neighbours, REPELLED, SKEW};
use crate::cluster::{Amounts, Host, NodeFacts, PodFacts, World, int, size};
use crate::placement::{PREFERRED, matches_term, suits, toleration_for, untolerated};
use crate::volumes::Needs;

/// The search of a large cluster ends with this many nodes that fit, unless the pod has preferences.
const ENOUGH_NODES: usize = 100;

/// A pod that wants a node.
pub(super) struct Applicant<'a> {
    pub spec: &'a Value,
    pub facts: &'a PodFacts,
    /// Whether it has a node selector or any affinity.
    is_choosy: bool,
    needs: &'a Needs,
    neighbours: Neighbours,
}

/// Why no node will do.
#[derive(Default)]
pub(super) struct Refusals {
    nodes: usize,
    /// Each reason, with the number of nodes that it holds for. That is 0 for one that is the pod's own.
    reasons: BTreeMap<Str, usize>,
}

impl Refusals {
    pub fn concern_neighbours(&self) -> bool {
        [AFFINITY, ANTI_AFFINITY, REPELLED, SKEW]
            .iter()
            .any(|reason| self.reasons.contains_key(*reason))
    }
}

impl fmt::Display for Refusals {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |(reason, count): (&Str, &usize)| {
            if *count == 0 {
                reason.to_string()
            } else {
                format!("{count} {reason}")
            }
        };
        let mut reasons = Vec::from_iter(self.reasons.iter().map(text));
        reasons.sort();
        match self.nodes {
            0 => out.write_str("no nodes available to schedule pods"),
            nodes => write!(
                out,
                "0/{nodes} nodes are available: {}.",
                reasons.join(", ")
            ),
        }
    }
}

fn share_a_port(left: &PodFacts, right: &PodFacts) -> bool {
    let is_everywhere = |port: &Value| matches!(port["hostIP"].text(), "" | "0.0.0.0");
    left.ports
        .iter()
        .filter(|port| !port["hostPort"].is_zero())
        .any(|own| {
            right.ports.iter().any(|other| {
                (&own["hostPort"], &own["protocol"]) == (&other["hostPort"], &other["protocol"])
                    && (is_everywhere(own)
                        || is_everywhere(other)
                        || own["hostIP"] == other["hostIP"])
            })
        })
}

impl<'a> Applicant<'a> {
    pub fn new(
        pod: &'a Value,
        facts: &'a PodFacts,
        needs: &'a Needs,
        world: &World,
        namespaces: &Table,
    ) -> Applicant<'a> {
        Applicant {
            spec: &pod["spec"],
            is_choosy: !pod["spec"]["nodeSelector"].is_zero() || !pod["spec"]["affinity"].is_zero(),
            facts,
            needs,
            neighbours: Neighbours::new(pod, world, namespaces),
        }
    }

    /// What is wrong with a node that preemption would not mend.
    pub fn objection(&self, node: &NodeFacts) -> Option<Str> {
        let cordon = || value!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        if node.is_guarded
            && node["spec"]["unschedulable"].is_true()
            && toleration_for(self.spec, &cordon()).is_none()
        {
            return Some("node(s) were unschedulable".into());
        }
        if node.is_guarded
            && let Some(taint) = untolerated(self.spec, node, &["NoSchedule", "NoExecute"]).next()
        {
            return Some(format_str!(
                "node(s) had untolerated taint {{{}: {}}}",
                taint["key"].text(),
                taint["value"].text()
            ));
        }
        if self.is_choosy && !suits(self.spec, node) {
            return Some("node(s) didn't match Pod's node affinity/selector".into());
        }
        self.needs
            .refusal(node)
            .or_else(|| self.neighbours.refusal(node))
            .map(Str::from)
    }

    /// The pods that it must leave room for on a host: those that are there, and those that room is kept for.
    pub fn rivals<'h>(&self, host: &'h Host) -> impl Iterator<Item = &'h PodFacts> {
        let is_ahead =
            |pod: &PodFacts| pod.priority >= self.facts.priority && pod.uid() != self.facts.uid();
        let pods = host.pods.values().map(|pod| &**pod);
        pods.filter(move |pod| !pod.is_finished() && (!pod.node.is_empty() || is_ahead(pod)))
    }

    /// What a node lacks when `others` are on it, and take `taken`.
    pub fn shortages<'p>(
        &self,
        node: &NodeFacts,
        taken: &Amounts,
        mut others: impl Iterator<Item = &'p PodFacts>,
    ) -> Vec<Str> {
        if !self.facts.ports.is_empty() && others.any(|other| share_a_port(self.facts, other)) {
            return vec!["node(s) didn't have free ports for the requested pod ports".into()];
        }
        let requests = self.facts.requests.0.iter();
        let short = requests.filter(|(name, amount)| {
            **amount > 0 && **amount > node.allocatable.of(name) - taken.of(name)
        });
        short
            .map(|(name, _)| {
                if name == "pods" {
                    "Too many pods".into()
                } else {
                    format_str!("Insufficient {name}")
                }
            })
            .collect()
    }

    fn faults(&self, node: &NodeFacts, host: &Host) -> Vec<Str> {
        if let Some(objection) = self.objection(node) {
            return vec![objection];
        }
        let mut taken = std::borrow::Cow::Borrowed(&host.requested);
        if host.nominees > 0 {
            let nominees = self.rivals(host).filter(|pod| pod.node.is_empty());
            nominees.for_each(|nominee| taken.to_mut().add(&nominee.requests, 1));
        }
        self.shortages(node, &taken, self.rivals(host))
    }

    pub fn choose(&self, world: &World) -> Result<Str, Refusals> {
        let mut refusals = Refusals::default();
        if let Some(obstacle) = self.needs.obstacle() {
            return Err(Refusals {
                nodes: world.nodes().count(),
                reasons: [(obstacle.into(), 0)].into(),
            });
        }
        for name in [&self.facts.destination, &self.facts.nominated] {
            if let Some(host) = world.hosts.get(name)
                && host
                    .node
                    .as_ref()
                    .is_some_and(|node| self.faults(node, host).is_empty())
            {
                return Ok(name.clone());
            }
        }
        let enough = if self.spec["affinity"].is_zero() {
            ENOUGH_NODES
        } else {
            usize::MAX
        };
        let mut fitting = Vec::new();
        for (node, host) in self.search_order(world) {
            let faults = self.faults(node, host);
            refusals.nodes += 1;
            fitting.extend(faults.is_empty().then_some((node, host)));
            faults
                .into_iter()
                .for_each(|fault| *refusals.reasons.entry(fault).or_default() += 1);
            if fitting.len() >= enough {
                break;
            }
        }
        self.best(&fitting).ok_or(refusals)
    }

    /// Each pod starts at another node of a large cluster, so that pods spread over all of it.
    fn search_order<'w>(
        &self,
        world: &'w World,
    ) -> impl Iterator<Item = (&'w NodeFacts, &'w Host)> {
        let mut hasher = DefaultHasher::new();
        self.facts.uid().hash(&mut hasher);
        let start = if world.hosts.len() > ENOUGH_NODES {
            hasher.finish() as usize % world.hosts.len()
        } else {
            0
        };
        let hosts = world
            .hosts
            .values()
            .skip(start)
            .chain(world.hosts.values().take(start));
        hosts.filter_map(|host| Some((&**host.node.as_ref()?, host)))
    }

    /// The first of the nodes with the highest score. The weights are the real scheduler's.
    fn best(&self, fitting: &[(&NodeFacts, &Host)]) -> Option<Str> {
        let wishes = self.spec["affinity"]["nodeAffinity"][PREFERRED].items();
        let owner = Some(&self.facts.owner).filter(|uid| !uid.is_empty());
        let siblings = |host: &Host| {
            owner
                .and_then(|uid| host.by_owner.get(uid))
                .copied()
                .unwrap_or(0)
        };
        let merits = |(node, host): &(&NodeFacts, &Host)| {
            [
                if node.is_guarded {
                    -size(untolerated(self.spec, node, &["PreferNoSchedule"]))
                } else {
                    0
                },
                wishes
                    .iter()
                    .filter(|it| matches_term(&it["preference"], node))
                    .map(|it| int(&it["weight"]))
                    .sum(),
                self.neighbours.attraction(node),
                -self
                    .neighbours
                    .crowding(node)
                    .unwrap_or_else(|| siblings(host)),
            ]
        };
        let merits = Vec::from_iter(fitting.iter().map(merits));
        let mut scores = Vec::from_iter(fitting.iter().map(|(node, host)| {
            let free = |name: &str| {
                1.0 - host.requested.of(name) as f64 / node.allocatable.of(name).max(1) as f64
            };
            (free("cpu") + free("memory") + free("pods")) / 3.0
        }));
        // Slack keeps a small difference in crowding from outweighing a stated preference.
        for (column, (weight, slack)) in [(3.0, 0), (2.0, 0), (2.0, 0), (2.0, 3)]
            .into_iter()
            .enumerate()
        {
            let column = merits.iter().map(|merits| merits[column]);
            let (low, high) = (column.clone().min()?, column.clone().max()?);
            for (score, merit) in scores.iter_mut().zip(column) {
                *score += weight * (merit - low) as f64 / (high - low + slack).max(1) as f64;
            }
        }
        let best = fitting
            .iter()
            .zip(scores)
            .rev()
            .max_by(|left, right| left.1.total_cmp(&right.1));
        best.map(|((node, _), _)| node.name().into())
    }
}
