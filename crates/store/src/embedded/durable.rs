//! The backend on a local disk: one thread commits all waiting writes together.

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::{Condvar, Mutex};
use tokio::sync::{oneshot, watch};

use super::batch::Batch;
use super::sqlite::Database;
use crate::backend::{Backend, Outcome, Write};
use crate::index::Index;
use crate::{Error, OpenError};

/// More callers than this are refused until the disk catches up.
const MAX_WAITING: usize = 10_000;
/// A commit that takes longer is reported as a stall.
const STALL: Duration = Duration::from_secs(1);
/// Commits must be quick for this long before a stall counts as over.
const CALM: Duration = Duration::from_secs(30);

pub(crate) struct Durable {
    queue: Arc<Queue>,
    /// Its sender is dropped when the thread has released the directory.
    stopped: watch::Receiver<()>,
}

struct Job {
    writes: Vec<Write>,
    reply: oneshot::Sender<Vec<Outcome>>,
}

struct Queue {
    directory: PathBuf,
    state: Mutex<State>,
    filled: Condvar,
}

#[derive(Default)]
struct State {
    jobs: Vec<Job>,
    /// How many batches have been taken.
    taken: u64,
    /// Whether one of the jobs has been released, so that all are to be committed.
    is_due: bool,
    closed: bool,
    committing_since: Option<Instant>,
    last_stall: Option<Instant>,
}

/// Dropping it hands a queued job to the writer.
struct Release<'a> {
    queue: &'a Queue,
    batch: u64,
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
    pub fn open(directory: &Path, index: Arc<Index>) -> Result<Self, OpenError> {
        let (database, records, revision) = Database::open(directory)?;
        index.load(records, revision);
        let queue = Arc::new(Queue {
            directory: directory.into(),
            state: Mutex::default(),
            filled: Condvar::new(),
        });
        let (running, stopped) = watch::channel(());
        let writer = Writer {
            queue: queue.clone(),
            index,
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
    fn is_shared(&self) -> bool {
        false
    }

    fn commit(&self, writes: Vec<Write>) -> BoxFuture<'_, Vec<Outcome>> {
        let count = writes.len();
        let (reply, outcomes) = oneshot::channel();
        let queued = self.queue.push(Job { writes, reply });
        Box::pin(async move {
            match queued {
                // Requests that are ready to run get their turn first, so that their writes share this
                // sync. With none, it costs no time.
                Ok(_release) => tokio::task::yield_now().await,
                Err(error) => return vec![Err(error); count],
            }
            outcomes
                .await
                .unwrap_or_else(|_| vec![Err(Error::Closed); count])
        })
    }

    fn sync(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(ready(Ok(())))
    }

    /// A slow or full disk leaves the server ready: reads go on, and there is no other copy to turn to.
    fn check(&self) -> BoxFuture<'_, Result<(), Error>> {
        let stopped = self.stopped.has_changed().is_err();
        Box::pin(ready(if stopped { Err(Error::Closed) } else { Ok(()) }))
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
        })
    }

    /// Waits for work; `None` once the queue is closed and empty.
    fn take(&self) -> Option<Vec<Job>> {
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
        self.filled
            .wait_while(&mut state, |state| !state.is_due && !state.closed);
        (state.taken, state.is_due) = (state.taken + 1, false);
        state.committing_since = Some(Instant::now());
        Some(std::mem::take(&mut state.jobs)).filter(|jobs| !jobs.is_empty())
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
    database: Database,
    failing: bool,
}

impl Writer {
    fn run(mut self) {
        while let Some(jobs) = self.queue.take() {
            self.commit(jobs);
            self.database.shrink();
        }
    }

    fn commit(&mut self, jobs: Vec<Job>) {
        let mut batch = Batch::after(self.index.revision());
        let decide = |job: Job| {
            (
                job.reply,
                job.writes
                    .into_iter()
                    .map(|write| batch.decide(write))
                    .collect(),
            )
        };
        let decided: Vec<(_, Vec<Outcome>)> = jobs.into_iter().map(decide).collect();
        let failure = if batch.updates.is_empty() {
            None
        } else {
            self.store(&batch).err()
        };
        if failure.is_none() {
            // Publish only after the sync: a watcher must never see a write that a crash can undo.
            self.index.publish(&batch.updates);
        }
        for (reply, mut outcomes) in decided {
            if let Some(failure) = &failure {
                // Refusals fail too: they may rest on a write of this batch that did not happen.
                outcomes.fill(Err(failure.clone()));
            }
            // A caller that has left needs no answer.
            let _ = reply.send(outcomes);
        }
    }

    fn store(&mut self, batch: &Batch) -> Result<(), Error> {
        let stored = self.database.commit(batch);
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
        stored
    }
}
