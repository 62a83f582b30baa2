//! DaemonSets. They cover the simulated nodes, and no others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pintle_value::{Status, Str, Value, value};

use super::revisions::{History, REVISION_LABEL};
use super::{ownership, pods};
use crate::cluster::{Kind, PodFacts, Topic, Turn, age_rank, share, size};
use crate::placement::{is_tolerated, suits};

/// How long a pod that has failed stays, so that one which always fails is not made again and again at once.
const FAILURE_PAUSE: Duration = Duration::from_millis(100);

/// A node, as one DaemonSet sees it.
#[derive(Default)]
struct Post {
    is_wanted: bool,
    /// Whether a pod that is there may stay, though none would be put there.
    is_allowed: bool,
    /// Those that are not being deleted, from the oldest.
    pods: Vec<Arc<PodFacts>>,
    is_being_vacated: bool,
}

/// What one turn does.
#[derive(Default)]
struct Moves<'a> {
    fill: Vec<&'a str>,
    delete: Vec<Arc<PodFacts>>,
}

struct Coverage<'a> {
    turn: &'a Turn<'a>,
    set: &'a Value,
    hash: &'a str,
    posts: BTreeMap<Str, Post>,
}

pub(crate) async fn cover_nodes(turn: &Turn<'_>, set: Value) -> Result<(), Status> {
    if set.is_terminating() {
        return Ok(());
    }
    turn.wait_for(Topic::Change(Kind::Node));
    let pods = ownership::claim_pods(turn, &set).await?;
    let Some(history) = History::of(turn, &set, REVISION_LABEL).await? else {
        return Ok(());
    };
    let hash = history.latest.label(REVISION_LABEL).unwrap_or_default();
    let model = model(&set, hash);
    let mut coverage = Coverage {
        turn,
        set: &set,
        hash,
        posts: survey(turn, &model, &pods),
    };
    let moves = coverage.plan();
    let deleted = pods::delete(turn, &set, &moves.delete).await;
    let made = Vec::from_iter(
        moves
            .fill
            .iter()
            .take(pods::BURST)
            .map(|node| pinned(model.clone(), node)),
    );
    let made = pods::create(turn, &set, made.into_iter()).await;
    coverage.posts = survey(turn, &model, &turn.pods_of(set.uid()));
    turn.replace(&set, coverage.with_status(), "status")
        .await
        .and(deleted)
        .and(made)?;
    let is_in_use = |revision: &Value| {
        pods.iter()
            .any(|pod| pod.label(REVISION_LABEL) == revision.label(REVISION_LABEL))
    };
    history.prune(turn, &set, is_in_use).await
}

/// A pod of the set, for no node in particular. It stays on a node that is in trouble.
fn model(set: &Value, hash: &str) -> Value {
    let mut pod = pods::from_template(set, &set["spec"]["template"]);
    let labels = pod.metadata_mut().at("labels");
    labels.set(REVISION_LABEL, hash);
    labels.set_or_remove(
        "pod-template-generation",
        set.annotation("deprecated.daemonset.template.generation"),
    );
    let unnetworked = pod["spec"]["hostNetwork"]
        .is_true()
        .then_some("network-unavailable");
    let evicting = ["not-ready", "unreachable"].map(|name| (name, "NoExecute"));
    let barring = [
        "disk-pressure",
        "memory-pressure",
        "pid-pressure",
        "unschedulable",
    ]
    .into_iter()
    .chain(unnetworked);
    let tolerations = pod.at("spec").at("tolerations").items_mut();
    for (name, effect) in evicting
        .into_iter()
        .chain(barring.map(|name| (name, "NoSchedule")))
    {
        let toleration = value!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": effect});
        tolerations.retain(|own| {
            ["key", "operator", "effect"]
                .iter()
                .any(|field| own[*field] != toleration[*field])
        });
        tolerations.push(toleration);
    }
    pod
}

/// The scheduler puts it on its node.
fn pinned(mut pod: Value, node: &str) -> Value {
    let only = value!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});
    pod.at("spec")
        .at("affinity")
        .at("nodeAffinity")
        .set("requiredDuringSchedulingIgnoredDuringExecution", only);
    pod
}

fn survey(turn: &Turn<'_>, model: &Value, pods: &[Arc<PodFacts>]) -> BTreeMap<Str, Post> {
    let (world, spec) = (turn.cluster.world(), &model["spec"]);
    let post = |node: &Value| {
        let is_named = spec["nodeName"].is_zero() || spec["nodeName"] == node.name();
        let is_allowed = is_named && suits(spec, node) && is_tolerated(spec, node, &["NoExecute"]);
        Post {
            is_allowed,
            is_wanted: is_allowed && is_tolerated(spec, node, &["NoSchedule"]),
            ..Post::default()
        }
    };
    let mut posts = BTreeMap::from_iter(
        world
            .nodes()
            .map(|node| (Str::from(node.name()), post(node))),
    );
    let mut pods = Vec::from_iter(pods);
    pods.sort_by(|left, right| age_rank(left).cmp(&age_rank(right)));
    for pod in pods {
        // One that waits for a node that is gone gets a post that is not allowed.
        let post = match pod.node.is_empty() {
            true => Some(posts.entry(pod.destination.clone()).or_default()),
            false => posts.get_mut(&pod.node),
        };
        match post {
            Some(post) if pod.is_terminating() => post.is_being_vacated = true,
            Some(post) => post.pods.push(pod.clone()),
            None => {}
        }
    }
    posts
}

impl Coverage<'_> {
    fn is_current(&self, pod: &PodFacts) -> bool {
        pod.label(REVISION_LABEL) == Some(self.hash)
    }

    fn is_available(&self, pod: &PodFacts) -> bool {
        self.turn.is_available(pod, self.set)
    }

    fn plan(&self) -> Moves<'_> {
        let strategy = &self.set["spec"]["updateStrategy"];
        let desired = size(self.posts.values().filter(|post| post.is_wanted));
        let surge = share(&strategy["rollingUpdate"]["maxSurge"], desired, true);
        // How many nodes may be between their old pod and a new one that is available.
        let mut allowance = if surge > 0 {
            surge
        } else {
            share(&strategy["rollingUpdate"]["maxUnavailable"], desired, true).max(1)
        };
        let (mut moves, mut outdated) = (Moves::default(), Vec::new());
        for (node, post) in &self.posts {
            let (failed, living): (Vec<_>, Vec<_>) =
                post.pods.iter().partition(|pod| pod.is_finished());
            let (new, old): (Vec<_>, Vec<_>) =
                living.iter().copied().partition(|pod| self.is_current(pod));
            let is_served = new.first().is_some_and(|pod| self.is_available(pod));
            moves.delete.extend(
                failed
                    .iter()
                    .filter(|pod| self.turn.has_waited(pod, FAILURE_PAUSE))
                    .copied()
                    .cloned(),
            );
            if !post.is_allowed {
                moves.delete.extend(living.into_iter().cloned());
                continue;
            }
            let spared = usize::from(new.is_empty() || surge > 0 && !is_served);
            moves.delete.extend(
                new.iter()
                    .skip(1)
                    .chain(old.iter().skip(spared))
                    .copied()
                    .cloned(),
            );
            match (new.first(), old.first()) {
                _ if !post.is_wanted => {}
                (None, Some(old)) if strategy["type"] == "RollingUpdate" => {
                    outdated.push((self.is_available(old), node.as_str(), *old))
                }
                (None, None) if failed.is_empty() && (surge > 0 || !post.is_being_vacated) => {
                    moves.fill.push(node);
                    allowance -= i64::from(surge == 0);
                }
                (_, old) => allowance -= i64::from(!is_served && (surge == 0 || old.is_some())),
            }
        }
        // A pod that is not available is replaced whatever the allowance.
        outdated.sort_by_key(|(is_available, ..)| *is_available);
        for (is_available, node, pod) in outdated {
            if is_available && allowance <= 0 {
                break;
            }
            allowance -= 1;
            if surge > 0 {
                moves.fill.push(node)
            } else {
                moves.delete.push(pod.clone())
            }
        }
        moves
    }

    fn with_status(&self) -> Value {
        let wanted = self.posts.values().filter(|post| post.is_wanted);
        let first = wanted.clone().filter_map(|post| post.pods.first());
        let (desired, available) = (
            size(wanted),
            size(first.clone().filter(|pod| self.is_available(pod))),
        );
        let counts = value!({
            "observedGeneration": self.set.generation(), "desiredNumberScheduled": desired,
            "currentNumberScheduled": size(first.clone()),
            "numberMisscheduled": size(self.posts.values().filter(|post| !post.is_wanted && !post.pods.is_empty())),
            "numberReady": size(first.clone().filter(|pod| pod.is_ready())),
            "updatedNumberScheduled": size(first.filter(|pod| self.is_current(pod))),
            "numberAvailable": available, "numberUnavailable": desired - available,
        });
        let mut set = self.set.clone();
        set.at("status").fields_mut().extend(counts.fields().iter());
        set
    }
}
