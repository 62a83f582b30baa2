//! Work that outlives the request which it is for.
//!
//! It begins in the request's own task, and most of it ends there. It gets a task of its own when it
//! is about to hold its thread, so that the request can still time out, or when the request is dropped.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::Poll;

use futures_util::FutureExt;
use pintle_value::Status;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::abandonment::ABANDONED;
use crate::lifetime::Tasks;

tokio::task_local! {
    /// There while work is polled in its request's task, and set if it asks to leave that.
    static WANTS_OWN_TASK: Cell<bool>;
}

/// Dropping it abandons the work, and lets that wind up alone.
struct Detached<F: Future<Output: Send> + Send + 'static> {
    /// Until it has ended or left.
    work: Option<Pin<Box<F>>>,
    abandoned: CancellationToken,
    awaited: TaskTrackerToken,
}

impl<F: Future<Output: Send> + Send + 'static> Drop for Detached<F> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take()
            && let Ok(runtime) = Handle::try_current()
        {
            self.abandoned.cancel();
            self.awaited.task_tracker().spawn_on(work, &runtime);
        }
    }
}

impl Tasks {
    /// Runs a request's work. Dropping the result does not drop the work, but abandons it: it ends
    /// at its next [`unless_abandoned`](crate::unless_abandoned) or costly step.
    pub fn detach<T, F>(&self, work: F) -> impl Future<Output = Result<T, Status>> + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Status>> + Send + 'static,
    {
        let abandoned = CancellationToken::new();
        let work = AssertUnwindSafe(ABANDONED.scope(abandoned.clone(), work)).catch_unwind();
        let mut detached = Detached {
            work: Some(Box::pin(work)),
            abandoned,
            awaited: self.awaited.token(),
        };
        async move {
            let outcome = detached.run().await.and_then(Result::ok);
            outcome.unwrap_or_else(|| Err(Status::internal("the request handler panicked")))
        }
    }
}

impl<F: Future<Output: Send> + Send + 'static> Detached<F> {
    /// `None` if the runtime has ended the work's own task.
    async fn run(&mut self) -> Option<F::Output> {
        let work = self.work.as_mut()?;
        let ended = poll_fn(|context| {
            WANTS_OWN_TASK.sync_scope(Cell::new(false), || match work.poll_unpin(context) {
                Poll::Pending if WANTS_OWN_TASK.with(Cell::get) => Poll::Ready(None),
                polled => polled.map(Some),
            })
        });
        let (ended, work) = (ended.await, self.work.take()?);
        if ended.is_some() {
            return ended;
        }
        let _abandons = self.abandoned.drop_guard_ref();
        self.awaited.task_tracker().spawn(work).await.ok()
    }
}

/// Goes on in a task of its own, if this is detached work that is still in its request's.
pub(crate) async fn leave_request() {
    poll_fn(
        |context| match WANTS_OWN_TASK.try_with(|wants| wants.set(true)) {
            Ok(()) => {
                // A set of futures polls only those that have been woken.
                context.waker().wake_by_ref();
                Poll::Pending
            }
            Err(_) => Poll::Ready(()),
        },
    )
    .await
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use futures_util::stream::FuturesUnordered;
    use tokio::sync::oneshot;

    use super::*;
    use crate::{offload, unless_abandoned};

    #[tokio::test]
    async fn work_leaves_its_request_only_for_a_costly_step() {
        let work = Tasks::default().detach(async {
            let before = tokio::task::try_id();
            let mut steps = FuturesUnordered::from_iter([offload(tokio::task::try_id)]);
            Ok((before, steps.next().await.unwrap()?))
        });
        assert!(matches!(work.await.unwrap(), (None, Some(_))));
    }

    #[tokio::test]
    async fn dropped_work_winds_up_and_stopping_waits_for_it() {
        let (tasks, (ended, mut has_ended)) = (Tasks::default(), oneshot::channel());
        let work = tasks.detach(async {
            let outcome = unless_abandoned(std::future::pending::<Result<(), _>>()).await;
            tokio::task::yield_now().await;
            ended.send(outcome).unwrap();
            Ok(())
        });
        assert!(work.now_or_never().is_none());
        tasks.awaited.close();
        tasks.awaited.wait().await;
        assert_eq!(has_ended.try_recv().unwrap().unwrap_err().code, 504);
    }

    #[tokio::test]
    async fn a_panic_is_an_internal_error_in_either_task() {
        for leaves in [false, true] {
            let work = Tasks::default().detach::<(), _>(async move {
                if leaves {
                    leave_request().await;
                }
                panic!("a bug")
            });
            assert_eq!(work.await.unwrap_err().code, 500);
        }
    }
}
