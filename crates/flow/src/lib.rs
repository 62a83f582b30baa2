//! API Priority and Fairness, and the plain in-flight limits that apply without it.
//!
//! A request is matched to a FlowSchema, which names a priority level. The level has seats; when
//! they are taken, requests wait in fair queues or are refused. While seats are free, admitting a
//! request costs a scan of the schemas and one short lock.

pub mod builtin;
mod classify;
mod cost;
mod in_flight;
mod level;
mod metrics;
mod pool;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use classify::Class;
use classify::Classes;
use cost::Costs;
pub use cost::Interest;
use in_flight::InFlight;
use pintle_flags::flags;
use pintle_metrics::Metrics;
use pintle_registry::{Derived, Registry};
use pintle_request::{RequestInfo, User};
use pintle_value::Status;
use pool::Pool;

/// The API group of FlowSchemas and PriorityLevelConfigurations.
pub const GROUP: &str = "flowcontrol.apiserver.k8s.io";

flags! {
    /// How many requests run at once.
    pub struct FlowOptions in "Flow control" {
        /// Share the two limits below among priority levels with fair queues, in place of applying each on its own.
        enable_priority_and_fairness: bool = "true",
        /// How many reading requests may run at once; 0 sets no limit.
        max_requests_inflight: u32 = "400",
        /// How many writing requests may run at once; 0 sets no limit.
        max_mutating_requests_inflight: u32 = "200",
    }
}

/// Decides when each request may run.
pub struct FlowControl {
    /// `None` with priority and fairness off.
    classes: Option<Derived<Classes>>,
    in_flight: InFlight,
    costs: Costs,
}

/// A request's place among those that run. Dropping it frees the place.
#[derive(Default)]
pub struct Permit {
    _seats: Option<pool::Seats>,
    _measure: Option<metrics::Running>,
    _slot: Option<tokio::sync::OwnedSemaphorePermit>,
    /// For how long after a successful reply it should be kept, while watchers are sent the write.
    pub aftermath: Duration,
}

impl FlowControl {
    /// Flow control over the registry's FlowSchemas and levels, which it reads on first use.
    pub fn new(
        options: &FlowOptions,
        registry: &Registry,
        metrics: &Metrics,
    ) -> Result<Self, String> {
        let seats = options
            .max_requests_inflight
            .saturating_add(options.max_mutating_requests_inflight);
        let tables = registry
            .find(GROUP, "flowschemas")
            .zip(registry.find(GROUP, "prioritylevelconfigurations"));
        let classes = match tables.filter(|_| options.enable_priority_and_fairness) {
            Some(_) if seats == 0 => {
                return Err(
                    "--max-requests-inflight and --max-mutating-requests-inflight \
                     must add up to more than 0"
                        .into(),
                );
            }
            Some((schemas, levels)) => {
                let (pool, families) = (Pool::new(seats), metrics::Families::new(metrics));
                let (observed, limits) = (pool.clone(), families.limits.clone());
                metrics.on_scrape(move || observed.report(&limits));
                Some(Derived::new([schemas.clone(), levels.clone()], move |_| {
                    Classes::build(&schemas, &levels, &pool, &families)
                }))
            }
            None => None,
        };
        Ok(Self {
            classes,
            in_flight: InFlight::new(options),
            costs: Costs::new(registry.clone()),
        })
    }

    /// The schema and level that a request falls under; `None` with priority and fairness off, and
    /// for a stream, which holds no seat.
    pub fn classify(&self, user: &User, request: &RequestInfo) -> Option<Arc<Class>> {
        let classes = self
            .classes
            .as_ref()
            .filter(|_| request.verb == "watch" || !request.is_long_running())?;
        classes.get().find(user, request).cloned()
    }

    /// Waits, for at most `patience`, until a request of this class may run; a 429 if it may not.
    /// A watch should drop its permit once it has sent its initial events.
    pub async fn admit(
        &self,
        class: Option<&Arc<Class>>,
        user: &User,
        request: &RequestInfo,
        patience: Duration,
    ) -> Result<Permit, Status> {
        let Some(class) = class else {
            return self.in_flight.admit(user, request).map(|slot| Permit {
                _slot: slot,
                ..Permit::default()
            });
        };
        let arrived = Instant::now();
        let (mut width, mut aftermath) = (1, Duration::ZERO);
        let mut seats = None;
        if let Some(level) = &class.level {
            (width, aftermath) = self.costs.of(request, level.widest);
            let taken = match level.enter(width, || class.flow(user, request)) {
                Ok(pool::Entry::Seated(seats)) => Ok(seats),
                Ok(pool::Entry::Queued(place)) => {
                    let _waiting = class.metrics.queued();
                    place.wait(patience).await
                }
                Err(refusal) => Err(refusal),
            };
            seats = Some(taken.map_err(|refusal| {
                class.metrics.refused(refusal, arrived);
                too_many_requests()
            })?);
        }
        Ok(Permit {
            _seats: seats,
            _measure: Some(class.metrics.start(arrived, width, request.verb == "watch")),
            _slot: None,
            aftermath,
        })
    }

    /// Counts a watch towards the cost of the writes that it is sent, until the result is dropped.
    pub fn note_watch(&self, request: &RequestInfo) -> Option<Interest> {
        self.classes
            .as_ref()
            .and_then(|_| self.costs.note_watch(request))
    }
}

fn too_many_requests() -> Status {
    Status::too_many_requests("Too many requests, please try again later.", 1)
}
