//! The headline figures, for pintle and for kube-apiserver with etcd, one after the other.

use std::time::{Duration, Instant};

use crate::api::{JSON, PODS, PROTOBUF};
use crate::load::{IN_FLIGHT, drive};
use crate::server::{Programs, Server};
use crate::{Options, Outcome, chart};

const NODES: usize = 100;
const LISTS: usize = 10;
/// How long a new server is left to settle before its idle memory is read.
const SETTLING: Duration = Duration::from_secs(10);

/// Each measure's name and value. Less is better in all.
type Figures = Vec<(&'static str, f64)>;

pub(crate) async fn run(options: &Options) -> Outcome {
    let pods = options.pods.unwrap_or(10_000).max(IN_FLIGHT);
    let own = measure(Programs::Pintle(options.program()?), pods).await?;
    let Some((apiserver, etcd)) = options.kube_apiserver.clone().zip(options.etcd.clone()) else {
        println!("| Measure | pintle |\n|---|--:|");
        own.iter()
            .for_each(|(name, value)| println!("| {name} | {value:.3} |"));
        return Ok(());
    };
    let reference = measure(Programs::Reference { apiserver, etcd }, pods).await?;
    println!("| Measure | kube-apiserver and etcd | pintle | Ratio |\n|---|--:|--:|--:|");
    let mut ratios = Vec::new();
    for ((name, own), (_, reference)) in own.into_iter().zip(reference) {
        println!(
            "| {name} | {reference:.3} | {own:.3} | {:.1} |",
            reference / own
        );
        ratios.push((name, reference / own));
    }
    options
        .chart
        .iter()
        .try_for_each(|path| Ok(std::fs::write(path, chart::bars(&ratios))?))
}

async fn measure(programs: Programs, pods: usize) -> Outcome<Figures> {
    let mut server = Server::new(programs)?;
    let mut figures = vec![(
        "start, ms",
        server.start_afresh().await?.as_secs_f64() * 1e3,
    )];
    tokio::time::sleep(SETTLING).await;
    figures.push(("idle memory, MiB", server.memory_mib()));

    let api = server.api();
    let create = drive(0..pods, IN_FLIGHT, async |number| {
        api.create_pod(number, number % NODES).await
    });
    figures.push(("pod create, CPU ms", server.cost(pods, create).await?.0));
    let report = drive(0..pods, IN_FLIGHT, async |number| {
        api.report_pod(number, 0).await
    });
    figures.push(("status patch, CPU ms", server.cost(pods, report).await?.0));
    figures.push(("memory with the pods, MiB", server.memory_mib()));
    let get = drive(0..pods, IN_FLIGHT, async |number| {
        api.get(&format!("{PODS}/pod-{number}"), JSON).await
    });
    figures.push(("get, CPU ms", server.cost(pods, get).await?.0));

    // With an old etcd, kube-apiserver serves only these lists from its cache, which is its better path.
    for (name, query, accept, count) in [
        ("list as JSON, CPU ms", "", JSON, LISTS),
        ("list as protobuf, CPU ms", "", PROTOBUF, LISTS),
        (
            "list by label, CPU ms",
            "&labelSelector=slice%3Ds0",
            JSON,
            20 * LISTS,
        ),
    ] {
        let path = format!("{PODS}?resourceVersion=0{query}");
        figures.push((
            name,
            server
                .cost(
                    count,
                    drive(0..count, 2, async |_| api.get(&path, accept).await),
                )
                .await?
                .0,
        ));
    }

    let rounds = pods / IN_FLIGHT;
    let renew = drive(0..IN_FLIGHT, IN_FLIGHT, async |node| {
        let mut version = String::new();
        for renewal in 0..rounds {
            version = api.renew_lease(node, renewal, &version).await?;
        }
        Ok(())
    });
    figures.push((
        "lease renewal, CPU ms",
        server.cost(rounds * IN_FLIGHT, renew).await?.0,
    ));
    let apply = drive(0..pods / 4, IN_FLIGHT, async |number| {
        api.apply_deployment(number % 256, number).await
    });
    figures.push(("apply, CPU ms", server.cost(pods / 4, apply).await?.0));

    let began = Instant::now();
    server.start().await?;
    server.admin().get(PODS, JSON).await?;
    figures.push(("restart and list, ms", began.elapsed().as_secs_f64() * 1e3));
    Ok(figures)
}
