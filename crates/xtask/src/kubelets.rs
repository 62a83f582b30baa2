//! Simulated kubelets. They have a thread of their own, so that their latencies are not the load generator's.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use pintle_value::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::{Instant, interval_at};

use crate::Outcome;
use crate::api::{Api, PROTOBUF};
use crate::load::Latencies;
use crate::server::Server;

pub(crate) const LEASE_INTERVAL: Duration = Duration::from_secs(10);

/// How many connect at once. On a busy machine, more would outlast the time for a handshake.
static CONNECTING: Semaphore = Semaphore::const_new(16);

/// They stop when this is dropped.
pub(crate) struct Kubelets {
    runtime: Option<Runtime>,
    renewals: Arc<Mutex<Vec<Duration>>>,
    /// Each says when it has begun, and then only why it has failed.
    reports: Mutex<mpsc::Receiver<Outcome>>,
}

struct Kubelet {
    api: Api,
    node: usize,
    renewals: Arc<Mutex<Vec<Duration>>>,
    reports: mpsc::Sender<Outcome>,
}

impl Kubelets {
    /// Returns once all of them watch their pods.
    pub async fn start(server: &Server, nodes: usize) -> Outcome<Kubelets> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let (sender, receiver) = mpsc::channel(nodes.max(1));
        let renewals = Arc::<Mutex<_>>::default();
        for node in 0..nodes {
            let kubelet = Kubelet {
                api: server.api(),
                node,
                renewals: renewals.clone(),
                reports: sender.clone(),
            };
            // Starts are spread over one interval, and so are all later renewals.
            let start = Instant::now() + LEASE_INTERVAL.mul_f64(node as f64 / nodes as f64);
            runtime.spawn(async move { kubelet.reports.send(kubelet.run(start).await).await });
        }
        let kubelets = Kubelets {
            runtime: Some(runtime),
            renewals,
            reports: Mutex::new(receiver),
        };
        for _ in 0..nodes {
            kubelets.next_report().await?;
        }
        Ok(kubelets)
    }

    /// After the start, it returns only when one fails.
    pub async fn next_report(&self) -> Outcome {
        match self.reports.lock().await.recv().await {
            Some(report) => report,
            None => std::future::pending().await,
        }
    }

    /// How long the renewals since the last call took.
    pub async fn take_renewals(&self) -> Latencies {
        Latencies::new(std::mem::take(&mut *self.renewals.lock().await))
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.runtime
            .take()
            .into_iter()
            .for_each(Runtime::shutdown_background);
    }
}

/// The list of one node's pods.
pub(crate) fn pods_of(node: usize) -> String {
    format!("/api/v1/pods?fieldSelector=spec.nodeName%3Dnode-{node}")
}

impl Kubelet {
    /// On a connection of its own, watches one node's pods and renews its lease, until something fails.
    async fn run(&self, start: Instant) -> Outcome {
        let mut ticks = interval_at(start, LEASE_INTERVAL);
        ticks.tick().await;
        let path = pods_of(self.node) + "&watch=1";
        let turn = CONNECTING.acquire().await?;
        let mut events = self.api.open("GET", &path, PROTOBUF, &Value::Null).await?;
        drop(turn);
        self.reports
            .send(Ok(()))
            .await
            .map_err(|_| "the run is over")?;
        let watching = async {
            while events.frame().await.transpose()?.is_some() {}
            Err(format!("the watch of node {} ended", self.node).into())
        };
        let renewing = async {
            let mut version = String::new();
            for renewal in 0.. {
                let began = Instant::now();
                version = self.api.renew_lease(self.node, renewal, &version).await?;
                self.renewals.lock().await.push(began.elapsed());
                ticks.tick().await;
            }
            Ok(())
        };
        tokio::select! { outcome = watching => outcome, outcome = renewing => outcome }
    }
}
