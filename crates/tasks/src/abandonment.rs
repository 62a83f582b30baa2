//! How work learns that its client has gone or its deadline has passed.

use pintle_value::Status;
use tokio_util::sync::CancellationToken;

tokio::task_local! {
    /// Cancelled when nobody waits for this task's result any more.
    pub(crate) static ABANDONED: CancellationToken;
}

pub(crate) fn signal() -> Option<CancellationToken> {
    ABANDONED.try_with(CancellationToken::clone).ok()
}

pub(crate) fn given_up() -> Status {
    Status::timeout("the request was given up before it was done", 0)
}

/// Drops `work` if it is part of [detached](crate::Tasks::detach) work that is abandoned.
pub async fn unless_abandoned<T>(
    work: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let abandoned = async {
        match signal() {
            Some(signal) => signal.cancelled().await,
            None => std::future::pending().await,
        }
    };
    if ABANDONED
        .try_with(CancellationToken::is_cancelled)
        .is_ok_and(|is_abandoned| is_abandoned)
    {
        return Err(given_up());
    }
    tokio::select! {
        biased;
        outcome = work => outcome,
        () = abandoned => Err(given_up()),
    }
}

/// Does `work` even if the task is abandoned, as tidying up must be.
pub fn regardless<F: Future>(work: F) -> impl Future<Output = F::Output> {
    ABANDONED.scope(CancellationToken::new(), work)
}
