//! Gives each object to the controller that looks after it.

use pintle_controllers::{Controller, Queue, Source, Wake};
use pintle_value::Status;

use crate::cluster::{Cluster, Kind, Task, Turn};
use crate::tokens::Signer;
use crate::{budgets, network, nodes, scheduling, volumes, workloads};

pub(crate) struct Duties {
    pub cluster: Cluster,
    pub signer: Signer,
}

impl Controller for Duties {
    type Key = Task;

    fn sources(&self) -> Vec<Source<Task>> {
        let source = |kind: &Kind| Source::Table(self.cluster.table(*kind).clone());
        Kind::ALL.iter().map(source).collect()
    }

    fn observe(&self, _: Wake<'_>, _: &Queue<Task>) {
        drop(self.cluster.world());
    }

    async fn reconcile(&self, task: &Task, _: &Queue<Task>) -> Result<(), Status> {
        let turn = &Turn::new(&self.cluster, task);
        let Some(object) = turn.get(task.kind, &task.name)? else {
            return Ok(());
        };
        let outcome = match task.kind {
            Kind::Pod => Box::pin(tend_pod(turn, object)).await,
            Kind::Node => Box::pin(nodes::tend(turn, object)).await,
            Kind::Deployment => Box::pin(workloads::roll_out(turn, object)).await,
            Kind::ReplicaSet | Kind::ReplicationController => {
                Box::pin(workloads::replicate(turn, object)).await
            }
            Kind::StatefulSet => Box::pin(workloads::keep_members(turn, object)).await,
            Kind::DaemonSet => Box::pin(workloads::cover_nodes(turn, object)).await,
            Kind::Job => Box::pin(workloads::run_job(turn, object)).await,
            Kind::CronJob => Box::pin(workloads::start_jobs(turn, object)).await,
            Kind::Service => Box::pin(network::publish(turn, object)).await,
            Kind::Endpoints => Box::pin(network::mirror(turn, object)).await,
            Kind::PodDisruptionBudget => Box::pin(budgets::count(turn, object)).await,
            Kind::PersistentVolumeClaim => Box::pin(volumes::bind(turn, object)).await,
            Kind::PersistentVolume => Box::pin(volumes::reclaim(turn, object)).await,
            Kind::Secret => Box::pin(self.signer.fill(turn, object)).await,
            Kind::ControllerRevision
            | Kind::EndpointSlice
            | Kind::StorageClass
            | Kind::ServiceAccount
            | Kind::ConfigMap => Ok(()),
        };
        // Whatever it could not create would only have been deleted.
        outcome.or_else(|status| {
            if turn.is_namespace_ending() {
                Ok(())
            } else {
                Err(status)
            }
        })
    }

    fn describe(&self, task: &Task) -> String {
        format!(
            "look after the {:?} {}",
            task.kind,
            pintle_registry::key(&task.namespace, &task.name)
        )
    }
}

async fn tend_pod(turn: &Turn<'_>, pod: pintle_value::Value) -> Result<(), Status> {
    if workloads::let_go_of_stray(turn, &pod).await? {
        return Ok(());
    }
    volumes::claim_ephemeral(turn, &pod).await?;
    if pod["spec"]["nodeName"].is_zero() {
        scheduling::schedule(turn, pod).await
    } else {
        nodes::host(turn, pod).await
    }
}
