//! Memory and disk use while a constant set of objects is rewritten.

use std::time::{Duration, Instant};

use crate::load::{IN_FLIGHT, drive};
use crate::server::{Programs, Server};
use crate::{Options, Outcome};

const CHURNED_PODS: usize = 2000;

/// Rewrites a constant set of pods, a round each second, and reports each minute.
pub(crate) async fn run(options: &Options) -> Outcome {
    let mut server = Server::new(Programs::embedded(options.program()?), 0)?;
    server.start_afresh(CHURNED_PODS).await?;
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
