//! The two plain limits that apply with priority and fairness off.

use std::sync::Arc;

use pintle_request::{RequestInfo, User};
use pintle_value::Status;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{FlowOptions, too_many_requests};

pub(crate) struct InFlight {
    reads: Option<Arc<Semaphore>>,
    writes: Option<Arc<Semaphore>>,
}

impl InFlight {
    pub fn new(options: &FlowOptions) -> Self {
        let limit = |slots: u32| {
            (slots > 0)
                .then(|| Arc::new(Semaphore::new((slots as usize).min(Semaphore::MAX_PERMITS))))
        };
        Self {
            reads: limit(options.max_requests_inflight),
            writes: limit(options.max_mutating_requests_inflight),
        }
    }

    pub fn admit(
        &self,
        user: &User,
        request: &RequestInfo,
    ) -> Result<Option<OwnedSemaphorePermit>, Status> {
        let limit = if request.is_read_only() {
            &self.reads
        } else {
            &self.writes
        };
        match limit
            .clone()
            .filter(|_| !request.is_long_running())
            .map(Semaphore::try_acquire_owned)
        {
            // Administrators must be able to get in to end an overload.
            Some(Err(_)) if !user.is_in(User::MASTERS) => Err(too_many_requests()),
            slot => Ok(slot.and_then(Result::ok)),
        }
    }
}
