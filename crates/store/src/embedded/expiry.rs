//! Deletes objects whose time is up.

use std::time::Duration;

use crate::backend::now_ms;
use crate::{Collection, Error};

const DELETES_PER_BATCH: usize = 256;
/// The shortest pause. It lets objects that expire close together share a sync, and paces retries.
const PAUSE: Duration = Duration::from_millis(250);

/// Runs until the store closes. While nothing is due, it sleeps.
pub(crate) async fn sweep(collection: Collection, ttl: Duration) {
    loop {
        let (version, now) = (collection.version(), now_ms());
        let (due, next) = {
            let expiries = &collection.shelf.lock().expiries;
            let due = expiries.range(..(now + 1, 0)).take(DELETES_PER_BATCH);
            let due: Vec<_> = due
                .map(|(&(_, revision), key)| collection.delete(key, revision, None))
                .collect();
            (
                due,
                expiries.first_key_value().map(|(&(expires, _), _)| expires),
            )
        };
        if !due.is_empty() {
            let outcomes = collection.backend.commit(due).await;
            if outcomes
                .iter()
                .any(|outcome| matches!(outcome, Err(Error::Closed)))
            {
                return;
            }
            if outcomes.iter().any(Result::is_err) {
                tokio::time::sleep(PAUSE).await;
            }
        } else if let Some(next) = next {
            // An earlier run may have had a longer TTL, and then new objects are due before its last.
            tokio::time::sleep(Duration::from_millis(next - now).min(ttl).max(PAUSE)).await;
        } else {
            collection.changed(version).await;
        }
    }
}
