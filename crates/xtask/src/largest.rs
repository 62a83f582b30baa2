//! pintle alone, at the size of the largest cluster that has been reported.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use pintle_value::Value;

use crate::api::{JSON, LEASES, PROTOBUF};
use crate::kubelets::{LEASE_INTERVAL, pods_of};
use crate::load::{IN_FLIGHT, drive, pace};
use crate::renewals::Renewals;
use crate::server::{Programs, Server};
use crate::{Options, Outcome, objects, pods};

/// How many connections the nodes share.
const CONNECTIONS: usize = 16;
/// How often each node renews its lease while it is timed.
const ROUNDS: usize = 6;
/// Meanwhile, a pod is patched, another is read and a node's pods are listed this often.
const OTHER_INTERVAL: Duration = Duration::from_millis(20);

struct Nodes {
    connections: Vec<Renewals>,
    /// Of each one's lease.
    versions: Vec<RefCell<String>>,
}

impl Nodes {
    /// Each has its turn in the order of their numbers, round after round.
    async fn renew(&self, turn: usize) -> Outcome {
        let (node, round) = (turn % self.versions.len(), turn / self.versions.len());
        let version = self.versions[node].take();
        let connection = &self.connections[node % CONNECTIONS];
        self.versions[node].replace(connection.renew(node, round, &version).await?);
        Ok(())
    }
}

async fn connect(server: &Server) -> Outcome<Vec<Renewals>> {
    try_join_all((0..CONNECTIONS).map(|_| Renewals::connect(server))).await
}

pub(crate) async fn run(options: &Options) -> Outcome {
    let (count, pods) = (
        options.nodes.unwrap_or(130_000),
        options.pods.unwrap_or(1_000_000),
    );
    let mut server = Server::new(Programs::embedded(options.program()?), count)?;
    server.start_afresh(pods).await?;
    let (api, mut nodes) = (
        server.api(),
        Nodes {
            connections: connect(&server).await?,
            versions: vec![RefCell::default(); count],
        },
    );
    let row = |name: &str, figure: f64| println!("| {name} | {figure:.1} |");
    println!("| {count} nodes and {pods} pods | |\n|---|--:|");
    let join = async |node| {
        api.as_node(node)
            .send("POST", "/api/v1/nodes", JSON, &objects::node(node))
            .await?;
        nodes.renew(node).await
    };
    drive(0..count, IN_FLIGHT, join).await?;
    drive(0..pods, 4 * IN_FLIGHT, async |number| {
        api.run_pod(number, number % count).await
    })
    .await?;
    api.get(&pods_of(0), PROTOBUF).await?;
    row("Memory when filled, MiB", server.memory_mib());
    row("Disk, MiB", server.disk_mib()?);

    // The server has closed the connections that were idle meanwhile.
    nodes.connections = connect(&server).await?;
    // The controller manager watches every lease.
    let path = format!(
        "{LEASES}?watch=1&resourceVersion={}",
        nodes.versions[count - 1].borrow()
    );
    let mut events = server
        .api()
        .open("GET", &path, PROTOBUF, &Value::Null)
        .await?;
    let watching = async {
        while events.frame().await.transpose()?.is_some() {}
        Err("the watch of the leases ended".into())
    };
    let others = ROUNDS * LEASE_INTERVAL.div_duration_f64(OTHER_INTERVAL) as usize;
    let spread = |turn: usize| turn * pods / others;
    let working = async {
        tokio::try_join!(
            pace(
                count..count * (1 + ROUNDS),
                LEASE_INTERVAL / count as u32,
                async |turn| nodes.renew(turn).await
            ),
            pace(0..others, OTHER_INTERVAL, async |turn| api
                .report_pod(spread(turn), 1 + turn)
                .await),
            pace(0..others, OTHER_INTERVAL, async |turn| api
                .get(&pods::path(spread(turn)), PROTOBUF)
                .await),
            pace(0..others, OTHER_INTERVAL, async |turn| api
                .get(&pods_of(turn % count), PROTOBUF)
                .await),
        )
    };
    let (began, requests) = (Instant::now(), ROUNDS * count + 3 * others);
    let both = async {
        tokio::select! { outcome = watching => outcome, outcome = working => outcome }
    };
    let (cost, (leases, writes, gets, lists)) = server.cost(requests, both).await?;
    row(
        "Requests a second",
        requests as f64 / began.elapsed().as_secs_f64(),
    );
    row("CPU for each, µs", cost * 1e3);
    row("Lease renewal p99, ms", leases.p99_ms());
    row("Pod patch p99, ms", writes.p99_ms());
    row("Pod get p99, ms", gets.p99_ms());
    row("A node's pods p99, ms", lists.p99_ms());
    row("Peak memory, MiB", server.peak_memory_mib());

    let restart = server.start().await?;
    row("Restart after a kill, s", restart.as_secs_f64());
    let began = Instant::now();
    server.api().get(&pods_of(0), PROTOBUF).await?;
    row(
        "First list of a node's pods after it, s",
        began.elapsed().as_secs_f64(),
    );
    row("Peak memory after it, MiB", server.peak_memory_mib());
    Ok(())
}
