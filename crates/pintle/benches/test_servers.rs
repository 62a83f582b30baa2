//! How soon a `TestServer` answers, and what a hundred cost: `cargo bench -p pintle`. It reads `/proc`.

use std::time::Instant;

use pintle::TestServer;

const SERVERS: usize = 100;

fn resident_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(
        status
            .split_once("VmRSS:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()?
            / 1024.0,
    )
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let before = resident_mib();
    let mut servers = Vec::new();
    let mut times = Vec::new();
    for _ in 0..SERVERS {
        let began = Instant::now();
        let server = TestServer::start().await?;
        server.client().apiserver_version().await?;
        times.push(began.elapsed());
        servers.push(server);
    }
    let first = times[0];
    times.sort();
    println!(
        "to the first answer: {first:.1?} for the first server, median {:.1?}, slowest {:.1?}",
        times[SERVERS / 2],
        times[SERVERS - 1]
    );
    if let Some((before, after)) = before.zip(resident_mib()) {
        println!(
            "memory with {} at once: {:.2} MiB each",
            servers.len(),
            (after - before) / SERVERS as f64
        );
    }
    Ok(())
}
