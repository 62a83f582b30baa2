//! The backend that keeps nothing but the index.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::FIRST_REVISION;
use super::batch::Batch;
use crate::Error;
use crate::backend::{Backend, Outcome, Write};
use crate::index::Index;

/// Writes commit on their caller's thread, one batch at a time.
pub(crate) struct Volatile(Mutex<Arc<Index>>);

impl Volatile {
    pub fn new(index: Arc<Index>) -> Self {
        index.load(Vec::new(), FIRST_REVISION);
        Self(Mutex::new(index))
    }
}

impl Backend for Volatile {
    fn is_shared(&self) -> bool {
        false
    }

    fn commit(&self, writes: Vec<Write>) -> BoxFuture<'_, Vec<Outcome>> {
        let index = self.0.lock();
        let mut batch = Batch::after(index.revision());
        let outcomes = writes
            .into_iter()
            .map(|write| batch.decide(write))
            .collect();
        index.publish(&batch.updates);
        Box::pin(ready(outcomes))
    }

    fn sync(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(ready(Ok(())))
    }

    fn check(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(ready(Ok(())))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}
