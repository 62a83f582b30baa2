//! The backend on a local disk: one thread commits all waiting writes together.

use std::future::ready;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::{Condvar, Mutex};
use pintle_metrics::{Histogram, Metrics};
use tokio::sync::{oneshot, watch};

use super::batch::Batch;
use super::database::Database;
use super::limits::Limits;
use crate::backend::Backend;
use crate::index::Index;
use crate::{Error, OpenError, Proposal, WriteResult};

/// More callers than this are refused until the disk catches up.
const MAX_WAITING: usize = 10_000;
/// A commit that takes longer is reported as a stall.
const STALL: Duration = Duration::from_secs(1);
/// Commits must be quick for this long before a stall counts as over.
const CALM: Duration = Duration::from_secs(30);

const SYNC_BUCKETS: &[f64] = &[0.001, 0.004, 0.016, 0.064, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0];

pub(crate) struct Durable {
    queue: Arc<Queue>,
    /// Its sender is dropped when the thread has released the directory.
    stopped: watch::Receiver<()>,
}

struct Job {
    proposals: Vec<Proposal>,
    reply: oneshot::Sender<Vec<WriteResult>>,
}

struct Queue {
    directory: PathBuf,
    state: Mutex<State>,
    filled: Condvar,
    sync_seconds: OnceLock<Arc<Histogram>>,
}

#[derive(Default)]
struct State {
    jobs: Vec<Job>,
    /// How many batches have been taken.
    taken: u64,
    /// Whether one of the jobs has been released, so that all are to be committed.
    is_due: bool,
    /// Whether the last batch had several jobs.
    is_busy: bool,
    closed: bool,
    committing_since: Option<Instant>,
    last_stall: Option<Instant>,
}

/// Dropping it hands a queued job to the writer.
struct Release<'a> {
    queue: &'a Queue,
    batch: u64,
    expects_company: bool,
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        if state.taken == self.batch && !std::mem::replace(&mut state.is_due, true) {
            drop(state);
            self.queue.filled.notify_one();
        }
    }
}

impl Durable {
    pub fn start(database: Database, index: Arc<Index>, limits: Limits) -> Result<Self, OpenError> {
        let directory = database.directory().0.clone();
        let queue = Arc::new(Queue {
            directory: directory.clone(),
            state: Mutex::default(),
            filled: Condvar::new(),
            sync_seconds: OnceLock::new(),
        });
        let (running, stopped) = watch::channel(());
        let writer = Writer {
            queue: queue.clone(),
            index,
            limits,
            database,
            failing: false,
        };
        let thread = std::thread::Builder::new()
            .name("pintle-disk".into())
            .spawn(move || {
                writer.run();
                drop(running);
            });
        thread.map_err(|error| OpenError::io(directory, error))?;
        Ok(Self { queue, stopped })
    }
}

impl Backend for Durable {
    fn commit(&self, proposals: Vec<Proposal>) -> BoxFuture<'_, Vec<WriteResult>> {
        let count = proposals.len();
        let (reply, results) = oneshot::channel();
        let queued = self.queue.push(Job { proposals, reply });
        Box::pin(async move {
            match queued {
                // Requests that are ready to run get their turn first, so that their writes share this
                // sync. A lone write would only rouse another thread by that.
                Ok(release) if release.expects_company => tokio::task::yield_now().await,
                Ok(_release) => {}
                Err(error) => return vec![Err(error); count],
            }
            results
                .await
                .unwrap_or_else(|_| vec![Err(Error::Closed); count])
        })
    }

    /// A slow or full disk leaves the server ready: reads go on, and there is no other copy to turn to.
    fn check(&self, _: Duration) -> BoxFuture<'_, Result<(), Error>> {
        let stopped = self.stopped.has_changed().is_err();
        Box::pin(ready(if stopped { Err(Error::Closed) } else { Ok(()) }))
    }

    fn export_metrics(&self, metrics: &Metrics) {
        let help = "How long a commit takes, with its sync.";
        let family =
            metrics.histogram("pintle_store_sync_duration_seconds", help, [], SYNC_BUCKETS);
        self.queue.sync_seconds.get_or_init(|| family.with([]));
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.queue.close();
        let mut stopped = self.stopped.clone();
        Box::pin(async move { while stopped.changed().await.is_ok() {} })
    }
}

impl Drop for Durable {
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl Queue {
    fn push(&self, job: Job) -> Result<Release<'_>, Error> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(Error::Closed);
        }
        // A sync may never return, so those who queue behind it report it too.
        self.report_stall(&mut state);
        if state.jobs.len() >= MAX_WAITING {
            return Err(Error::Unavailable(format!(
                "{MAX_WAITING} writes are already waiting for the disk"
            )));
        }
        state.jobs.push(job);
        Ok(Release {
            queue: self,
            batch: state.taken,
            expects_company: state.is_busy,
        })
    }

    /// Waits for work, but not past `until`. `None` once the queue is closed and empty.
    fn take(&self, until: Option<Instant>) -> Option<Vec<Job>> {
        let mut state = self.state.lock();
        self.report_stall(&mut state);
        state.committing_since = None;
        if state
            .last_stall
            .take_if(|stall| stall.elapsed() > CALM)
            .is_some()
        {
            tracing::info!(directory = %self.directory.display(), "the disk syncs promptly again");
        }
        let is_idle = |state: &mut State| !state.is_due && !state.closed;
        match until {
            Some(until) => drop(self.filled.wait_while_until(&mut state, is_idle, until)),
            None => self.filled.wait_while(&mut state, is_idle),
        }
        (state.taken, state.is_due) = (state.taken + 1, false);
        state.is_busy = state.jobs.len() > 1;
        state.committing_since = Some(Instant::now());
        Some(std::mem::take(&mut state.jobs)).filter(|jobs| !jobs.is_empty() || !state.closed)
    }

    fn report_stall(&self, state: &mut State) {
        let Some(taken) = state
            .committing_since
            .map(|since| since.elapsed())
            .filter(|&taken| taken > STALL)
        else {
            return;
        };
        if state.last_stall.replace(Instant::now()).is_none() {
            tracing::warn!(
                directory = %self.directory.display(),
                sync_ms = taken.as_millis() as u64,
                "the disk is slow to sync: writes wait for it, reads and watches do not"
            );
        }
    }

    fn close(&self) {
        self.state.lock().closed = true;
        self.filled.notify_one();
    }
}

struct Writer {
    queue: Arc<Queue>,
    index: Arc<Index>,
    limits: Limits,
    database: Database,
    failing: bool,
}

impl Writer {
    fn run(mut self) {
        while let Some(jobs) = self.queue.take(self.database.upkeep_due()) {
            self.commit(jobs);
            self.database.keep_up();
        }
        self.database.close();
    }

    fn commit(&mut self, jobs: Vec<Job>) {
        let mut batch = Batch::new(&self.index, &self.limits);
        let decide = |job: Job| {
            let results = job.proposals.into_iter().map(|each| batch.decide(each));
            (job.reply, results.collect())
        };
        let decided: Vec<(_, Vec<WriteResult>)> = jobs.into_iter().map(decide).collect();
        let mut stored = Ok(());
        if !batch.updates.is_empty() {
            let began = Instant::now();
            stored = self.database.commit(&batch);
            if let Some(seconds) = self.queue.sync_seconds.get() {
                seconds.observe(began.elapsed().as_secs_f64());
            }
            let directory = self.queue.directory.display();
            match (
                &stored,
                std::mem::replace(&mut self.failing, stored.is_err()),
            ) {
                (Err(error), false) => {
                    tracing::error!(%directory, %error, "writes are failing; reads go on")
                }
                (Ok(()), true) => tracing::info!(%directory, "writes work again"),
                _ => {}
            }
        }
        match &stored {
            // Publish only after the sync: a watcher must never see a write that a crash can undo.
            Ok(()) => batch.publish(),
            Err(Error::Full(_)) => self.index.spill.clear(),
            Err(_) => {}
        }
        for (reply, mut results) in decided {
            if let Err(failure) = &stored {
                // Refusals fail too: they may rest on a write of this batch that did not happen.
                results.fill(Err(failure.clone()));
            }
            // A caller that has left needs no answer.
            let _ = reply.send(results);
        }
    }
}
