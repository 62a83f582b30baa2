//! A request's line in the server's log.

use std::time::{Duration, Instant};

use http::header::USER_AGENT;
use parking_lot::Mutex;
use pintle_rest::{Call, LongQuery};

/// A request that takes longer gets a line whatever the verbosity, as upstream.
pub(super) const SLOW: Duration = Duration::from_millis(500);
/// How many lines of one sort a period may have.
const RATION: u32 = 20;
const PERIOD: Duration = Duration::from_secs(10);
const MAX_TEXT_BYTES: usize = 1024;

/// How a request ended.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub code: u16,
    pub elapsed: Duration,
    /// Of the reply's body.
    pub bytes: usize,
}

/// Each sort of line has its own ration, so that a flood of bad tokens hides no 500.
#[derive(Default)]
pub(super) struct RequestLog {
    refused: Mutex<Ration>,
    failed: Mutex<Ration>,
    slow: Mutex<Ration>,
}

#[derive(Default)]
struct Ration {
    began: Option<Instant>,
    used: u32,
    omitted: u64,
}

impl Ration {
    /// If a line may be written, how many were not since the last one.
    fn take(&mut self, now: Instant) -> Option<u64> {
        if self.began.is_none_or(|began| now - began >= PERIOD) {
            (self.began, self.used) = (Some(now), 0);
        }
        if self.used == RATION {
            self.omitted += 1;
            return None;
        }
        self.used += 1;
        Some(std::mem::take(&mut self.omitted))
    }
}

fn short(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

impl RequestLog {
    pub fn write(&self, call: &Call, ending: Ending) {
        let Ending {
            code,
            elapsed,
            bytes,
        } = ending;
        let cause = matches!(code, 401 | 500)
            .then(|| call.notes.take_explanation())
            .flatten();
        let warning = match code {
            401 if cause.is_some() => Some(("authentication failed", &self.refused)),
            _ if cause.is_some() => Some(("request failed", &self.failed)),
            _ if elapsed > SLOW && !call.info.is_long_running() => {
                Some(("slow request", &self.slow))
            }
            _ => None,
        };
        let warning = warning
            .and_then(|(message, ration)| Some((message, ration.lock().take(Instant::now())?)));
        if warning.is_none() && !tracing::event_enabled!(tracing::Level::DEBUG) {
            return;
        }
        let (method, path, peer) = (&call.head.method, short(call.head.uri.path()), call.peer);
        // A client that cannot authenticate may have put its token there.
        let query = Some(short(LongQuery::or_usual(&call.head)))
            .filter(|query| !query.is_empty() && code != 401);
        let (user, agent, audit_id) = (
            call.user.name.as_str(),
            short(call.header(USER_AGENT)),
            call.audit_id.as_str(),
        );
        let Some((message, omitted)) = warning else {
            let us = elapsed.as_micros() as u64;
            return tracing::debug!(%method, path, query, code, us, bytes, user, agent, %peer, audit_id, "request");
        };
        let steps = call.notes.steps();
        let steps = Vec::from_iter(
            steps
                .iter()
                .map(|(step, time)| format!("{step}={}ms", time.as_millis())),
        )
        .join(" ");
        let (ms, steps) = (
            elapsed.as_millis() as u64,
            Some(steps.as_str()).filter(|steps| !steps.is_empty()),
        );
        let (cause, omitted) = (
            cause.as_deref().map(short),
            (omitted > 0).then_some(omitted),
        );
        tracing::warn!(%method, path, query, code, ms, bytes, audit_id, user, agent, %peer, steps, cause, omitted, "{message}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_over_the_ration_are_counted() {
        let (mut ration, now) = (Ration::default(), Instant::now());
        assert_eq!((0..25).filter_map(|_| ration.take(now)).count(), 20);
        assert_eq!(
            [0, 0].map(|_| ration.take(now + PERIOD)),
            [Some(5), Some(0)]
        );
    }
}
