//! Limits how fast events may be written.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use pintle_net::check_fields;

use super::prelude::*;

const DEFAULT_CACHE_SIZE: i64 = 4096;

pub(crate) struct EventRateLimit(Vec<Limit>);

struct Limit {
    by: String,
    per_second: f64,
    burst: f64,
    capacity: usize,
    /// The tokens left in each bucket, and when they were counted.
    buckets: Mutex<HashMap<String, (f64, Instant)>>,
}

impl EventRateLimit {
    pub fn new(settings: &Value) -> Result<Self, String> {
        check_fields(settings, "", &["apiVersion", "kind", "limits[{}]"])?;
        let limit = |(position, limit): (usize, &Value)| {
            let at = format!("limits[{position}]");
            check_fields(limit, &at, &["type", "qps#", "burst#", "cacheSize#"])?;
            let positive = |field: &str| limit[field].as_i64().filter(|number| *number > 0);
            let (
                by @ ("Server" | "Namespace" | "User" | "SourceAndObject"),
                Some(qps),
                Some(burst),
            ) = (limit["type"].text(), positive("qps"), positive("burst"))
            else {
                return Err(format!(
                    "{at} needs a type (Server, Namespace, User or \
                     SourceAndObject), and a positive qps and burst"
                ));
            };
            let capacity = positive("cacheSize").unwrap_or(DEFAULT_CACHE_SIZE) as usize;
            Ok(Limit {
                by: by.into(),
                per_second: qps as f64,
                burst: burst as f64,
                capacity,
                buckets: Mutex::default(),
            })
        };
        let limits = settings["limits"]
            .items()
            .iter()
            .enumerate()
            .map(limit)
            .collect::<Result<Vec<_>, _>>()?;
        if limits.is_empty() {
            Err("limits is required".into())
        } else {
            Ok(Self(limits))
        }
    }
}

impl Limit {
    fn take(&self, request: &Attributes<'_>, event: &Value) -> bool {
        let key = match self.by.as_str() {
            "Server" => String::new(),
            "Namespace" => request.namespace.into(),
            "User" => request.user.name.to_string(),
            _ => ["source", "involvedObject", "deprecatedSource", "regarding"]
                .map(|field| event[field].to_string())
                .concat(),
        };
        let now = Instant::now();
        let mut buckets = self.buckets.lock();
        if buckets.len() >= self.capacity && !buckets.contains_key(&key) {
            let oldest = buckets
                .iter()
                .min_by_key(|(_, (_, counted))| *counted)
                .map(|(key, _)| key.clone());
            buckets.remove(&oldest.unwrap_or_default());
        }
        let (tokens, counted) = buckets.entry(key).or_insert((self.burst, now));
        let available = self
            .burst
            .min(*tokens + self.per_second * now.duration_since(*counted).as_secs_f64());
        (*tokens, *counted) = (
            if available >= 1.0 {
                available - 1.0
            } else {
                available
            },
            now,
        );
        available >= 1.0
    }
}

impl Plugin for EventRateLimit {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        matches!(
            request.target(),
            (Create | Update, "" | "events.k8s.io", "events", _)
        ) && !request.dry_run
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Verdict> {
        // Every limit is charged, even when an earlier one refuses.
        let reached: Vec<_> = self
            .0
            .iter()
            .filter(|limit| !limit.take(request, object))
            .map(|limit| limit.by.as_str())
            .collect();
        Box::pin(async move {
            if reached.is_empty() {
                Ok(())
            } else {
                Err(Status::too_many_requests(
                    format_args!(
                        "the event rate limit by {} is reached",
                        reached.join(" and ")
                    ),
                    0,
                ))
            }
        })
    }
}
