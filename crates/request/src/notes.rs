//! What the layers note down about a request on its way.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use http::HeaderValue;
use parking_lot::Mutex;
use pintle_value::{Str, Value};

use crate::user::User;

/// Past this many warnings, later ones are dropped, so that a reply's headers stay small.
const MAX_WARNINGS: usize = 128;
const MAX_STEPS: usize = 64;

/// Warnings for the client, annotations for the audit log, and timings for the slow-request log.
#[derive(Debug, Default)]
pub struct Notes {
    /// Where the request comes from.
    pub origin: Origin,
    is_audited: bool,
    body_weight: AtomicUsize,
    inner: Mutex<Inner>,
}

/// Where a request comes from. For the server's own writes, all is `None`.
#[derive(Debug, Default)]
pub struct Origin {
    /// The other end of its connection.
    pub peer: Option<IpAddr>,
    /// Its `User-Agent`.
    pub agent: Option<HeaderValue>,
    /// Who sent it, if it acts as someone else.
    pub sender: Option<Arc<User>>,
}

#[derive(Debug, Default)]
struct Inner {
    explanation: Option<String>,
    warnings: Vec<String>,
    annotations: Vec<(String, String)>,
    steps: Vec<(Str, Duration)>,
    /// Each run of a step, with its start. It is kept only for a trace.
    timeline: Option<Vec<(Str, Instant, Duration)>>,
    received: Option<Value>,
}

impl Notes {
    /// Notes that keep annotations only if `is_audited`.
    pub fn new(is_audited: bool) -> Notes {
        Notes {
            is_audited,
            ..Notes::default()
        }
    }

    /// Whether annotations are kept, and so worth composing.
    pub fn is_audited(&self) -> bool {
        self.is_audited
    }

    /// Adds a warning to the reply, once.
    pub fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        let warnings = &mut self.inner.lock().warnings;
        if !warning.is_empty() && warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Annotates the audit event. The first value of a key stays.
    pub fn annotate(&self, key: &str, value: impl std::fmt::Display) {
        if !self.is_audited {
            return;
        }
        let annotations = &mut self.inner.lock().annotations;
        if !annotations.iter().any(|(known, _)| known == key) {
            annotations.push((key.into(), value.to_string()));
        }
    }

    /// Records that a step, such as `queue` or a webhook, ran from `began` until this moment. Repeats add up.
    pub fn spent(&self, step: &str, began: Instant) {
        let time = began.elapsed();
        let Inner {
            steps, timeline, ..
        } = &mut *self.inner.lock();
        if let Some(timeline) = timeline
            .as_mut()
            .filter(|timeline| timeline.len() < MAX_STEPS)
        {
            timeline.push((step.into(), began, time));
        }
        if let Some((_, total)) = steps.iter_mut().find(|(known, _)| known == step) {
            *total += time;
        } else if steps.len() < MAX_STEPS {
            steps.push((step.into(), time));
        }
    }

    /// Says why the request fails, for the server's log. The client may not be told as much.
    pub fn explain(&self, failure: impl std::fmt::Display) {
        self.inner
            .lock()
            .explanation
            .get_or_insert_with(|| failure.to_string());
    }

    /// The first that [`Notes::explain`] was told.
    pub fn take_explanation(&self) -> Option<String> {
        self.inner.lock().explanation.take()
    }

    /// Records how much work the request's body is, in the bytes of an ordinary object.
    pub fn weigh_body(&self, bytes: usize) {
        self.body_weight.store(bytes, Ordering::Relaxed);
    }

    /// That weight, once the body has been read.
    pub fn body_weight(&self) -> usize {
        self.body_weight.load(Ordering::Relaxed)
    }

    /// From now on, keeps each run of a step apart too.
    pub fn keep_timeline(&self) {
        self.inner.lock().timeline = Some(Vec::new());
    }

    /// Takes those runs: each one's step, start and length.
    pub fn take_timeline(&self) -> Vec<(Str, Instant, Duration)> {
        self.inner.lock().timeline.take().unwrap_or_default()
    }

    /// Keeps the request's decoded object or patch for the audit log.
    pub fn received(&self, object: &Value) {
        if self.is_audited {
            self.inner.lock().received = Some(object.clone());
        }
    }

    /// What [`Notes::received`] kept.
    pub fn request_object(&self) -> Option<Value> {
        self.inner.lock().received.clone()
    }

    /// Takes the warnings.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.inner.lock().warnings)
    }

    /// The annotations so far.
    pub fn annotations(&self) -> Vec<(String, String)> {
        self.inner.lock().annotations.clone()
    }

    /// The time spent waiting in the queue and for webhooks, whose steps are `queue` and `webhook NAME`.
    pub fn time_elsewhere(&self) -> Duration {
        let inner = self.inner.lock();
        inner
            .steps
            .iter()
            .filter(|(step, _)| step == "queue" || step.starts_with("webhook"))
            .map(|(_, time)| *time)
            .sum()
    }

    /// The time in each step so far, in the order that they first ended.
    pub fn steps(&self) -> Vec<(Str, Duration)> {
        self.inner.lock().steps.clone()
    }
}
