//! The index of the cluster. As it takes in each change, it wakes the tasks that the change concerns.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use pintle_controllers::Queue;
use pintle_value::selector::LabelSelector;
use pintle_value::{Str, Value};

use super::facts::{Amounts, NodeFacts, PodFacts};
use super::kind::{Kind, Task, Topic};
use super::reading::{controller_of, is_selected, selector_of};

/// A task that looks at many pods waits this long for each, so that it takes in many changes at once.
const PAUSE_PER_POD: Duration = Duration::from_micros(10);
const FEW_PODS: usize = 50;

/// A namespace and a name.
type Name = (Str, Str);

/// A node's name, and what is there.
#[derive(Default)]
pub(crate) struct Host {
    /// `None` if the node is not simulated, or does not exist.
    pub node: Option<Arc<NodeFacts>>,
    /// Whether it was simulated and has been deleted.
    pub is_lost: bool,
    /// The pods that are on it, or that room is being made for.
    pub pods: BTreeMap<Name, Arc<PodFacts>>,
    /// What those that are on it, and not finished, take.
    pub requested: Amounts,
    /// How many of those each controller has, by its uid.
    pub by_owner: HashMap<Str, i64>,
    /// How many pods room is being made for.
    pub nominees: i64,
    /// Addresses are given in turn, so that one is not used again at once.
    pub addresses_given: u32,
}

impl Host {
    /// Counts a pod in, or for -1 out.
    fn count(&mut self, pod: &PodFacts, sign: i64) {
        if pod.node.is_empty() {
            self.nominees += sign;
        } else if occupies(pod) {
            self.requested.add(&pod.requests, sign.into());
            let siblings = self.by_owner.entry(pod.owner.clone()).or_default();
            *siblings += sign;
            if *siblings == 0 {
                self.by_owner.remove(&pod.owner);
            }
        }
    }
}

/// The objects of one namespace.
#[derive(Default)]
struct Space {
    pods: BTreeMap<Str, Arc<PodFacts>>,
    /// The names of objects by their kind and their controller's uid, which is empty if they have none.
    dependents: HashMap<(Kind, Str), BTreeSet<Str>>,
    selectors: BTreeMap<(Kind, Str), LabelSelector>,
}

pub(crate) struct World {
    queue: Queue<Task>,
    spaces: HashMap<Str, Space>,
    pub hosts: BTreeMap<Str, Host>,
    /// The pods on nodes that have a required anti-affinity.
    pub repellent: BTreeMap<Name, Arc<PodFacts>>,
    /// Counts changes.
    pub clock: u64,
    heard_at: HashMap<Topic, u64>,
    /// By topic, and by namespace if the topic has one.
    waiting: HashMap<(Topic, Str), BTreeSet<Task>>,
}

fn name_of(object: &Value) -> Name {
    (object.namespace().into(), object.name().into())
}

impl World {
    pub fn new(queue: Queue<Task>) -> World {
        World {
            queue,
            spaces: HashMap::new(),
            hosts: BTreeMap::new(),
            repellent: BTreeMap::new(),
            clock: 0,
            heard_at: HashMap::new(),
            waiting: HashMap::new(),
        }
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<&Arc<PodFacts>> {
        self.spaces.get(namespace)?.pods.get(name)
    }

    pub fn pods_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<PodFacts>> {
        self.spaces
            .get(namespace)
            .into_iter()
            .flat_map(|space| space.pods.values())
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.spaces.keys().map(Str::as_str)
    }

    /// The names of the objects whose controller has this uid or, for `""`, that have none.
    pub fn dependents(
        &self,
        kind: Kind,
        namespace: &str,
        owner: &str,
    ) -> impl Iterator<Item = &Str> {
        let space = self.spaces.get(namespace);
        space
            .and_then(|space| space.dependents.get(&(kind, owner.into())))
            .into_iter()
            .flatten()
    }

    /// The simulated nodes.
    pub fn nodes(&self) -> impl Iterator<Item = &Arc<NodeFacts>> {
        self.hosts.values().filter_map(|host| host.node.as_ref())
    }

    pub fn node(&self, name: &str) -> Option<&Arc<NodeFacts>> {
        self.hosts.get(name)?.node.as_ref()
    }

    /// Wakes a task at the next news of a topic, or at once if there has been some since `clock`.
    pub fn wait(&mut self, task: &Task, topic: Topic, namespace: &str, clock: u64) {
        if self
            .heard_at
            .get(&topic)
            .is_some_and(|heard| *heard > clock)
        {
            self.wake(task.clone(), 0);
        } else {
            self.waiting
                .entry((topic, namespace.into()))
                .or_default()
                .insert(task.clone());
        }
    }

    /// Counts a pod as being on a node before it is bound there or, for `""`, no longer.
    pub fn assume(&mut self, pod: &Value, node: &str) {
        let known = self
            .pod(pod.namespace(), pod.name())
            .filter(|it| it.uid() == pod.uid());
        if let Some(mut facts) = known.map(|known| PodFacts::clone(known)) {
            facts.node = node.into();
            self.put_pod(name_of(pod), Some(Arc::new(facts)));
        }
    }

    /// Takes in one change. A pod or a node needs no more of `old` than its metadata.
    pub fn apply(&mut self, kind: Kind, old: Option<&Value>, new: Option<&Value>) {
        let Some(object) = new.or(old) else { return };
        let (namespace, name) = name_of(object);
        let task = Task::new(kind, &namespace, &name);
        self.clock += 1;
        self.announce(Topic::Change(kind), &namespace);
        self.index(kind, &task, old, new);
        match kind {
            Kind::Pod => {
                let before = self.pod(&namespace, &name).map(|it| &**it);
                let facts = new.map(|pod| Arc::new(PodFacts::new(pod, before)));
                self.put_pod((namespace.clone(), name), facts);
            }
            Kind::Node => self.put_node(name, new),
            Kind::Service => self.wake(Task::new(Kind::Endpoints, &namespace, &name), 0),
            Kind::Endpoints => self.wake(Task::new(Kind::Service, &namespace, &name), 0),
            Kind::PersistentVolumeClaim => self.wake(
                Task::new(
                    Kind::PersistentVolume,
                    "",
                    object["spec"]["volumeName"].text(),
                ),
                0,
            ),
            Kind::PersistentVolume => {
                let claim = &object["spec"]["claimRef"];
                self.wake(
                    Task::new(
                        Kind::PersistentVolumeClaim,
                        claim["namespace"].text(),
                        claim["name"].text(),
                    ),
                    0,
                );
            }
            // Its pods must be let go, and are not changed by its going.
            Kind::Job if new.is_none() => {
                let pods = self.dependents(Kind::Pod, &namespace, object.uid());
                pods.for_each(|name| self.wake(Task::new(Kind::Pod, &namespace, name), 0));
            }
            _ => {}
        }
        for state in old.into_iter().chain(new) {
            self.wake_interested(kind, state);
        }
        if new.is_some() {
            // A change of its spec is acted on at once. One of its status, which is its own doing, can wait.
            let is_news = old.is_none_or(|old| old.generation() != object.generation());
            self.wake(
                task,
                if is_news {
                    0
                } else {
                    self.count_pods(&namespace, object.uid())
                },
            );
        } else {
            self.forget(&task);
        }
    }

    fn index(&mut self, kind: Kind, task: &Task, old: Option<&Value>, new: Option<&Value>) {
        use Kind::*;
        let space = self.spaces.entry(task.namespace.clone()).or_default();
        if matches!(
            kind,
            Pod | ReplicaSet | ControllerRevision | Job | EndpointSlice
        ) {
            let key = |object: &Value| (kind, Str::from(controller_of(object)["uid"].text()));
            if let Some(key) = old.map(key)
                && let Some(names) = space.dependents.get_mut(&key)
                && names.remove(&task.name)
                && names.is_empty()
            {
                space.dependents.remove(&key);
            }
            if let Some(key) = new.map(key) {
                space
                    .dependents
                    .entry(key)
                    .or_default()
                    .insert(task.name.clone());
            }
        }
        if matches!(kind, Service | PodDisruptionBudget | Deployment)
            || Pod.adopters().contains(&kind)
        {
            match new.and_then(selector_of) {
                Some(selector) => space.selectors.insert((kind, task.name.clone()), selector),
                None => space.selectors.remove(&(kind, task.name.clone())),
            };
        }
    }

    fn forget(&mut self, task: &Task) {
        let is_empty = |space: &Space| space.dependents.is_empty() && space.selectors.is_empty();
        if self.spaces.get(&task.namespace).is_some_and(is_empty) {
            self.spaces.remove(&task.namespace);
        }
        self.waiting
            .retain(|_, tasks| !(tasks.remove(task) && tasks.is_empty()));
    }

    fn count_pods(&self, namespace: &str, owner: &str) -> usize {
        let space = self.spaces.get(namespace).filter(|_| !owner.is_empty());
        let pods = space.and_then(|space| space.dependents.get(&(Kind::Pod, owner.into())));
        pods.map_or(0, BTreeSet::len)
    }

    /// Wakes an object's controller, or those that might become it, and whatever selects a pod.
    fn wake_interested(&self, kind: Kind, object: &Value) {
        let (owner, namespace) = (controller_of(object), object.namespace());
        if let Some(owner_kind) = Kind::of(owner) {
            let pods = self.count_pods(namespace, owner["uid"].text());
            self.wake(Task::new(owner_kind, namespace, owner["name"].text()), pods);
        }
        let Some(space) = self.spaces.get(namespace) else {
            return;
        };
        let adopters = if owner.is_null() {
            kind.adopters()
        } else {
            &[]
        };
        let watchers: &[Kind] = if kind == Kind::Pod {
            &[Kind::Service, Kind::PodDisruptionBudget]
        } else {
            &[]
        };
        for interested in adopters.iter().chain(watchers) {
            let selectors = space.selectors.range((*interested, Str::default())..);
            for ((_, name), selector) in selectors.take_while(|((kind, _), _)| kind == interested) {
                if is_selected(selector, object) {
                    self.wake(Task::new(*interested, namespace, name), space.pods.len());
                }
            }
        }
    }

    /// Each kind has a lane of its own in each namespace, so a slow webhook holds up no others.
    fn wake(&self, task: Task, pods: usize) {
        if task.kind.controller().is_none() || task.name.is_empty() {
        } else if pods > FEW_PODS {
            self.queue
                .add_after(task, PAUSE_PER_POD.saturating_mul(pods as u32));
        } else {
            self.queue
                .add_for((task.kind, task.namespace.clone()), task);
        }
    }

    fn announce(&mut self, topic: Topic, namespace: &str) {
        self.heard_at.insert(topic, self.clock);
        let mut tasks = Vec::from_iter(
            self.waiting
                .remove(&(topic, namespace.into()))
                .unwrap_or_default(),
        );
        let priority = |task: &Task| {
            self.pod(&task.namespace, &task.name)
                .map_or(0, |pod| pod.priority)
        };
        tasks.sort_by_cached_key(|task| -priority(task));
        tasks.into_iter().for_each(|task| self.wake(task, 0));
    }

    fn put_pod(&mut self, name: Name, new: Option<Arc<PodFacts>>) {
        let old = match &new {
            Some(new) => self
                .spaces
                .entry(name.0.clone())
                .or_default()
                .pods
                .insert(name.1.clone(), new.clone()),
            None => self
                .spaces
                .get_mut(&name.0)
                .and_then(|space| space.pods.remove(&name.1)),
        };
        self.repellent.remove(&name);
        if let Some(old) = old.as_ref().filter(|old| !place(old).is_empty())
            && let Some(host) = self.hosts.get_mut(place(old))
        {
            host.pods.remove(&name);
            host.count(old, -1);
            if host.pods.is_empty() && host.node.is_none() {
                self.hosts.remove(place(old));
            }
        }
        if let Some(new) = new.as_ref().filter(|new| !place(new).is_empty()) {
            let host = self.hosts.entry(place(new).into()).or_default();
            host.pods.insert(name.clone(), new.clone());
            host.count(new, 1);
            if occupies(new) && !new.repels.is_zero() {
                self.repellent.insert(name, new.clone());
            }
        }
        let holds_place = |pod: &Arc<PodFacts>| !place(pod).is_empty() && !pod.is_finished();
        let (old, new) = (old.filter(holds_place), new.filter(holds_place));
        let [had, has] =
            [&old, &new].map(|pod| pod.as_deref().map(|pod| (place(pod), &pod.requests)));
        let [was, is] = [&old, &new].map(|pod| {
            pod.as_deref()
                .map(|pod| (&pod.node, pod.labels(), pod.is_terminating()))
        });
        self.clock += 1;
        if had.is_some() && had != has {
            self.announce(Topic::Room, "");
        }
        if was != is {
            self.announce(Topic::Neighbours, "");
        }
    }

    fn put_node(&mut self, name: Str, node: Option<&Value>) {
        let host = self.hosts.entry(name.clone()).or_default();
        host.is_lost = node.is_none() && host.node.is_some();
        host.node = node.cloned().and_then(NodeFacts::new).map(Arc::new);
        let pods = Vec::from_iter(
            host.pods
                .keys()
                .map(|(namespace, name)| Task::new(Kind::Pod, namespace, name)),
        );
        if pods.is_empty() && host.node.is_none() {
            self.hosts.remove(&name);
        }
        pods.into_iter().for_each(|pod| self.wake(pod, 0));
    }
}

fn place(pod: &PodFacts) -> &str {
    if pod.node.is_empty() {
        &pod.nominated
    } else {
        &pod.node
    }
}

fn occupies(pod: &PodFacts) -> bool {
    !pod.node.is_empty() && !pod.is_finished()
}
