//! Waiting for the other tasks that are ready.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Like [`tokio::task::yield_now`], but not cut short when its task is woken for another reason.
#[derive(Default)]
pub struct Lull {
    alarm: Arc<Alarm>,
    is_waiting: bool,
}

#[derive(Default)]
struct Alarm {
    has_rung: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Release);
        self.task.wake();
    }
}

impl Lull {
    /// Ready once the thread has run what was ready, or a few dozen tasks. The next poll waits anew.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.alarm.task.register(context.waker());
        if !std::mem::replace(&mut self.is_waiting, true) {
            self.alarm.has_rung.store(false, Release);
            let alarm = Waker::from(self.alarm.clone());
            let _pending = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&alarm));
        }
        self.is_waiting = !self.alarm.has_rung.load(Acquire);
        if self.is_waiting {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    #[tokio::test]
    async fn it_outlasts_other_wake_ups_and_can_be_used_again() {
        let mut lull = Lull::default();
        for _ in 0..2 {
            let other = tokio::spawn(async {});
            let is_held =
                poll_fn(|context| Poll::Ready((0..3).all(|_| lull.poll(context).is_pending())));
            assert!(is_held.await);
            poll_fn(|context| lull.poll(context)).await;
            assert!(other.is_finished());
        }
    }
}
