//! Leases for objects that expire. Many objects share one, since each costs etcd a write.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::Mutex;

use super::cluster::Cluster;
use super::messages::LeaseGrant;
use crate::Error;

/// etcd deletes a lease's keys in one transaction, which holds up other writes.
const MAX_OBJECTS: u32 = 1000;

pub(super) struct Leases {
    /// A lease is shared for a twentieth of its TTL, and no longer than this.
    longest_reuse: Duration,
    by_ttl: Mutex<HashMap<Duration, Grant>>,
}

struct Grant {
    id: i64,
    until: Instant,
    objects: u32,
}

impl Leases {
    pub fn new(longest_reuse: Duration) -> Self {
        Self {
            longest_reuse,
            by_ttl: Mutex::default(),
        }
    }

    pub async fn forget(&self) {
        self.by_ttl.lock().await.clear();
    }

    /// A lease that lasts at least `ttl` from now.
    pub async fn lasting(&self, cluster: &Cluster, ttl: Duration) -> Result<i64, Error> {
        let mut leases = self.by_ttl.lock().await;
        let now = Instant::now();
        if let Some(shared) = leases
            .get_mut(&ttl)
            .filter(|shared| now < shared.until && shared.objects < MAX_OBJECTS)
        {
            shared.objects += 1;
            return Ok(shared.id);
        }
        let reuse = self.longest_reuse.min(ttl / 20);
        let id = cluster
            .members
            .call(&LeaseGrant {
                seconds: (ttl + reuse).as_secs_f64().ceil() as i64,
            })
            .await?
            .id;
        leases.insert(
            ttl,
            Grant {
                id,
                until: now + reuse,
                objects: 1,
            },
        );
        Ok(id)
    }
}
