//! How many seats a request takes, and for how long after its reply.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use pintle_registry::Registry;
use pintle_request::{RequestInfo, Verb};
use pintle_value::selector::FieldSelector;

/// A list takes one seat for each this many objects, or bytes, that it reads.
const OBJECTS_PER_SEAT: usize = 100;
const BYTES_PER_SEAT: usize = 1 << 20;
/// A write takes one more seat for each this many watches that it may be sent to, and keeps them for [`FAN_OUT`].
const WATCHES_PER_SEAT: usize = 100;
const FAN_OUT: Duration = Duration::from_millis(5);

pub(crate) struct Costs {
    registry: Registry,
    watches: Arc<Watched>,
}

/// The open watches, by the hash of their resource, namespace and name.
#[derive(Default)]
struct Watched {
    counts: RwLock<HashMap<u64, usize>>,
    total: AtomicUsize,
    hasher: RandomState,
}

/// One open watch.
pub struct Interest {
    watches: Arc<Watched>,
    key: u64,
}

impl Watched {
    fn key(&self, request: &RequestInfo, namespace: &str, name: &str) -> u64 {
        self.hasher
            .hash_one((&request.group, &request.resource, namespace, name))
    }

    /// How many watches a write may be sent to.
    fn interested_in(&self, write: &RequestInfo) -> usize {
        if self.total.load(Relaxed) < WATCHES_PER_SEAT {
            return 0;
        }
        let (namespace, name) = (write.namespace.as_str(), write.name.as_str());
        let mut keys = [("", ""), (namespace, ""), ("", name), (namespace, name)]
            .map(|(namespace, name)| self.key(write, namespace, name))
            .to_vec();
        keys.sort_unstable();
        keys.dedup();
        let counts = self.counts.read();
        keys.iter().filter_map(|key| counts.get(key)).sum()
    }
}

impl Costs {
    pub fn new(registry: Registry) -> Costs {
        Costs {
            registry,
            watches: Arc::default(),
        }
    }

    pub fn note_watch(&self, request: &RequestInfo) -> Option<Interest> {
        // A kubelet's watch of its own pods costs the writes of other pods nothing.
        let fields = FieldSelector::parse(request.query.text("fieldSelector")).ok()?;
        fields.exact("spec.nodeName").is_none().then(|| {
            let key = self.watches.key(request, &request.namespace, &request.name);
            *self.watches.counts.write().entry(key).or_default() += 1;
            self.watches.total.fetch_add(1, Relaxed);
            Interest {
                watches: self.watches.clone(),
                key,
            }
        })
    }

    /// A request's seats, at most `widest`, and how long it keeps them after its reply.
    pub fn of(&self, request: &RequestInfo, widest: u32) -> (u32, Duration) {
        let clamped = |seats: usize| u32::try_from(seats).unwrap_or(u32::MAX).clamp(1, widest);
        if request.is_read_only() {
            return (clamped(self.of_read(request)), Duration::ZERO);
        }
        match self.watches.interested_in(request) / WATCHES_PER_SEAT {
            0 => (1, Duration::ZERO),
            // Work that is too wide for the level is paid for in time.
            more => (
                clamped(1 + more),
                FAN_OUT.mul_f64((more as f64 / f64::from(widest)).max(1.0)),
            ),
        }
    }

    fn of_read(&self, request: &RequestInfo) -> usize {
        let query = &request.query;
        let is_from_scratch = matches!(query.text("resourceVersion"), "" | "0");
        let limit = match request.route {
            _ if !request.name.is_empty() => return 1,
            Some(Verb::Watch) if query.flag("sendInitialEvents").unwrap_or(is_from_scratch) => None,
            Some(Verb::List) => {
                let reads_all = query.text("resourceVersion") == "0"
                    || ["labelSelector", "fieldSelector"]
                        .iter()
                        .any(|name| !query.text(name).is_empty());
                query
                    .text("limit")
                    .parse()
                    .ok()
                    .filter(|limit| *limit > 0 && !reads_all)
            }
            _ => return 1,
        };
        let Some(table) = self.registry.find(&request.group, &request.resource) else {
            return 1;
        };
        let usage = table.collection().usage();
        let objects = usage.objects.min(limit.unwrap_or(usize::MAX));
        let bytes = usage.bytes / usage.objects.max(1) * objects;
        objects
            .div_ceil(OBJECTS_PER_SEAT)
            .max(bytes.div_ceil(BYTES_PER_SEAT))
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.watches.total.fetch_sub(1, Relaxed);
        let mut counts = self.watches.counts.write();
        match counts.get_mut(&self.key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = counts.remove(&self.key),
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_kinds::Catalog;
    use pintle_value::value;

    use super::*;

    fn request(line: &str) -> RequestInfo {
        let (method, uri) = line.split_once(' ').unwrap();
        RequestInfo::parse(&method.parse().unwrap(), &uri.parse().unwrap())
    }

    async fn costs() -> Costs {
        Costs::new(
            Registry::in_memory(Catalog::new(&Default::default()).unwrap().resources()).await,
        )
    }

    #[tokio::test]
    async fn a_write_pays_for_the_watches_that_it_is_sent_to() {
        let costs = costs().await;
        let watch = |line: &str| Vec::from_iter((0..300).map(|_| costs.note_watch(&request(line))));
        let _others = [
            watch("GET /api/v1/pods?watch=1&fieldSelector=spec.nodeName%3Dn"),
            watch("GET /api/v1/namespaces/b/pods?watch=1"),
            watch("GET /api/v1/watch/namespaces/a/pods/y"),
        ];
        let write = request("PUT /api/v1/namespaces/a/pods/x/status");
        assert_eq!(costs.of(&write, 10), (1, Duration::ZERO));
        let all = watch("GET /api/v1/pods?watch=1");
        assert_eq!(costs.of(&write, 10), (4, FAN_OUT));
        assert_eq!(costs.of(&write, 1), (1, FAN_OUT * 3));
        drop(all);
        assert_eq!(costs.of(&write, 10), (1, Duration::ZERO));
    }

    #[tokio::test]
    async fn a_read_pays_for_what_it_lists() {
        let costs = costs().await;
        let secrets = costs.registry.table("", "secrets").unwrap();
        for number in 0..250 {
            secrets
                .set(value!({"metadata": {"namespace": "a", "name": format!("s{number}")}}))
                .await
                .unwrap();
        }
        for (query, seats) in [
            ("", 3),
            ("limit=100", 1),
            ("limit=100&resourceVersion=0", 3),
            ("watch=1", 3),
            ("watch=1&resourceVersion=7", 1),
            ("watch=1&resourceVersion=7&sendInitialEvents=true", 3),
            ("fieldSelector=metadata.name%3Ds1", 1),
        ] {
            assert_eq!(
                costs
                    .of(&request(&format!("GET /api/v1/secrets?{query}")), 10)
                    .0,
                seats,
                "{query}"
            );
        }
    }
}
