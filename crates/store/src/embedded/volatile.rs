//! The backend that keeps nothing but the index.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::batch::Batch;
use super::limits::Limits;
use crate::backend::Backend;
use crate::index::Index;
use crate::{Proposal, WriteResult};

/// Writes commit on their caller's thread, one batch at a time.
pub(crate) struct Volatile {
    index: Mutex<Arc<Index>>,
    limits: Limits,
}

impl Volatile {
    pub fn new(index: Arc<Index>, limits: Limits) -> Self {
        let index = Mutex::new(index);
        Self { index, limits }
    }
}

impl Backend for Volatile {
    fn commit(&self, proposals: Vec<Proposal>) -> BoxFuture<'_, Vec<WriteResult>> {
        let index = self.index.lock();
        let mut batch = Batch::new(&index, &self.limits);
        let decide = |proposal| batch.decide(proposal);
        let results = proposals.into_iter().map(decide).collect();
        batch.publish();
        Box::pin(ready(results))
    }
}
