//! What a server's watches share: their limits, their count of events, and their end at shutdown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_metrics::{Counter, Family, Metrics};
use pintle_resource::Resource;
use pintle_tasks::Tasks;
use pintle_value::GroupResource;
use tokio::sync::oneshot;

/// The slowest that watches are ended, as upstream.
const END_INTERVAL: Duration = Duration::from_millis(5);

/// The watches that are open, so that they can be ended one by one. Clones share them.
#[derive(Clone)]
pub struct Watches {
    registered: Arc<Mutex<Registered>>,
    events: Arc<Family<Counter, 3>>,
    shortest: Duration,
    pub(super) tasks: Tasks,
}

#[derive(Default)]
struct Registered {
    /// Dropping a sender ends its watch, and sending makes it expire.
    senders: HashMap<u64, (oneshot::Sender<()>, Arc<Resource>)>,
    next: u64,
    is_closed: bool,
}

/// One watch's place among the [`Watches`].
pub(super) struct Registration {
    /// Resolves when the watch is to end.
    pub ended: oneshot::Receiver<()>,
    /// Counts its events.
    pub sent: Arc<Counter>,
    number: u64,
    all: Arc<Mutex<Registered>>,
}

impl Watches {
    /// A watch without a timeout lasts between `shortest` and twice that.
    pub fn new(shortest: Duration, tasks: Tasks, metrics: &Metrics) -> Watches {
        let labels = ["group", "version", "resource"];
        Watches {
            registered: Arc::default(),
            events: metrics
                .counter(
                    "apiserver_watch_events_total",
                    "Events sent to watchers.",
                    labels,
                )
                .into(),
            shortest,
            tasks,
        }
    }

    /// Spread out, so that clients which began together do not all come back together.
    pub(super) fn lifetime(&self) -> Duration {
        self.shortest.mul_f64(1.0 + fastrand::f64())
    }

    pub(super) fn register(&self, resource: &Arc<Resource>) -> Registration {
        let (sender, ended) = oneshot::channel();
        let mut registered = self.registered.lock();
        registered.next += 1;
        let number = registered.next;
        if !registered.is_closed {
            registered
                .senders
                .insert(number, (sender, resource.clone()));
        }
        Registration {
            ended,
            sent: self
                .events
                .with([&resource.group, &resource.version, &resource.plural]),
            number,
            all: self.registered.clone(),
        }
    }

    /// Ends the watches of some resources with a 410, as if they had fallen behind.
    pub fn expire(&self, is_chosen: impl Fn(GroupResource<'_>) -> bool) {
        let senders = &mut self.registered.lock().senders;
        for (_, (sender, _)) in
            senders.extract_if(|_, (_, resource)| is_chosen(resource.group_resource()))
        {
            _ = sender.send(());
        }
    }

    /// Ends them all within `period`, evenly, so that their clients do not all reconnect at once.
    pub async fn end(&self, period: Duration) {
        let senders = {
            let mut registered = self.registered.lock();
            registered.is_closed = true;
            std::mem::take(&mut registered.senders)
        };
        let interval =
            (period / u32::try_from(senders.len().max(1)).unwrap_or(u32::MAX)).min(END_INTERVAL);
        if !interval.is_zero() {
            let mut ticks = tokio::time::interval(interval);
            for _sender in senders.into_values() {
                ticks.tick().await;
            }
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.all.lock().senders.remove(&self.number);
    }
}
