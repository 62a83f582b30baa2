//! Limits how fast events may be written.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use parking_lot::Mutex;
use pintle_api::core_v1::Event;
use pintle_net::check_fields;

use super::prelude::*;

const DEFAULT_CACHE_SIZE: i64 = 4096;

pub(crate) struct EventRateLimit(Vec<Limit>);

struct Limit {
    by: String,
    per_second: f64,
    burst: f64,
    capacity: usize,
    hasher: RandomState,
    buckets: Mutex<HashMap<u64, Bucket>>,
}

struct Bucket {
    tokens: f64,
    counted: Instant,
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
                hasher: RandomState::new(),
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
    /// A hash, so that a bucket is small however long the names in an event are.
    fn key(&self, request: &Attributes<'_>, event: &Value) -> u64 {
        match self.by.as_str() {
            "Server" => 0,
            "Namespace" => self.hasher.hash_one(request.namespace),
            "User" => self.hasher.hash_one(&request.user.name),
            _ => {
                let source = Event::new(event).source();
                let object = Event::new(event).involved_object();
                let parts = [
                    source.component(),
                    source.host(),
                    object.api_version(),
                    object.kind(),
                    object.namespace(),
                    object.name(),
                    object.uid(),
                ];
                self.hasher.hash_one(parts.map(|part| part.get()))
            }
        }
    }

    fn take(&self, request: &Attributes<'_>, event: &Value) -> bool {
        let key = self.key(request, event);
        let mut buckets = self.buckets.lock();
        let now = Instant::now();
        if buckets.len() >= self.capacity
            && !buckets.contains_key(&key)
            && let Some((&oldest, _)) = buckets.iter().min_by_key(|(_, bucket)| bucket.counted)
        {
            buckets.remove(&oldest);
        }
        let bucket = buckets.entry(key).or_insert(Bucket {
            tokens: self.burst,
            counted: now,
        });
        let earned = self.per_second * (now - bucket.counted).as_secs_f64();
        bucket.tokens = self.burst.min(bucket.tokens + earned);
        bucket.counted = now;
        let has_token = bucket.tokens >= 1.0;
        if has_token {
            bucket.tokens -= 1.0;
        }
        has_token
    }
}

impl Plugin for EventRateLimit {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        // As in kube-apiserver, writes through events.k8s.io are not limited.
        request.writes("events") && !request.dry_run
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
