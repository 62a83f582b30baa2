//! Makes many requests, and times them.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};

use crate::Outcome;

pub(crate) const IN_FLIGHT: usize = 64;

/// The times that some requests took, in order of length.
pub(crate) struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn new(mut times: Vec<Duration>) -> Latencies {
        times.sort();
        Latencies(times)
    }

    pub fn p99_ms(&self) -> f64 {
        self.0
            .get(self.0.len() * 99 / 100)
            .map_or(0.0, |time| time.as_secs_f64() * 1e3)
    }
}

/// Makes a request for each number, with `in_flight` under way at once.
pub(crate) async fn drive(
    numbers: std::ops::Range<usize>,
    in_flight: usize,
    request: impl AsyncFn(usize) -> Outcome,
) -> Outcome<Latencies> {
    let timed = async |number| {
        let began = Instant::now();
        request(number).await.map(|()| began.elapsed())
    };
    futures_util::stream::iter(numbers)
        .map(&timed)
        .buffer_unordered(in_flight)
        .try_collect()
        .await
        .map(Latencies::new)
}

/// Makes a request for each number, one each `interval`. Its time counts from when it was due.
pub(crate) async fn pace(
    numbers: std::ops::Range<usize>,
    interval: Duration,
    request: impl AsyncFn(usize) -> Outcome,
) -> Outcome<Latencies> {
    let began = Instant::now();
    let when_due = async |(turn, number)| {
        let due: Instant = began + interval * turn;
        if due > Instant::now() {
            tokio::time::sleep_until(due.into()).await;
        }
        (due, number)
    };
    let timed =
        async |(due, number): (Instant, usize)| request(number).await.map(|()| due.elapsed());
    let turns = futures_util::stream::iter((0..).zip(numbers));
    let times = turns
        .then(&when_due)
        .map(&timed)
        .buffer_unordered(64 * IN_FLIGHT)
        .try_collect();
    times.await.map(Latencies::new)
}
