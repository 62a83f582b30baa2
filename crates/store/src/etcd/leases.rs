//! Leases for objects that expire. Many objects share one, since each costs etcd a write.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::Mutex;

use super::Cluster;
use super::messages::LeaseGrant;
use crate::Error;

/// A lease is shared for a twentieth of its TTL, and no longer than this.
const LONGEST_REUSE: Duration = Duration::from_secs(60);
/// etcd deletes a lease's keys in one transaction, which holds up other writes.
const MAX_OBJECTS: u32 = 1000;

#[derive(Default)]
pub(super) struct Leases(Mutex<HashMap<Duration, Shared>>);

struct Shared {
    id: i64,
    until: Instant,
    objects: u32,
}

impl Leases {
    /// A lease that lasts at least `ttl` from now.
    pub async fn lasting(&self, cluster: &Cluster, ttl: Duration) -> Result<i64, Error> {
        let mut leases = self.0.lock().await;
        let now = Instant::now();
        if let Some(shared) = leases
            .get_mut(&ttl)
            .filter(|shared| now < shared.until && shared.objects < MAX_OBJECTS)
        {
            shared.objects += 1;
            return Ok(shared.id);
        }
        let reuse = LONGEST_REUSE.min(ttl / 20);
        let id = cluster
            .channel
            .call(&LeaseGrant {
                seconds: (ttl + reuse).as_secs_f64().ceil() as i64,
            })
            .await?
            .id;
        leases.insert(
            ttl,
            Shared {
                id,
                until: now + reuse,
                objects: 1,
            },
        );
        Ok(id)
    }
}
