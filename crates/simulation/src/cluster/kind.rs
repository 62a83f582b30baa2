//! The kinds that the simulation follows, and the pieces of its work.

use pintle_value::{Str, Value};

macro_rules! kinds {
    ($($kind:ident: $group:literal $plural:literal $controller:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum Kind {
            $($kind,)*
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind,)*];

            fn row(self) -> [&'static str; 4] {
                match self {
                    $(Kind::$kind => [stringify!($kind), $group, $plural, $controller],)*
                }
            }
        }
    };
}

kinds! {
    Node: "" "nodes" "node-controller",
    Pod: "" "pods" "pod-garbage-collector",
    Deployment: "apps" "deployments" "deployment-controller",
    ReplicaSet: "apps" "replicasets" "replicaset-controller",
    ReplicationController: "" "replicationcontrollers" "replication-controller",
    StatefulSet: "apps" "statefulsets" "statefulset-controller",
    DaemonSet: "apps" "daemonsets" "daemon-set-controller",
    ControllerRevision: "apps" "controllerrevisions" "",
    Job: "batch" "jobs" "job-controller",
    CronJob: "batch" "cronjobs" "cronjob-controller",
    Service: "" "services" "endpoint-controller",
    Endpoints: "" "endpoints" "endpointslicemirroring-controller",
    EndpointSlice: "discovery.k8s.io" "endpointslices" "",
    PodDisruptionBudget: "policy" "poddisruptionbudgets" "disruption-controller",
    PersistentVolumeClaim: "" "persistentvolumeclaims" "persistent-volume-binder",
    PersistentVolume: "" "persistentvolumes" "persistent-volume-binder",
    StorageClass: "storage.k8s.io" "storageclasses" "",
    Secret: "" "secrets" "tokens-controller",
    ServiceAccount: "" "serviceaccounts" "",
    ConfigMap: "" "configmaps" "",
}

impl Kind {
    pub fn group(self) -> &'static str {
        self.row()[1]
    }

    pub fn plural(self) -> &'static str {
        self.row()[2]
    }

    /// Who looks after objects of this kind, if anyone.
    pub fn controller(self) -> Option<&'static str> {
        Some(self.row()[3]).filter(|name| !name.is_empty())
    }

    /// The kind of an object, or of an owner reference.
    pub fn of(object: &Value) -> Option<Kind> {
        let group = object
            .api_version()
            .split_once('/')
            .map_or("", |(group, _)| group);
        let is_it = |kind: &Kind| kind.row()[0] == object.kind() && kind.group() == group;
        Kind::ALL.iter().copied().find(is_it)
    }

    /// The kinds that take an object of this kind for their own, if it has no controller and they select it.
    pub fn adopters(self) -> &'static [Kind] {
        match self {
            Kind::Pod => &[
                Kind::ReplicaSet,
                Kind::ReplicationController,
                Kind::StatefulSet,
                Kind::DaemonSet,
                Kind::Job,
            ],
            Kind::ReplicaSet => &[Kind::Deployment],
            Kind::ControllerRevision => &[Kind::StatefulSet, Kind::DaemonSet],
            _ => &[],
        }
    }
}

/// An object to look after.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Task {
    pub kind: Kind,
    pub namespace: Str,
    pub name: Str,
}

impl Task {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Task {
        Task {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

/// What a task can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Topic {
    /// A change of any object of a kind, in the task's namespace if the kind has namespaces.
    Change(Kind),
    /// A pod gives up its place on a node, or a part of it.
    Room,
    /// A pod comes to a node, or changes its labels there.
    Neighbours,
}
