//! What the pods that are placed mean for another: affinity, anti-affinity and spreading.

use std::collections::HashMap;

use pintle_registry::Table;
use pintle_value::selector::LabelSelector;
use pintle_value::{Str, Value};

use crate::cluster::{PodFacts, World, int, is_selected};
use crate::placement::{PREFERRED, REQUIRED, is_tolerated, suits};

pub(super) const AFFINITY: &str = "node(s) didn't match pod affinity rules";
pub(super) const ANTI_AFFINITY: &str = "node(s) didn't match pod anti-affinity rules";
pub(super) const REPELLED: &str = "node(s) didn't satisfy existing pods anti-affinity rules";
pub(super) const SKEW: &str = "node(s) didn't match pod topology spread constraints";

/// How many of some pods there are for each value of a node label.
struct Census {
    key: Str,
    counts: HashMap<Str, i64>,
}

impl Census {
    fn new<'a>(rule: &Value, world: &World, pods: impl Iterator<Item = &'a PodFacts>) -> Census {
        let (key, mut counts) = (rule["topologyKey"].text(), HashMap::new());
        for pod in pods.filter(|pod| !pod.is_finished()) {
            if let Some(domain) = world.node(&pod.node).and_then(|node| node.label(key)) {
                *counts.entry(domain.into()).or_default() += 1;
            }
        }
        Census {
            key: key.into(),
            counts,
        }
    }

    /// `None` for a node without the label.
    fn at(&self, node: &Value) -> Option<i64> {
        node.label(&self.key)
            .map(|domain| self.counts.get(domain).copied().unwrap_or(0))
    }
}

/// A rule that a node's count must keep to, or be refused for a reason.
struct Bound {
    census: Census,
    allowed: std::ops::RangeInclusive<i64>,
    needs_label: bool,
    refusal: &'static str,
}

#[derive(Default)]
pub(super) struct Neighbours {
    bounds: Vec<Bound>,
    /// Each with its weight, which is negative for anti-affinity.
    wishes: Vec<(i64, Census)>,
    /// The pods that it would rather be spread away from.
    crowds: Vec<Census>,
}

/// An affinity term of a pod in the namespace `home`.
struct Term<'a> {
    term: &'a Value,
    home: &'a str,
    selector: Option<LabelSelector>,
}

impl<'a> Term<'a> {
    fn new(term: &'a Value, home: &'a str) -> Term<'a> {
        Term {
            term,
            home,
            selector: LabelSelector::from_value(&term["labelSelector"]).ok(),
        }
    }

    fn reaches(&self, namespace: &str, namespaces: &Table) -> bool {
        let (listed, selector) = (&self.term["namespaces"], &self.term["namespaceSelector"]);
        let is_chosen = || {
            let found = namespaces
                .consult("", namespace)
                .ok()
                .flatten()
                .unwrap_or_default();
            LabelSelector::from_value(selector).is_ok_and(|selector| is_selected(&selector, &found))
        };
        match selector.is_null() {
            true if listed.is_zero() => namespace == self.home,
            has_none => listed.texts().any(|it| it == namespace) || !has_none && is_chosen(),
        }
    }

    fn selects(&self, pod: &Value) -> bool {
        self.selector
            .as_ref()
            .is_some_and(|selector| is_selected(selector, pod))
    }

    fn census(&self, world: &World, namespaces: &Table) -> Census {
        let reached = world
            .namespaces()
            .filter(|name| self.reaches(name, namespaces));
        let pods = reached
            .flat_map(|name| world.pods_in(name))
            .map(|pod| &**pod);
        Census::new(self.term, world, pods.filter(|pod| self.selects(pod)))
    }
}

impl Neighbours {
    pub fn new(pod: &Value, world: &World, namespaces: &Table) -> Neighbours {
        let (home, mut found) = (pod.namespace(), Neighbours::default());
        let affinity = &pod["spec"]["affinity"];
        let is_own = |term: &Term<'_>| term.selects(pod) && term.reaches(home, namespaces);
        let apart = |census, refusal| Bound {
            census,
            allowed: 0..=0,
            needs_label: false,
            refusal,
        };
        for term in affinity["podAffinity"][REQUIRED]
            .items()
            .iter()
            .map(|term| Term::new(term, home))
        {
            let census = term.census(world, namespaces);
            // The first of a group that keeps together can go anywhere.
            let least = i64::from(!(census.counts.is_empty() && is_own(&term)));
            found.bounds.push(Bound {
                census,
                allowed: least..=i64::MAX,
                needs_label: true,
                refusal: AFFINITY,
            });
        }
        for term in affinity["podAntiAffinity"][REQUIRED].items() {
            found.bounds.push(apart(
                Term::new(term, home).census(world, namespaces),
                ANTI_AFFINITY,
            ));
        }
        for other in world.repellent.values() {
            for term in other
                .repels
                .items()
                .iter()
                .filter(|term| is_own(&Term::new(term, other.namespace())))
            {
                found.bounds.push(apart(
                    Census::new(term, world, [&**other].into_iter()),
                    REPELLED,
                ));
            }
        }
        for (sort, sign) in [("podAffinity", 1), ("podAntiAffinity", -1)] {
            for wish in affinity[sort][PREFERRED].items() {
                let census = Term::new(&wish["podAffinityTerm"], home).census(world, namespaces);
                found.wishes.push((sign * int(&wish["weight"]), census));
            }
        }
        for constraint in pod["spec"]["topologySpreadConstraints"].items() {
            found.spread(pod, constraint, world);
        }
        found
    }

    fn spread(&mut self, pod: &Value, constraint: &Value, world: &World) {
        let (term, spec) = (Term::new(constraint, pod.namespace()), &pod["spec"]);
        let is_eligible = |node: &Value| {
            (constraint["nodeAffinityPolicy"] == "Ignore" || suits(spec, node))
                && (constraint["nodeTaintsPolicy"] != "Honor"
                    || is_tolerated(spec, node, &["NoSchedule", "NoExecute"]))
        };
        let is_peer = |other: &&PodFacts| {
            let mut keys = constraint["matchLabelKeys"].texts();
            other.is_active()
                && term.selects(other)
                && keys.all(|key| {
                    pod.label(key)
                        .is_none_or(|own| other.label(key) == Some(own))
                })
                && world
                    .node(&other.node)
                    .is_some_and(|node| is_eligible(node))
        };
        let mut census = Census::new(
            constraint,
            world,
            world
                .pods_in(pod.namespace())
                .map(|it| &**it)
                .filter(is_peer),
        );
        if constraint["whenUnsatisfiable"] != "DoNotSchedule" {
            return self.crowds.push(census);
        }
        for domain in world
            .nodes()
            .filter(|node| is_eligible(node))
            .filter_map(|node| node.label(&census.key))
        {
            census.counts.entry(domain.into()).or_default();
        }
        let has_enough_domains = census.counts.len() as i64 >= int(&constraint["minDomains"]);
        let fewest = census
            .counts
            .values()
            .min()
            .filter(|_| has_enough_domains)
            .copied()
            .unwrap_or(0);
        let most = fewest + int(&constraint["maxSkew"]) - i64::from(term.selects(pod));
        self.bounds.push(Bound {
            census,
            allowed: 0..=most,
            needs_label: true,
            refusal: SKEW,
        });
    }

    pub fn refusal(&self, node: &Value) -> Option<&'static str> {
        let is_broken = |bound: &&Bound| {
            bound
                .census
                .at(node)
                .map_or(bound.needs_label, |count| !bound.allowed.contains(&count))
        };
        self.bounds
            .iter()
            .find(is_broken)
            .map(|bound| bound.refusal)
    }

    pub fn attraction(&self, node: &Value) -> i64 {
        self.wishes
            .iter()
            .map(|(weight, census)| weight * census.at(node).unwrap_or(0))
            .sum()
    }

    /// `None` if the pod says nothing of how it would rather be spread.
    pub fn crowding(&self, node: &Value) -> Option<i64> {
        (!self.crowds.is_empty()).then(|| {
            self.crowds
                .iter()
                .filter_map(|census| census.at(node))
                .sum()
        })
    }
}
