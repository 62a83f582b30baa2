//! Futures that wake themselves, as an HTTP/1 connection does when it hands a body to its handler.
//!
//! The runtime queues such a task as new work and rouses an idle thread, which finds none. For a
//! lone small request that is about a tenth of its CPU.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// After so many polls in a row, other tasks have their turn.
const MAX_POLLS: usize = 4;

const POLLING: u8 = 1;
const WOKEN: u8 = 2;

/// Passes wake-ups on to the task, except during a poll.
#[derive(Default)]
struct Relay {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.fetch_or(WOKEN, AcqRel) & POLLING == 0 {
            self.task.wake();
        }
    }
}

/// Runs `work`, and polls it again at once if it was woken while it was polled.
pub async fn settling<F: Future + Unpin>(mut work: F) -> F::Output {
    let relay = Arc::new(Relay::default());
    let waker = Waker::from(relay.clone());
    poll_fn(|task| {
        relay.task.register(task.waker());
        for _ in 0..MAX_POLLS {
            relay.state.swap(POLLING, AcqRel);
            let outcome = Pin::new(&mut work).poll(&mut Context::from_waker(&waker));
            if relay.state.swap(0, AcqRel) & WOKEN == 0 || outcome.is_ready() {
                return outcome;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn restless(mut polls: usize) -> impl Future<Output = ()> + Unpin {
        poll_fn(move |context| {
            context.waker().wake_by_ref();
            polls -= 1;
            if polls == 0 {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
    }

    #[tokio::test]
    async fn work_that_wakes_itself_goes_on_at_once_but_not_for_ever() {
        assert_eq!(settling(restless(MAX_POLLS)).now_or_never(), Some(()));
        assert_eq!(settling(restless(MAX_POLLS + 1)).now_or_never(), None);
        settling(restless(1000)).await;
    }

    #[tokio::test]
    async fn no_wake_up_from_another_thread_is_lost() {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let sending = std::thread::spawn(move || {
            (0..20_000u64).for_each(|number| sender.blocking_send(number).unwrap())
        });
        let mut sum = 0;
        settling(std::pin::pin!(async {
            while let Some(number) = receiver.recv().await {
                sum += number;
            }
        }))
        .await;
        sending.join().unwrap();
        assert_eq!(sum, (0..20_000).sum::<u64>());
    }
}
