//! One run of a task: what it can read, wait for and write.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use pintle_controllers::unless_gone;
use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_release::Gate;
use pintle_request::User;
use pintle_value::time::Time;
use pintle_value::{Status, Str, Value, value};

use super::facts::PodFacts;
use super::kind::{Kind, Task, Topic};
use super::shared::Cluster;

/// Nothing needs waiting for beyond this, and a far-off time must not overflow the clock.
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

/// It writes as the controller of its task's kind.
pub(crate) struct Turn<'a> {
    client: Client<'a>,
    task: &'a Task,
    /// The index's clock when it began.
    clock: u64,
}

/// Writes as one of the cluster's components.
pub(crate) struct Client<'a> {
    pub cluster: &'a Cluster,
    pub writer: Writer,
    /// Who reports its events.
    component: &'a str,
}

impl<'a> Deref for Turn<'a> {
    type Target = Client<'a>;

    fn deref(&self) -> &Client<'a> {
        &self.client
    }
}

impl<'a> Turn<'a> {
    pub fn new(cluster: &'a Cluster, task: &'a Task) -> Turn<'a> {
        let client = Client::controller(cluster, task.kind.controller().unwrap_or_default());
        Turn {
            client,
            task,
            clock: cluster.world().clock,
        }
    }

    pub fn has(&self, gate: Gate) -> bool {
        self.cluster.catalog.features().has(gate)
    }

    pub fn namespace(&self) -> &str {
        &self.task.namespace
    }

    fn namespace_of(&self, kind: Kind) -> &str {
        if self.cluster.table(kind).resource().is_namespaced {
            &self.task.namespace
        } else {
            ""
        }
    }

    /// An object in the task's namespace, or in none.
    pub fn get(&self, kind: Kind, name: &str) -> Result<Option<Value>, Status> {
        self.cluster.table(kind).get(self.namespace_of(kind), name)
    }

    /// The objects in the task's namespace whose controller has this uid or, for `""`, that have none.
    pub fn dependents(&self, kind: Kind, owner: &str) -> Result<Vec<Value>, Status> {
        let names: Vec<Str> = self
            .cluster
            .world()
            .dependents(kind, &self.task.namespace, owner)
            .cloned()
            .collect();
        names
            .iter()
            .filter_map(|name| self.get(kind, name).transpose())
            .collect()
    }

    /// [`Turn::dependents`], for pods.
    pub fn pods_of(&self, owner: &str) -> Vec<Arc<PodFacts>> {
        let (world, namespace) = (self.cluster.world(), &self.task.namespace);
        let names = world.dependents(Kind::Pod, namespace, owner);
        names
            .filter_map(|name| world.pod(namespace, name).cloned())
            .collect()
    }

    /// Whether the task's namespace is being deleted, or has been.
    pub fn is_namespace_ending(&self) -> bool {
        let namespace = self.cluster.namespaces.consult("", &self.task.namespace);
        !self.task.namespace.is_empty()
            && namespace.is_ok_and(|it| it.is_none_or(|it| it.is_terminating()))
    }

    /// Runs the task again when there is news of a topic that this turn may not have seen.
    pub fn wait_for(&self, topic: Topic) {
        let namespace = match topic {
            Topic::Change(kind) => self.namespace_of(kind),
            _ => "",
        };
        self.cluster
            .world()
            .wait(self.task, topic, namespace, self.clock);
    }

    pub fn again_after(&self, delay: Duration) {
        self.cluster
            .queue
            .add_after(self.task.clone(), delay.min(LONGEST_WAIT));
    }

    /// Whether a time has come. If not, the task is run again when it does.
    pub fn has_come(&self, time: Time) -> bool {
        let now = Time::now();
        if time > now {
            let seconds = Duration::from_secs(time.unix().abs_diff(now.unix()));
            self.again_after(
                (seconds + Duration::from_nanos(time.nanos().into()))
                    .saturating_sub(Duration::from_nanos(now.nanos().into())),
            );
        }
        time <= now
    }

    /// [`Turn::has_come`], for the end of a pause that began when a pod's state last changed.
    pub fn has_waited(&self, pod: &PodFacts, pause: Duration) -> bool {
        let left = pause.saturating_sub(pod.since.elapsed());
        if !left.is_zero() {
            self.again_after(left);
        }
        left.is_zero()
    }

    /// [`Turn::has_waited`], for a pause that doubles with each earlier failure, up to `longest`.
    pub fn has_backed_off(&self, pod: &PodFacts, earlier: i64, longest: Duration) -> bool {
        /// A hundredth of the real components' first pause.
        const FIRST: Duration = Duration::from_millis(100);
        self.has_waited(
            pod,
            FIRST.saturating_mul(1 << earlier.clamp(0, 16)).min(longest),
        )
    }

    /// Whether a pod has been ready for as long as its workload asks.
    pub fn is_available(&self, pod: &PodFacts, workload: &Value) -> bool {
        let seconds = workload["spec"]["minReadySeconds"].as_i64().unwrap_or(0);
        pod.available_from(seconds)
            .is_some_and(|time| seconds == 0 || self.has_come(time))
    }
}

impl<'a> Client<'a> {
    /// One of the controller manager's controllers.
    pub fn controller(cluster: &'a Cluster, name: &'a str) -> Client<'a> {
        let component = match name {
            "daemon-set-controller" => "daemonset-controller",
            "persistent-volume-binder" => "persistentvolume-controller",
            name => name,
        };
        let writer = match name {
            "tokens-controller" => {
                let user = User::new("system:kube-controller-manager", &[User::AUTHENTICATED]);
                cluster.server.as_user(user, "kube-controller-manager")
            }
            name => cluster.server.as_controller(name),
        };
        Client {
            cluster,
            writer,
            component,
        }
    }

    pub fn scheduler(cluster: &'a Cluster) -> Client<'a> {
        let user = User::new("system:kube-scheduler", &[User::AUTHENTICATED]);
        let writer = cluster.server.as_user(user, "kube-scheduler");
        Client {
            cluster,
            writer,
            component: "default-scheduler",
        }
    }

    pub fn kubelet(cluster: &'a Cluster, node: &str) -> Client<'a> {
        let user = User::new(
            &format!("system:node:{node}"),
            &["system:nodes", User::AUTHENTICATED],
        );
        let writer = cluster.server.as_user(user, "kubelet");
        Client {
            cluster,
            writer,
            component: "kubelet",
        }
    }

    fn table_of(&self, object: &Value) -> Result<&'a Table, Status> {
        let kind =
            Kind::of(object).ok_or_else(|| Status::internal("an object without its kind"))?;
        Ok(self.cluster.table(kind))
    }

    /// Returns the object as it was stored.
    pub async fn create(&self, kind: Kind, object: Value) -> Result<Value, Status> {
        let table = self.cluster.table(kind);
        let item = self.writer.create(table, object).await?;
        self.cluster.directory.serving(table).tree(&item)
    }

    /// Writes what has been made of an object that was read, unless it is the same. It is a conflict if the
    /// object has changed since. Returns whether there was anything to write.
    pub async fn replace(
        &self,
        old: &Value,
        mut new: Value,
        subresource: &str,
    ) -> Result<bool, Status> {
        let table = self.table_of(old)?;
        table
            .resource()
            .rules
            .coerce(&mut new)
            .map_err(Status::internal)?;
        if new == *old {
            return Ok(false);
        }
        let put = |stored: &mut Value| {
            *stored = new.clone();
            Ok(())
        };
        unless_gone(
            self.writer
                .edit(table, old.metadata(), subresource, put)
                .await,
        )
        .map(|()| true)
    }

    /// Changes an object as it is at this moment, if it is still there.
    pub async fn edit(
        &self,
        object: &Value,
        subresource: &str,
        edit: impl Fn(&mut Value) + Send + Sync,
    ) -> Result<(), Status> {
        let edit = |object: &mut Value| {
            edit(object);
            Ok(())
        };
        unless_gone(
            self.writer
                .edit(self.table_of(object)?, object.metadata(), subresource, edit)
                .await,
        )
    }

    /// Deletes an object, and leaves its dependents to the garbage collector.
    pub async fn delete(&self, object: &Value) -> Result<(), Status> {
        self.delete_with(object, value!({"propagationPolicy": "Background"}))
            .await
    }

    pub async fn delete_with(&self, object: &Value, options: Value) -> Result<(), Status> {
        unless_gone(
            self.writer
                .delete(self.table_of(object)?, object.metadata(), options)
                .await,
        )
    }

    pub async fn report(&self, about: &Value, reason: &str, message: impl Display) {
        self.record(about, "Normal", reason, message.to_string())
            .await;
    }

    pub async fn warn(&self, about: &Value, reason: &str, message: impl Display) {
        self.record(about, "Warning", reason, message.to_string())
            .await;
    }

    async fn record(&self, about: &Value, level: &str, reason: &str, mut message: String) {
        let mut event =
            value!({"type": level, "reason": reason, "reportingComponent": self.component});
        // The scheduler alone writes events of the newer form.
        if self.component == "default-scheduler" {
            message.truncate(message.floor_char_boundary(1024));
            event.set(
                "action",
                match reason {
                    "Scheduled" => "Binding",
                    "Preempted" => "Preempting",
                    _ => "Scheduling",
                },
            );
            event.set("reportingInstance", self.component);
        }
        event.set("message", message);
        Box::pin(self.cluster.recorder.record(&self.writer, about, event)).await;
    }
}
