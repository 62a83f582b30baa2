//! Stopping: first readiness, then the listener and the watches, then the store.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::core::Core;

/// The slowest that watches are ended, as upstream.
const WATCH_END_INTERVAL: Duration = Duration::from_millis(5);

/// How long a stream that ignores the shutdown, or a client that does not read, can hold it up beyond the last ordinary request.
const STREAM_GRACE: Duration = Duration::from_secs(2);

/// The watches that are open, so that they can be ended one by one.
#[derive(Clone, Default)]
pub(crate) struct OpenWatches(Arc<Mutex<Registered>>);

#[derive(Default)]
struct Registered {
    /// Dropping a sender ends its watch.
    senders: HashMap<u64, oneshot::Sender<()>>,
    next: u64,
    is_closed: bool,
}

/// One watch's place among the [`OpenWatches`].
pub(crate) struct WatchLease {
    /// Resolves when the watch is to end.
    pub ended: oneshot::Receiver<()>,
    number: u64,
    all: OpenWatches,
}

impl OpenWatches {
    pub fn register(&self) -> WatchLease {
        let (sender, ended) = oneshot::channel();
        let mut registered = self.0.lock();
        registered.next += 1;
        let number = registered.next;
        if !registered.is_closed {
            registered.senders.insert(number, sender);
        }
        WatchLease {
            ended,
            number,
            all: self.clone(),
        }
    }

    /// Ends them all within `period`, evenly, so that their clients do not all reconnect at once.
    async fn end(&self, period: Duration) {
        let senders = {
            let mut registered = self.0.lock();
            registered.is_closed = true;
            std::mem::take(&mut registered.senders)
        };
        let interval = (period / u32::try_from(senders.len().max(1)).unwrap_or(u32::MAX))
            .min(WATCH_END_INTERVAL);
        if !interval.is_zero() {
            let mut ticks = tokio::time::interval(interval);
            for _sender in senders.into_values() {
                ticks.tick().await;
            }
        }
    }
}

impl Drop for WatchLease {
    fn drop(&mut self) {
        self.all.0.lock().senders.remove(&self.number);
    }
}

/// Stops a server gracefully.
pub(crate) async fn stop(core: &Core) {
    let options = &core.options.serving;
    core.stopping.cancel();
    // Load balancers need this long to notice the failing /readyz.
    tokio::time::sleep(options.shutdown_delay_duration).await;
    core.draining.cancel();
    core.tasks.close();
    core.watches
        .end(options.shutdown_watch_termination_grace_period)
        .await;
    core.observer.until_idle().await;
    if tokio::time::timeout(STREAM_GRACE, core.tasks.wait())
        .await
        .is_err()
    {
        tracing::info!(
            "closing {} connections that are still open",
            core.tasks.len()
        );
    }
    core.security.flush().await;
    core.stopped.cancel();
    core.registry.store().close().await;
}
