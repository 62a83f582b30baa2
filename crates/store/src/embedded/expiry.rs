//! Deletes objects whose time is up.

use std::time::Duration;

use crate::record::steady_ms;
use crate::{Collection, Error};

const DELETES_PER_BATCH: usize = 256;
/// The shortest pause. It lets objects that expire close together share a sync, and paces retries.
const PAUSE: Duration = Duration::from_millis(250);

/// Runs until the store closes. While nothing is due, it sleeps.
pub(crate) async fn sweep(collection: Collection) {
    loop {
        let (version, now) = (collection.version(), steady_ms());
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
            let verdicts = collection.backend.commit(due).await;
            if verdicts
                .iter()
                .any(|verdict| matches!(verdict, Err(Error::Closed)))
            {
                return;
            }
            if verdicts.iter().any(Result::is_err) {
                tokio::time::sleep(PAUSE).await;
            }
        } else if let Some(next) = next {
            tokio::time::sleep(Duration::from_millis(next - now).max(PAUSE)).await;
        } else {
            collection.changed(version).await;
        }
    }
}
