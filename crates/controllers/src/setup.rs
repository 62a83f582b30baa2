//! Starts the controllers, after one batch of writes has made the built-in objects.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use pintle_pipeline::Writer;
use pintle_registry::{Registry, Table};
use pintle_request::BoxFuture;
use pintle_store::Error;
use pintle_tasks::Tasks;
use pintle_value::{Status, Value};

use crate::fixtures::{Fixture, Fixtures, Upkeep};
use crate::queue::Queue;
use crate::runner::{self, Controller};

/// How long the start waits for writes that webhooks judge. Those may need this very server.
const PATIENCE_WITH_WEBHOOKS: Duration = Duration::from_secs(1);

/// What each `install` adds to.
pub struct Setup {
    /// Writes as the server itself.
    pub writer: Writer,
    /// The server's tasks.
    pub tasks: Tasks,
    /// Whether a webhook or a policy could judge a write. If so, nothing goes into the batch.
    is_judged: bool,
    batch: Vec<pintle_store::Proposal>,
    /// For each of those writes, who makes it where.
    seeded: Vec<(Writer, Table)>,
    fixtures: Vec<Fixture>,
    loops: Vec<BoxFuture<'static, ()>>,
    awaited: Vec<BoxFuture<'static, ()>>,
}

impl Setup {
    /// Nothing is installed yet.
    pub fn new(writer: Writer, tasks: Tasks) -> Setup {
        let judges = |table: &Table| {
            table.resource().group == "admissionregistration.k8s.io" && !table.snapshot().is_empty()
        };
        Setup {
            is_judged: writer.registry().tables().iter().any(judges),
            writer,
            tasks,
            batch: Vec::new(),
            seeded: Vec::new(),
            fixtures: Vec::new(),
            loops: Vec::new(),
            awaited: Vec::new(),
        }
    }

    /// The tables.
    pub fn registry(&self) -> Registry {
        self.writer.registry().clone()
    }

    /// Puts a missing object into the start-up batch, if that can be. It only saves time: something
    /// else must make the object when it is not there afterwards.
    pub async fn seed(
        &mut self,
        writer: &Writer,
        table: &Table,
        object: Value,
    ) -> Result<(), Status> {
        if !self.is_judged && table.stored(object.namespace(), object.name()).is_none() {
            self.batch.push(writer.seed(table, object).await?);
            self.seeded.push((writer.clone(), table.clone()));
        }
        Ok(())
    }

    /// Sees to an object before the server is ready, and afterwards as it says.
    pub(crate) async fn keep(&mut self, fixture: Fixture) -> Result<(), Status> {
        let writer = fixture.author.as_ref().unwrap_or(&self.writer).clone();
        self.seed(&writer, &fixture.table, fixture.fresh()).await?;
        self.fixtures.push(fixture);
        Ok(())
    }

    /// Has `writer` make an object, with its status, if it is missing at the start.
    pub async fn provide(
        &mut self,
        writer: Writer,
        table: &Table,
        object: Value,
    ) -> Result<(), Status> {
        let mut fixture = Fixture::new(table, object, Upkeep::AtStart);
        fixture.author = Some(writer);
        self.keep(fixture).await
    }

    /// Runs a controller from the end of the batch until the server stops.
    pub fn run<C: Controller>(&mut self, controller: Arc<C>, queue: Queue<C::Key>) {
        self.loops.push(Box::pin(runner::run(controller, queue)));
    }

    /// Makes the server's readiness wait for something, such as a key's first attempt. It is begun after the batch.
    pub fn before_ready(&mut self, step: impl Future<Output = ()> + Send + 'static) {
        self.awaited.push(Box::pin(step));
    }

    /// Commits the batch, starts the controllers and waits for their first work. `on_failure` is
    /// called if a controller stops for good. A store that takes no writes does not keep it from ending.
    pub async fn finish(mut self, on_failure: impl Fn() + Clone + Send + 'static) {
        let batch = std::mem::take(&mut self.batch);
        let was_missing: Vec<bool> = self.fixtures.iter().map(Fixture::is_missing).collect();
        let outcomes = self.writer.registry().store().commit_all(batch).await;
        let mut failure = None;
        for (outcome, (writer, table)) in outcomes.into_iter().zip(&self.seeded) {
            match outcome {
                Ok(stored) => writer.record_seeded(table, stored).await,
                Err(Error::Exists | Error::Conflict) => {}
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = &failure {
            tracing::warn!("the built-in objects cannot be written yet: {error}");
        }

        let (queue, mut all) = (Queue::default(), Vec::new());
        for (fixture, was_missing) in std::mem::take(&mut self.fixtures)
            .into_iter()
            .zip(was_missing)
        {
            if fixture.is_missing() || !was_missing && fixture.needs_mending() {
                self.before_ready(queue.add_and_wait(all.len()));
            } else if fixture.is_for_start_alone() {
                continue;
            }
            all.push(fixture);
        }
        let writer = self.writer.clone();
        self.run(Arc::new(Fixtures { all, writer }), queue);
        for controller in self.loops {
            let on_failure = on_failure.clone();
            let supervised = std::panic::AssertUnwindSafe(controller).catch_unwind();
            self.tasks.spawn(supervised.map(move |_| on_failure()));
        }
        let first_work = join_all(self.awaited);
        if self.is_judged || failure.is_some() {
            _ = tokio::time::timeout(PATIENCE_WITH_WEBHOOKS, first_work).await;
        } else {
            first_work.await;
        }
    }
}
