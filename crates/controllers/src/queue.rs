//! What a controller has yet to do, and when.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// How many keys of one lane are worked on at once, so that their writes share syncs.
const LANE_WIDTH: usize = 32;
/// How many keys are worked on at once in all.
const WIDTH: usize = 256;

/// What names a piece of a controller's work.
pub trait Key: Clone + Ord + Hash + Send + Sync + 'static {}

impl<K: Clone + Ord + Hash + Send + Sync + 'static> Key for K {}

/// The keys that a controller is to reconcile. Clones share it.
///
/// A key is in it once, so it holds no more keys than there are things to look after. A key is never
/// worked on twice at once. Keys wait in lanes, which take turns: a long or slow job holds up its own lane alone.
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<State<K>>,
    has_news: Notify,
}

struct State<K> {
    entries: HashMap<K, Entry>,
    lanes: HashMap<u64, Lane<K>>,
    /// The lanes that have a key waiting and room to run it.
    turns: VecDeque<u64>,
    alarms: BTreeSet<(Instant, K)>,
    running: usize,
}

#[derive(Default)]
struct Entry {
    /// The lane that it is to run in next.
    lane: u64,
    is_due: bool,
    is_running: bool,
    alarm: Option<Instant>,
    failures: u32,
    /// Dropped when the next run that has yet to begin ends.
    waiters: Vec<oneshot::Sender<()>>,
}

struct Lane<K> {
    waiting: VecDeque<K>,
    running: usize,
    has_turn: bool,
}

/// A key that is being worked on.
pub(crate) struct Run<K> {
    pub key: K,
    lane: u64,
    _waiters: Vec<oneshot::Sender<()>>,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Queue(self.0.clone())
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State {
            entries: HashMap::new(),
            lanes: HashMap::new(),
            turns: VecDeque::new(),
            alarms: BTreeSet::new(),
            running: 0,
        };
        Queue(Arc::new(Shared {
            state: Mutex::new(state),
            has_news: Notify::new(),
        }))
    }
}

impl<K: Key> Queue<K> {
    /// Has a key reconciled as soon as there is room.
    pub fn add(&self, key: K) {
        self.change(|state| state.make_due(key, 0));
    }

    /// [`Queue::add`] in the lane of some cause, such as the owner whose deletion calls for it.
    pub fn add_for(&self, cause: impl Hash, key: K) {
        let mut hasher = DefaultHasher::new();
        cause.hash(&mut hasher);
        self.change(|state| state.make_due(key, hasher.finish()));
    }

    /// Has a key reconciled after `delay`, unless that happens sooner.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.change(|state| state.set_alarm(key, Instant::now() + delay));
    }

    /// [`Queue::add`], with the end of that attempt to wait for, whether it succeeds or not.
    pub fn add_and_wait(&self, key: K) -> impl Future<Output = ()> + Send + use<K> {
        let (waiter, ended) = oneshot::channel();
        self.change(|state| {
            let waiters = &mut state.entries.entry(key.clone()).or_default().waiters;
            waiters.retain(|waiter| !waiter.is_closed());
            waiters.push(waiter);
            state.make_due(key, 0);
        });
        async { _ = ended.await }
    }

    fn change(&self, change: impl FnOnce(&mut State<K>)) {
        change(&mut self.0.state.lock());
        self.0.has_news.notify_one();
    }

    /// Waits for a key whose turn has come. It is cancel-safe, and is for one caller.
    pub(crate) async fn next(&self) -> Run<K> {
        loop {
            let alarm = match self.0.state.lock().take() {
                Ok(run) => return run,
                Err(alarm) => alarm,
            };
            match alarm {
                Some(alarm) => _ = tokio::time::timeout_at(alarm, self.0.has_news.notified()).await,
                None => self.0.has_news.notified().await,
            }
        }
    }

    /// Ends a run, and returns how many in a row have failed. A key that failed is tried again, ever more slowly.
    pub(crate) fn finish(&self, run: Run<K>, has_failed: bool) -> u32 {
        let failures = self.0.state.lock().finish(&run, has_failed);
        self.0.has_news.notify_one();
        failures
    }
}

impl<K: Key> State<K> {
    fn make_due(&mut self, key: K, lane: u64) {
        let entry = self.entries.entry(key.clone()).or_default();
        if !std::mem::replace(&mut entry.is_due, true) {
            entry.lane = lane;
            if !entry.is_running {
                self.enqueue(key, lane);
            }
        }
    }

    fn enqueue(&mut self, key: K, number: u64) {
        let empty = || Lane {
            waiting: VecDeque::new(),
            running: 0,
            has_turn: false,
        };
        self.lanes
            .entry(number)
            .or_insert_with(empty)
            .waiting
            .push_back(key);
        self.settle(number);
    }

    /// Gives a lane a turn if it can use one, and forgets it if it is idle.
    fn settle(&mut self, number: u64) {
        let Some(lane) = self.lanes.get_mut(&number) else {
            return;
        };
        if lane.waiting.is_empty() && lane.running == 0 {
            self.lanes.remove(&number);
        } else if !lane.waiting.is_empty() && lane.running < LANE_WIDTH && !lane.has_turn {
            lane.has_turn = true;
            self.turns.push_back(number);
        }
    }

    fn set_alarm(&mut self, key: K, at: Instant) {
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.alarm.is_none_or(|set| at < set) {
            if let Some(later) = entry.alarm.replace(at) {
                self.alarms.remove(&(later, key.clone()));
            }
            self.alarms.insert((at, key));
        }
    }

    /// The next run, or else the time of the next alarm.
    fn take(&mut self) -> Result<Run<K>, Option<Instant>> {
        while self
            .alarms
            .first()
            .is_some_and(|(at, _)| *at <= Instant::now())
            && let Some((_, key)) = self.alarms.pop_first()
        {
            let entry = self.entries.entry(key.clone()).or_default();
            entry.alarm = None;
            let lane = entry.lane;
            self.make_due(key, lane);
        }
        self.begin_run()
            .ok_or_else(|| self.alarms.first().map(|(at, _)| *at))
    }

    fn begin_run(&mut self) -> Option<Run<K>> {
        let number = self.turns.pop_front_if(|_| self.running < WIDTH)?;
        let lane = self.lanes.get_mut(&number)?;
        let key = lane.waiting.pop_front()?;
        (lane.has_turn, lane.running) = (false, lane.running + 1);
        self.running += 1;
        self.settle(number);
        let entry = self.entries.get_mut(&key)?;
        (entry.is_due, entry.is_running) = (false, true);
        if let Some(alarm) = entry.alarm.take() {
            self.alarms.remove(&(alarm, key.clone()));
        }
        Some(Run {
            key,
            lane: number,
            _waiters: std::mem::take(&mut entry.waiters),
        })
    }

    fn finish(&mut self, run: &Run<K>, has_failed: bool) -> u32 {
        self.running -= 1;
        self.lanes
            .entry(run.lane)
            .and_modify(|lane| lane.running -= 1);
        self.settle(run.lane);
        let Some(entry) = self.entries.get_mut(&run.key) else {
            return 0;
        };
        entry.is_running = false;
        entry.failures = if has_failed {
            entry.failures.saturating_add(1)
        } else {
            0
        };
        let (failures, lane) = (entry.failures, entry.lane);
        if entry.is_due {
            self.enqueue(run.key.clone(), lane);
        } else if has_failed {
            let pause = FIRST_RETRY.saturating_mul(1 << (failures - 1).min(16));
            self.set_alarm(run.key.clone(), Instant::now() + pause.min(LONGEST_RETRY));
        } else if entry.alarm.is_none() {
            self.entries.remove(&run.key);
        }
        // A burst's memory is given back.
        if self.entries.len() < self.entries.capacity() / 16 && self.entries.capacity() > 1024 {
            self.entries.shrink_to_fit();
            self.lanes.shrink_to_fit();
        }
        failures
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_key_waits_for_its_own_run_and_runs_once_more() {
        let queue = Queue::default();
        queue.add(1);
        let first = queue.next().await;
        queue.add(1);
        let mut second_ended = Box::pin(queue.add_and_wait(1));
        assert!(queue.next().now_or_never().is_none());
        queue.finish(first, false);
        assert!(second_ended.as_mut().now_or_never().is_none());
        queue.finish(queue.next().await, false);
        assert!(second_ended.now_or_never().is_some());
        assert!(queue.0.state.lock().entries.is_empty());
    }

    #[tokio::test]
    async fn a_stuck_lane_holds_up_no_other() {
        let queue = Queue::default();
        (0..10_000).for_each(|key| queue.add_for("cascade", key));
        let stuck: Vec<_> = std::iter::from_fn(|| queue.next().now_or_never()).collect();
        assert_eq!(stuck.len(), LANE_WIDTH);
        queue.add_for("bystander", -1);
        assert_eq!(queue.next().await.key, -1);
    }

    #[tokio::test(start_paused = true)]
    async fn each_key_has_its_own_pause() {
        let queue = Queue::default();
        queue.add("always");
        let began = Instant::now();
        for _ in 0..5 {
            queue.finish(queue.next().await, true);
        }
        assert_eq!(began.elapsed(), FIRST_RETRY * (1 + 2 + 4 + 8));
        queue.add("once");
        assert_eq!(queue.finish(queue.next().await, true), 1);
        assert_eq!(queue.next().await.key, "once");
        assert_eq!(began.elapsed(), FIRST_RETRY * 16);
    }
}
