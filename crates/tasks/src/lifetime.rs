//! The tasks of one server, and the stages in which it stops.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Starts tasks that end with their server. Clones share it.
#[derive(Clone, Default)]
pub struct Tasks {
    /// Cancelled when the server is asked to stop: `/readyz` fails, and everything is still served.
    pub stopping: CancellationToken,
    /// Cancelled when it takes no more connections: those that are open finish their requests and close.
    pub draining: CancellationToken,
    /// Cancelled last, to end every task.
    pub stopped: CancellationToken,
    /// What stopping waits for.
    pub awaited: TaskTracker,
}

impl Tasks {
    /// Runs a task until it ends or the server has stopped.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.child_token().run_until_cancelled_owned(task));
    }

    /// Like [`Tasks::spawn`], and stopping gives the task a moment to finish.
    pub fn spawn_awaited(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.awaited.track_future(task));
    }
}
