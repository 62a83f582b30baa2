//! How soon a simulated cluster has its pods, and what it costs.

use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use pintle_value::{Value, json, value};

use crate::api::{Api, JSON};
use crate::server::{Programs, Server};
use crate::{Options, Outcome};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const STARTS: usize = 21;
const IDLE: Duration = Duration::from_secs(10);

pub(crate) async fn run(options: &Options) -> Outcome {
    let mut server = Server::new(Programs::embedded(options.program()?), 0)?;
    let mut times = Vec::new();
    for _ in 0..STARTS {
        times.push(roll_out(&mut server, 3, 1, 3).await?);
    }
    times.sort();
    println!(
        "a new process with 3 replicas available: median {:.1?}, slowest {:.1?}",
        times[STARTS / 2],
        times[STARTS - 1]
    );
    for (deployments, replicas) in [(1, 10_000), (1000, 10)] {
        let time = roll_out(&mut server, 1000, deployments, replicas).await?;
        let (cpu, memory) = (server.cpu_ms() / 1e3, server.peak_memory_mib());
        println!(
            "1,000 nodes, {deployments} Deployments of {replicas}: {time:.1?}, {cpu:.1} s of CPU, at most {memory:.0} MiB"
        );
    }
    let rest = async {
        tokio::time::sleep(IDLE).await;
        Ok(())
    };
    // The first pause is for the memory that is given back after a burst.
    tokio::time::sleep(IDLE).await;
    println!(
        "idle for {IDLE:?}: {} ms of CPU",
        server.cost(1, rest).await?.0
    );
    Ok(())
}

/// The time from starting the process until every Deployment is available.
async fn roll_out(
    server: &mut Server,
    nodes: usize,
    deployments: usize,
    replicas: usize,
) -> Outcome<Duration> {
    server.kill();
    let began = Instant::now();
    server.simulate(nodes).await?;
    let api = server.admin();
    for number in 0..deployments {
        let labels = value!({"app": format!("web-{number}")});
        let container = value!({"name": "web", "image": "web:1", "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}});
        let template =
            value!({"metadata": {"labels": &labels}, "spec": {"containers": [container]}});
        let spec = value!({"replicas": replicas, "selector": {"matchLabels": &labels}, "template": template});
        api.send(
            "POST",
            DEPLOYMENTS,
            JSON,
            &value!({"metadata": {"name": &labels["app"]}, "spec": spec}),
        )
        .await?;
    }
    until_available(&api, deployments)
        .await
        .map(|()| began.elapsed())
}

async fn until_available(api: &Api, count: usize) -> Outcome {
    let mut events = api
        .open("GET", &format!("{DEPLOYMENTS}?watch=1"), JSON, &Value::Null)
        .await?;
    let (mut unread, mut available) = (Vec::new(), std::collections::HashSet::new());
    while available.len() < count {
        unread.extend(
            events
                .frame()
                .await
                .ok_or("the watch ended")??
                .into_data()
                .unwrap_or_default(),
        );
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let deployment = &json::parse(unread.drain(..=end).as_slice())?["object"];
            if deployment["status"]["availableReplicas"] == deployment["spec"]["replicas"] {
                available.insert(deployment.name().to_owned());
            }
        }
    }
    Ok(())
}
