//! pintle alone: at Kubernetes' published limits, and under long churn.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use pintle_value::Value;

use crate::api::{Api, JSON, Latencies, PODS, PROTOBUF, drive};
use crate::server::{Programs, Server};
use crate::{Options, Outcome};

const IN_FLIGHT: usize = 64;
/// As a kubelet's.
const LEASE_INTERVAL: Duration = Duration::from_secs(10);
/// How many pods each checkpoint writes and reads.
const SAMPLE: usize = 10_000;
const CHURNED_PODS: usize = 2000;

/// What the simulated kubelets have seen.
#[derive(Default)]
struct Kubelets {
    watching: Cell<usize>,
    frames: Cell<usize>,
    renewals: RefCell<Vec<Duration>>,
}

impl Kubelets {
    /// On a connection of its own, watches one node's pods and renews its lease, until something fails.
    async fn run(&self, api: Api, node: usize, nodes: usize) -> Outcome {
        // Starts are spread over one interval, and so are all later renewals.
        let start =
            tokio::time::Instant::now() + LEASE_INTERVAL.mul_f64(node as f64 / nodes as f64);
        let mut ticks = tokio::time::interval_at(start, LEASE_INTERVAL);
        ticks.tick().await;
        let mut events = api
            .open(
                "GET",
                &format!("/api/v1/pods?watch=1&fieldSelector=spec.nodeName%3Dnode-{node}"),
                PROTOBUF,
                &Value::Null,
            )
            .await?;
        self.watching.set(self.watching.get() + 1);
        let watching = async {
            while events.frame().await.transpose()?.is_some() {
                self.frames.set(self.frames.get() + 1);
            }
            Err(format!("the watch of node {node} ended").into())
        };
        let renewing = async {
            let mut version = String::new();
            for renewal in 0.. {
                let began = Instant::now();
                version = api.renew_lease(node, renewal, &version).await?;
                self.renewals.borrow_mut().push(began.elapsed());
                ticks.tick().await;
            }
            Ok(())
        };
        tokio::select! { outcome = watching => outcome, outcome = renewing => outcome }
    }
}

pub(crate) async fn run(options: &Options) -> Outcome {
    let (mut server, nodes, pods) = (
        Server::new(Programs::Pintle(options.program()?))?,
        options.nodes,
        options.pods.unwrap_or(150_000),
    );
    server.start_afresh().await?;
    let kubelets = Kubelets::default();
    let filling = async {
        tokio::time::sleep(LEASE_INTERVAL + Duration::from_secs(1)).await;
        println!("{} nodes are watching.\n", kubelets.watching.get());
        println!(
            "| Pods | Memory, MiB | Write and event, CPU µs | Page of 500, CPU ms | Write p99, ms | Get p99, ms | Lease p99, ms |"
        );
        println!("|--:|--:|--:|--:|--:|--:|--:|");
        let (api, mut stored) = (server.api(), 0);
        for goal in [SAMPLE, 100_000]
            .into_iter()
            .filter(|goal| *goal < pods)
            .chain([pods])
        {
            let add = async |number| {
                api.create_pod(number, number % nodes)
                    .await
                    .and(api.report_pod(number, 0).await)
            };
            drive(stored..goal, IN_FLIGHT, add).await?;
            stored = goal;
            checkpoint(&server, &kubelets, stored).await?;
        }
        println!(
            "\nThe nodes received {} frames of events.",
            kubelets.frames.get()
        );
        Ok(())
    };
    tokio::select! {
        outcome = try_join_all((0..nodes).map(|node| kubelets.run(server.api(), node, nodes))) => outcome.map(drop),
        outcome = filling => outcome,
    }
}

async fn checkpoint(server: &Server, kubelets: &Kubelets, pods: usize) -> Outcome {
    let (api, sample) = (server.api(), SAMPLE.min(pods));
    let spread = |number: usize| number * (pods / sample);
    kubelets.renewals.take();
    let (write_cost, writes) = server
        .cost(
            sample,
            drive(0..sample, IN_FLIGHT, async |number| {
                api.report_pod(spread(number), pods).await
            }),
        )
        .await?;
    let gets = drive(0..sample, IN_FLIGHT, async |number| {
        api.get(&format!("{PODS}/pod-{}", spread(number)), JSON)
            .await
    })
    .await?;
    let first_page = api
        .read("GET", "/api/v1/pods?limit=500", &Value::Null)
        .await?;
    let next_page = format!(
        "/api/v1/pods?limit=500&continue={}",
        first_page.metadata()["continue"].text()
    );
    let (page_cost, _) = server
        .cost(
            200,
            drive(0..200, 1, async |_| api.get(&next_page, PROTOBUF).await),
        )
        .await?;
    let leases = Latencies::new(kubelets.renewals.take());
    let (memory, [writes, gets, leases]) = (
        server.memory_mib(),
        [writes, gets, leases].map(|times| times.p99_ms()),
    );
    println!(
        "| {pods} | {memory:.0} | {:.0} | {page_cost:.1} | {writes:.1} | {gets:.1} | {leases:.1} |",
        write_cost * 1e3
    );
    Ok(())
}

/// Rewrites a constant set of pods, a round each second, and reports each minute.
pub(crate) async fn churn(options: &Options) -> Outcome {
    let mut server = Server::new(Programs::Pintle(options.program()?))?;
    server.start_afresh().await?;
    let api = server.api();
    drive(0..CHURNED_PODS, IN_FLIGHT, async |number| {
        api.create_pod(number, number % 100).await
    })
    .await?;
    println!("| Minute | Writes | Memory, MiB | Disk, MiB |\n|--:|--:|--:|--:|");
    let (began, mut rounds, mut ticks) = (
        Instant::now(),
        0,
        tokio::time::interval(Duration::from_secs(1)),
    );
    for minute in 1..=options.minutes {
        while began.elapsed().as_secs() < 60 * minute {
            ticks.tick().await;
            rounds += 1;
            drive(0..CHURNED_PODS, IN_FLIGHT, async |number| {
                api.report_pod(number, rounds).await
            })
            .await?;
        }
        println!(
            "| {minute} | {} | {:.1} | {:.1} |",
            rounds * CHURNED_PODS,
            server.memory_mib(),
            server.disk_mib()?
        );
    }
    Ok(())
}
