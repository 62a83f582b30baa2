//! The headline figures, for pintle on both stores and for kube-apiserver, one after the other.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::api::{JSON, PODS, PROTOBUF};
use crate::load::{IN_FLIGHT, drive};
use crate::server::{Programs, Server};
use crate::{Options, Outcome, chart, pods};

const NODES: usize = 100;
const LISTS: usize = 10;
/// How long a new server is left to settle before its idle memory is read.
const SETTLING: Duration = Duration::from_secs(10);

/// Each measure's name and value. Less is better in all.
type Figures = Vec<(&'static str, f64)>;

pub(crate) async fn run(options: &Options) -> Outcome {
    let pods = options.pods.unwrap_or(10_000).max(IN_FLIGHT);
    let program = options.program()?;
    let own = measure(Programs::embedded(program.clone()), pods).await?;
    let (Some(apiserver), etcd @ Some(_)) = (options.kube_apiserver.clone(), &options.etcd) else {
        println!("| Measure | pintle |\n|---|--:|");
        own.iter()
            .for_each(|(name, value)| println!("| {name} | {value:.3} |"));
        return Ok(());
    };
    let on_etcd = async |server| {
        measure(
            Programs {
                server,
                etcd: etcd.clone(),
            },
            pods,
        )
        .await
    };
    let (shared, reference) = (on_etcd(program).await?, on_etcd(apiserver).await?);
    println!(
        "| Measure | kube-apiserver and etcd | pintle | Ratio | pintle and etcd | Ratio |\n|---|--:|--:|--:|--:|--:|"
    );
    let mut ratios = Vec::new();
    for (((name, own), (_, shared)), (_, reference)) in own.into_iter().zip(shared).zip(reference) {
        println!(
            "| {name} | {reference:.3} | {own:.3} | {:.1} | {shared:.3} | {:.1} |",
            reference / own,
            reference / shared
        );
        ratios.push((name, reference / own));
    }
    options
        .chart
        .iter()
        .try_for_each(|path| Ok(std::fs::write(path, chart::bars(&ratios))?))
}

async fn measure(programs: Programs, pods: usize) -> Outcome<Figures> {
    let mut server = Server::new(programs, IN_FLIGHT)?;
    let mut figures = vec![(
        "start, ms",
        server.start_afresh(pods).await?.as_secs_f64() * 1e3,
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
        api.get(&pods::path(number), JSON).await
    });
    figures.push(("get, CPU ms", server.cost(pods, get).await?.0));

    // With an old etcd, kube-apiserver serves only these lists from its cache, which is its better path.
    let gzip = api.with_gzip();
    for (name, api, query, accept, count) in [
        (
            "list as protobuf with gzip, CPU ms",
            &gzip,
            "",
            PROTOBUF,
            LISTS,
        ),
        ("list as protobuf, CPU ms", &api, "", PROTOBUF, LISTS),
        ("repeated list as JSON, CPU ms", &api, "", JSON, LISTS),
        (
            "repeated list by label, CPU ms",
            &api,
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

    // Pods that have just changed have no JSON from earlier reads.
    drive(0..pods, IN_FLIGHT, async |number| {
        api.report_pod(number, 1).await
    })
    .await?;
    tokio::time::sleep(SETTLING).await;
    let path = format!("{PODS}?resourceVersion=0");
    figures.push((
        "first list as JSON, CPU ms",
        server.cost(1, api.get(&path, JSON)).await?.0,
    ));

    let rounds = pods / IN_FLIGHT;
    let versions: Vec<Cell<String>> = (0..IN_FLIGHT).map(|_| Cell::default()).collect();
    let renew = async |node: usize, renewals: Range<usize>| {
        let (api, mut version) = (api.as_node(node), versions[node].take());
        for renewal in renewals {
            version = api.renew_lease(node, renewal, &version).await?;
        }
        versions[node].set(version);
        Ok(())
    };
    let renewals = drive(0..IN_FLIGHT, IN_FLIGHT, async |node| {
        renew(node, 0..rounds).await
    });
    figures.push((
        "lease renewal, CPU ms",
        server.cost(rounds * IN_FLIGHT, renewals).await?.0,
    ));
    let mixed = drive(0..IN_FLIGHT, IN_FLIGHT, async |client| {
        if client.is_multiple_of(2) {
            return renew(client, rounds..2 * rounds).await;
        }
        for round in 0..rounds {
            api.report_pod(client * rounds + round, 2).await?;
        }
        Ok(())
    });
    figures.push((
        "renewals and patches mixed, CPU ms",
        server.cost(rounds * IN_FLIGHT, mixed).await?.0,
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
