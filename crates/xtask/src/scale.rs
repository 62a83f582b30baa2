//! pintle alone, at Kubernetes' published limits.

use std::time::Duration;

use pintle_value::Value;

use crate::api::{JSON, PODS, PROTOBUF};
use crate::kubelets::{Kubelets, pods_of};
use crate::load::{IN_FLIGHT, drive, pace};
use crate::server::{Programs, Server};
use crate::{Options, Outcome, pods};

/// How many pods each checkpoint writes and reads.
const SAMPLE: usize = 10_000;
const LISTS: usize = 1000;
/// How many pods the node has whose pods are listed.
const LISTED: usize = 30;
/// The time between writes, and between gets, under a steady load.
const STEADY: Duration = Duration::from_millis(1);
const COLUMNS: [&str; 11] = [
    "Pods",
    "Memory, MiB",
    "Write and event, CPU µs",
    "Page of 500, CPU ms",
    "A node's pods, CPU ms",
    "An owner's pods, CPU ms",
    "Write p99, ms",
    "Get p99, ms",
    "Lease p99, ms",
    "Write p99 flat out, ms",
    "Lease p99 flat out, ms",
];

pub(crate) async fn run(options: &Options) -> Outcome {
    let (nodes, pods) = (
        options.nodes.unwrap_or(5000),
        options.pods.unwrap_or(150_000),
    );
    let mut server = Server::new(Programs::embedded(options.program()?), 0)?;
    server.start_afresh(pods).await?;
    let kubelets = Kubelets::start(&server, nodes).await?;
    tokio::select! {
        failure = kubelets.next_report() => failure,
        outcome = fill(&server, &kubelets, nodes, pods) => outcome,
    }
}

async fn fill(server: &Server, kubelets: &Kubelets, nodes: usize, pods: usize) -> Outcome {
    println!(
        "| {} |\n|{}",
        COLUMNS.join(" | "),
        "--:|".repeat(COLUMNS.len())
    );
    let (api, mut stored) = (server.api(), 0);
    let on_the_way = [SAMPLE, 100_000].into_iter().filter(|goal| *goal < pods);
    for goal in on_the_way.chain([pods]) {
        // The first node has the same pods at every size.
        let node = |number| {
            if number < LISTED {
                0
            } else {
                1 + number % (nodes - 1).max(1)
            }
        };
        let add = async |number| api.run_pod(number, node(number)).await;
        drive(stored..goal, IN_FLIGHT, add).await?;
        stored = goal;
        checkpoint(server, kubelets, stored).await?;
    }
    Ok(())
}

async fn checkpoint(server: &Server, kubelets: &Kubelets, pods: usize) -> Outcome {
    let (api, sample) = (server.api(), SAMPLE.min(pods));
    let spread = |number: usize| number * (pods / sample);
    let get = async |number| api.get(&pods::path(spread(number)), JSON).await;
    // Each round reports another number of restarts, so that every patch is a change.
    let write = async |number| api.report_pod(spread(number), pods).await;
    let write_again = async |number| api.report_pod(spread(number), pods + 1).await;

    kubelets.take_renewals().await;
    let (writes, gets) =
        tokio::try_join!(pace(0..sample, STEADY, write), pace(0..sample, STEADY, get))?;
    let leases = kubelets.take_renewals().await;
    let flat_out = drive(0..sample, IN_FLIGHT, write_again);
    let (write_cost, busy_writes) = server.cost(sample, flat_out).await?;
    let busy_leases = kubelets.take_renewals().await;

    let first_page = api
        .read("GET", "/api/v1/pods?limit=500", &Value::Null)
        .await?;
    let token = first_page.metadata()["continue"].text();
    let list_cost = async |path: String| {
        // The first of a kind makes the lookup that the others use.
        api.get(&path, PROTOBUF).await?;
        let lists = drive(0..LISTS, 1, async |_| api.get(&path, PROTOBUF).await);
        server.cost(LISTS, lists).await.map(|(cost, _)| cost)
    };
    let page_cost = list_cost(format!("/api/v1/pods?limit=500&continue={token}")).await?;
    let node_cost = list_cost(pods_of(0)).await?;
    let owner_cost = list_cost(format!("{PODS}?labelSelector={}", pods::siblings(99))).await?;

    let (memory, write_cost) = (server.memory_mib(), write_cost * 1e3);
    let p99s = [writes, gets, leases, busy_writes, busy_leases]
        .map(|times| format!("{:.1}", times.p99_ms()));
    println!(
        "| {pods} | {memory:.0} | {write_cost:.0} | {page_cost:.1} | {node_cost:.2} | {owner_cost:.2} | {} |",
        p99s.join(" | ")
    );
    Ok(())
}
