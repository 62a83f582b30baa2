//! How the server's parts plug in while it starts.

use std::sync::Arc;

use pintle_registry::Table;
use pintle_request::BoxFuture;
use pintle_store::Write;
use pintle_value::{Status, Value};

use crate::core::Core;
use crate::extension::Definitions;
use crate::pipeline::{self, Hooks};
use crate::routes::{Handler, PathHandler, Served};

/// A handler and what it serves. `*` is any group and resource that has the subresource.
struct Handled {
    group: &'static str,
    plural: &'static str,
    subresource: &'static str,
    handler: Arc<dyn Handler>,
}

/// The handlers that the parts have installed. None may own the [`Core`]: each call brings it.
#[derive(Default)]
pub(crate) struct Extensions {
    handlers: Vec<Handled>,
    paths: Vec<(&'static str, Arc<dyn PathHandler>)>,
    pub definitions: Option<Arc<Definitions>>,
}

impl Extensions {
    pub fn handler(&self, served: &Served, subresource: &str) -> Option<&dyn Handler> {
        let resource = &served.resource;
        if subresource.is_empty() && served.table.is_some() {
            return None;
        }
        let fits = |entry: &&Handled| {
            entry.subresource == subresource
                && (entry.plural == "*"
                    || resource.group == entry.group && resource.plural == entry.plural)
        };
        self.handlers.iter().find(fits).map(|entry| &*entry.handler)
    }

    pub fn path_handler(&self, path: &str) -> Option<&dyn PathHandler> {
        let is_under = |root: &str| {
            path.strip_prefix(root)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.paths
            .iter()
            .find(|(root, _)| is_under(root))
            .map(|(_, handler)| &**handler)
    }

    /// The roots of the paths that have handlers.
    pub fn paths(&self) -> impl Iterator<Item = &'static str> {
        self.paths.iter().map(|(root, _)| *root)
    }
}

/// What each part's `install` adds to.
pub(crate) struct Setup {
    pub core: Arc<Core>,
    extensions: Extensions,
    writes: Vec<Write>,
    steps: Vec<BoxFuture<'static, Result<(), Status>>>,
    tasks: Vec<BoxFuture<'static, ()>>,
}

impl Setup {
    pub fn new(core: Arc<Core>) -> Setup {
        Setup {
            core,
            extensions: Extensions::default(),
            writes: Vec::new(),
            steps: Vec::new(),
            tasks: Vec::new(),
        }
    }

    /// Serves a subresource, or with `""` a resource without storage, in all its versions. `plural` may be `*`.
    pub fn handle(
        &mut self,
        group: &'static str,
        plural: &'static str,
        subresource: &'static str,
        handler: impl Handler + 'static,
    ) {
        self.extensions.handlers.push(Handled {
            group,
            plural,
            subresource,
            handler: Arc::new(handler),
        });
    }

    /// Serves a path and everything under it.
    pub fn handle_path(&mut self, root: &'static str, handler: impl PathHandler + 'static) {
        self.extensions.paths.push((root, Arc::new(handler)));
    }

    /// Names what [`Core::catch_up_routes`] consults.
    pub fn route_by(&mut self, definitions: Arc<Definitions>) {
        self.extensions.definitions = Some(definitions);
    }

    /// Adds hooks to the writes of a built-in resource, in all its versions.
    pub fn hook(&mut self, group: &str, plural: &str, hooks: Arc<dyn Hooks>) {
        self.core.routes.change(|directory| {
            for version in directory
                .versions(group)
                .map(|version| version.version.clone())
                .collect::<Vec<_>>()
            {
                if let Some(served) = directory.entry(group, &version).resources.get_mut(plural) {
                    Arc::make_mut(served).hooks.push(hooks.clone());
                }
            }
        });
    }

    /// Creates an object in the start-up batch, unless it exists. It gets its type, defaults, uid and
    /// managed fields, but no validation, admission or hooks.
    pub async fn seed(&mut self, table: &Table, object: Value) -> Result<(), Status> {
        if table.stored(object.namespace(), object.name()).is_none() {
            let served = self.core.serving(table);
            self.write(table.write(pipeline::seed(&served, object).await?, None));
        }
        Ok(())
    }

    /// Adds any write to the start-up batch. Losing it to another server is no failure.
    pub fn write(&mut self, write: Write) {
        self.writes.push(write);
    }

    /// Runs after the start-up batch and before the server is ready, in the order given.
    pub fn before_ready(
        &mut self,
        step: impl Future<Output = Result<(), Status>> + Send + 'static,
    ) {
        self.steps.push(Box::pin(step));
    }

    /// Runs from when the server is ready until it stops. It may own the [`Core`].
    pub fn run(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.push(Box::pin(task));
    }

    /// Runs as soon as the server is asked to stop, while it still serves. Stopping waits for it.
    pub fn when_stopping(&mut self, step: impl Future<Output = ()> + Send + 'static) {
        let stopping = self.core.stopping.clone();
        let tasks = self.core.tasks.clone();
        let tracked = tasks.track_future(async move {
            stopping.cancelled().await;
            step.await;
        });
        self.run(tracked);
    }

    /// Commits the batch, takes the steps and starts the tasks.
    pub async fn finish(self) -> Result<(), Status> {
        self.core.set_extensions(self.extensions);
        let outcomes = self.core.registry.store().commit_all(self.writes).await;
        let is_race = |error: &pintle_store::Error| {
            matches!(
                error,
                pintle_store::Error::Exists | pintle_store::Error::Conflict
            )
        };
        if let Some(error) = outcomes
            .into_iter()
            .filter_map(Result::err)
            .find(|error| !is_race(error))
        {
            return Err(Status::internal(format_args!(
                "the built-in objects could not be written: {error}"
            )));
        }
        for step in self.steps {
            step.await?;
        }
        self.tasks
            .into_iter()
            .for_each(|task| self.core.spawn(task));
        Ok(())
    }
}
