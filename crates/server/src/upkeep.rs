//! What the server's own controllers share.

use std::time::Duration;

use pintle_value::Status;

/// How long a controller waits before it repeats a write that failed.
pub(crate) const RETRY: Duration = Duration::from_secs(2);
const RETRY_AFTER_RACE: Duration = Duration::from_millis(100);

/// Whether a write failed because another server, or an administrator, was quicker.
pub(crate) fn is_race(status: &Status) -> bool {
    status.is_conflict() || status.is_already_exists() || status.is_not_found()
}

/// For a write that the winner of a race makes needless.
pub(crate) fn unless_race<T>(outcome: Result<T, Status>) -> Result<(), Status> {
    match outcome {
        Err(status) if !is_race(&status) => Err(status),
        _ => Ok(()),
    }
}

/// Repeats a round of upkeep until it succeeds. Of a run of failures, only the first is logged.
pub(crate) async fn until_done<F>(what: &str, round: impl Fn() -> F)
where
    F: Future<Output = Result<(), Status>>,
{
    let mut is_reported = false;
    while let Err(status) = round().await {
        if is_race(&status) {
            tokio::time::sleep(RETRY_AFTER_RACE).await;
            continue;
        }
        if !std::mem::replace(&mut is_reported, true) {
            tracing::warn!("cannot keep {what} up to date: {status}");
        }
        tokio::time::sleep(RETRY).await;
    }
}
