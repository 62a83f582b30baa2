//! What the embedded store has no room for: an object that etcd would refuse, and growth past the quota.

use std::sync::atomic::{AtomicBool, Ordering};

use super::memory_limit::memory_limit;
use crate::Error;
use crate::shelf::OBJECT_OVERHEAD;

/// etcd's default limit on a request, less what a transaction takes besides its key and value.
const MAX_REQUEST_BYTES: usize = (3 << 19) - 128;
/// The most that an essential write may add where others are refused. It is enough to mark an
/// object as being deleted, or for a new lease.
const ESSENTIAL_BYTES: usize = 2048;
/// What ordinary writes leave of etcd's limit, so that the marks of a deletion fit.
const DELETION_BYTES: usize = 256;
/// The share of the process's memory that objects may take by default. Requests, decoded objects,
/// history and the allocator need the rest.
const MEMORY_SHARE: u64 = 4;
/// The quota where the system does not say how much memory there is. It is etcd's.
const FALLBACK_QUOTA: u64 = 2 << 30;

pub(crate) struct Limits {
    quota: usize,
    /// Essential writes go on up to here.
    ceiling: usize,
    /// The length of what etcd's keys would start with.
    key_prefix: usize,
    is_near: AtomicBool,
}

/// One put, as far as room is concerned.
pub(super) struct Demand {
    pub key: usize,
    /// The object's size, and what encryption adds to it.
    pub size: usize,
    pub sealing: usize,
    /// The size of the version that it replaces.
    pub replaced: Option<usize>,
    pub is_essential: bool,
}

impl Limits {
    /// A `quota` of zero stands for the default, and a negative one for none. `used` is what the
    /// store holds already, which may be more.
    pub fn new(quota: i64, used: usize, key_prefix: &str) -> Self {
        let quota = match quota {
            0 => memory_limit().map_or(FALLBACK_QUOTA, |limit| limit / MEMORY_SHARE),
            quota => quota.try_into().unwrap_or(u64::MAX),
        };
        let quota = quota.try_into().unwrap_or(usize::MAX);
        let limits = Self {
            quota,
            ceiling: quota.max(used).saturating_add((quota / 8).max(1 << 20)),
            key_prefix: key_prefix.len(),
            is_near: AtomicBool::new(false),
        };
        limits.watch(used);
        limits
    }

    pub fn quota(&self) -> usize {
        self.quota
    }

    /// Whether there is room for a put while `used` bytes are taken.
    pub(super) fn admit(&self, demand: &Demand, used: usize) -> Result<(), Error> {
        let growth = match demand.replaced {
            Some(replaced) => demand.size.saturating_sub(replaced),
            None => demand.size + OBJECT_OVERHEAD,
        };
        // A transaction spells its key three times.
        let framing = demand.sealing + 3 * (self.key_prefix + demand.key);
        let is_small = demand.is_essential && growth <= ESSENTIAL_BYTES;
        // An earlier release took larger objects. They can still be rewritten and deleted.
        let was_too_large = demand
            .replaced
            .is_some_and(|size| size + framing > MAX_REQUEST_BYTES);
        let spared = if demand.is_essential || growth == 0 {
            0
        } else {
            DELETION_BYTES
        };
        if demand.size + framing + spared > MAX_REQUEST_BYTES
            && !(was_too_large && (growth == 0 || is_small))
            && !(growth == 0 && demand.sealing == 0)
        {
            return Err(Error::TooLarge("etcdserver: request is too large".into()));
        }
        let room = if is_small { self.ceiling } else { self.quota };
        // A renewal may spell a longer holder or count, however full the store is.
        let is_renewal = is_small && demand.replaced.is_some() && demand.size <= ESSENTIAL_BYTES;
        if growth > 0 && used + growth > room && !is_renewal {
            return Err(Error::Full(format!(
                "database space exceeded: objects take {used} bytes, and the quota is {}; delete \
                 some, or raise --quota-backend-bytes",
                self.quota
            )));
        }
        Ok(())
    }

    /// Says so when the store comes near its quota, and when it has room again.
    pub(super) fn watch(&self, used: usize) {
        let was_near = self.is_near.load(Ordering::Relaxed);
        let is_near = used > self.quota / 10 * if was_near { 7 } else { 8 };
        if is_near != was_near {
            self.is_near.store(is_near, Ordering::Relaxed);
            if is_near {
                tracing::warn!(
                    used,
                    quota = self.quota,
                    "objects take over 80% of --quota-backend-bytes; past it, writes that add to the store are refused"
                );
            } else {
                tracing::info!(used, quota = self.quota, "the store has room again");
            }
        }
    }
}
