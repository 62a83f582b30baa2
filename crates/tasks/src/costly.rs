//! Computations that would hold up other requests if they ran on the runtime's threads.

use std::future::poll_fn;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use pintle_value::{Status, effort};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

use crate::abandonment::{given_up, signal, unless_abandoned};
use crate::detached::leave_request;

// Each has a turn for each core. Servers that share a process share its cores, and so these.
/// For work that the size of its input keeps short, such as a piece of a list.
static SIZED: LazyLock<Semaphore> = LazyLock::new(turns);
/// For work that can take seconds, and must not hold up the other sort.
static OPEN_ENDED: LazyLock<Semaphore> = LazyLock::new(turns);
/// For the steps of a future, which may take a turn of either sort themselves.
static STEPS: LazyLock<Semaphore> = LazyLock::new(turns);

fn turns() -> Semaphore {
    Semaphore::new(
        std::thread::available_parallelism()
            .map_or(1, usize::from)
            .max(2),
    )
}

/// Does `work` in its turn, while another thread takes over this one's requests. If the task is
/// abandoned, the work is not begun, or is [stopped](effort::must_stop).
pub async fn offload<T>(work: impl FnOnce() -> T) -> Result<T, Status> {
    in_turn(&OPEN_ENDED, work).await
}

async fn in_turn<T>(turns: &Semaphore, work: impl FnOnce() -> T) -> Result<T, Status> {
    leave_request().await;
    let _turn = unless_abandoned(async { turns.acquire().await.map_err(Status::internal) }).await?;
    let signal = signal().unwrap_or_default();
    in_place(|| effort::until(move || signal.is_cancelled(), work)).ok_or_else(given_up)
}

/// [`offload`] for work whose size tells its cost, and keeps it to a fraction of a second.
pub async fn offload_if<T>(is_costly: bool, work: impl FnOnce() -> T) -> Result<T, Status> {
    if is_costly {
        Box::pin(in_turn(&SIZED, work)).await
    } else {
        Ok(work())
    }
}

/// [`offload`] for work whose cost shows only as it runs. It is tried in place first, so it may run twice.
pub async fn offload_when_long<T>(mut work: impl FnMut() -> T) -> Result<T, Status> {
    if let Some(result) = effort::briefly(&mut work) {
        return Ok(result);
    }
    Box::pin(offload(work)).await
}

/// [`offload`] for all that a future does between its waits. It is not stopped from outside.
pub async fn offload_steps<F: Future>(work: F) -> F::Output {
    leave_request().await;
    let mut work = std::pin::pin!(work);
    loop {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let turn = STEPS.acquire().await;
        let step = in_place(|| work.as_mut().poll(&mut Context::from_waker(&waker)));
        drop(turn);
        if let Poll::Ready(output) = step {
            return output;
        }
        // Until the work wakes this task.
        let mut has_waited = false;
        poll_fn(|_| {
            if std::mem::replace(&mut has_waited, true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

fn in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        // A test's runtime has no other thread to hand its work to.
        _ => work(),
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;
    use crate::Tasks;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn endless_work_holds_up_nobody_and_stops_when_abandoned() {
        let ((began, has_begun), (ended, has_ended)) = (oneshot::channel(), oneshot::channel());
        let request = tokio::spawn(Tasks::default().detach(async {
            let endless = || {
                began.send(()).unwrap();
                while !effort::must_stop() {}
            };
            ended.send(offload(endless).await).unwrap();
            Ok(())
        }));
        has_begun.await.unwrap();
        assert_eq!(tokio::spawn(async { 1 }).await.unwrap(), 1);
        request.abort();
        assert_eq!(has_ended.await.unwrap().unwrap_err().code, 504);
    }

    #[tokio::test]
    async fn long_work_is_done_again_in_full() {
        let steps = || (0..1000).take_while(|_| !effort::must_stop()).count();
        assert_eq!(offload_when_long(steps).await.unwrap(), 1000);
    }
}
