//! The process's own metrics, where the system has a `/proc`.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use pintle_metrics::Metrics;

/// Linux reports times in these on every architecture.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) fn register(metrics: &Metrics) {
    let started = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    metrics
        .gauge(
            "process_start_time_seconds",
            "When the server started, in seconds since the epoch.",
            [],
        )
        .with([])
        .set(started.as_secs_f64());
    let cpu = metrics.counter("process_cpu_seconds_total", "User and system CPU time.", []);
    let resident = metrics.gauge("process_resident_memory_bytes", "Resident memory.", []);
    let open = metrics.gauge("process_open_fds", "Open file descriptors.", []);
    let most = metrics.gauge("process_max_fds", "The limit on open file descriptors.", []);
    metrics.on_scrape(move || {
        if let Some(seconds) = cpu_seconds() {
            let counter = cpu.with([]);
            counter.add(seconds - counter.get());
        }
        let readings = [
            (
                &resident,
                number_after("/proc/self/status", "VmRSS:").map(|kibibytes| kibibytes * 1024.0),
            ),
            (
                &open,
                fs::read_dir("/proc/self/fd")
                    .ok()
                    .map(|entries| entries.count() as f64),
            ),
            (&most, number_after("/proc/self/limits", "Max open files")),
        ];
        for (gauge, reading) in readings {
            reading.inspect(|value| gauge.with([]).set(*value));
        }
    });
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    user_and_system
        .map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND))
        .sum()
}

fn number_after(path: &str, label: &str) -> Option<f64> {
    fs::read_to_string(path)
        .ok()?
        .split_once(label)?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
