//! What the store needs of the place that keeps its data.
//!
//! A backend starts with an [`Index`](crate::index::Index) that holds everything, and from then on
//! publishes every committed change to it in order, whoever made it.

use std::future::ready;
use std::time::Duration;

use futures_util::future::BoxFuture;
use pintle_metrics::Metrics;

use crate::{Error, Proposal, Record, Revision, WriteResult};

pub(crate) trait Backend: Send + Sync {
    /// Whether other servers write here too. Such a backend also expires objects itself.
    fn is_shared(&self) -> bool {
        false
    }

    /// Commits each write whose condition holds. When the future ends, the index shows them, and
    /// shows what made the others fail. Dropping it may or may not stop them.
    fn commit(&self, proposals: Vec<Proposal>) -> BoxFuture<'_, Vec<WriteResult>>;

    /// Ends once the index shows every write that was acknowledged, to anyone, before the call.
    fn sync(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(ready(Ok(())))
    }

    /// What lay under `prefix` at `revision`, if the backend keeps a history that reaches there.
    fn read_at<'a>(
        &'a self,
        _prefix: &'a str,
        _revision: Revision,
    ) -> BoxFuture<'a, Result<Option<Vec<Record>>, Error>> {
        Box::pin(ready(Ok(None)))
    }

    /// Whether the backend can be expected to serve. One that takes longer than the limit cannot.
    fn check(&self, _limit: Duration) -> BoxFuture<'_, Result<(), Error>> {
        self.sync()
    }

    /// Adds the series that are its own.
    fn export_metrics(&self, _: &Metrics) {}

    /// Finishes the writes under way and lets go of the backend.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}
