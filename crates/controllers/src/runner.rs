//! The loop that every controller runs on: it waits for changes, retries what fails, and outlives panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::stream::{BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt, stream};
use pintle_directory::Directory;
use pintle_registry::{Selection, Table};
use pintle_store::Error;
use pintle_value::{Status, Str};
use tokio::task::JoinSet;

use crate::queue::{Key, Queue};

/// Something whose changes a controller is woken by.
pub enum Source<K> {
    /// Any change of a table is [observed](Controller::observe).
    Table(Table),
    /// A change of one object adds a key.
    Object {
        /// Its table.
        table: Table,
        /// Its namespace, or `""`.
        namespace: Str,
        /// Its name.
        name: Str,
        /// The key.
        key: K,
    },
    /// When what is served changes, the controller is asked for its sources again.
    Directory(Arc<Directory>),
}

/// Why a controller is asked what is due.
#[derive(Clone, Copy)]
pub enum Wake<'a> {
    /// Its sources have been taken anew, so any of them may have changed.
    All,
    /// This table has changed.
    Table(&'a Table),
}

/// Keeps some objects as they should be.
pub trait Controller: Send + Sync + 'static {
    /// What names a piece of its work.
    type Key: Key;

    /// What it is woken by.
    fn sources(&self) -> Vec<Source<Self::Key>>;

    /// Adds the keys that a change calls for. It must be quick.
    fn observe(&self, wake: Wake<'_>, queue: &Queue<Self::Key>);

    /// Does what one key calls for at this moment. After an error or a panic it is called again.
    fn reconcile(
        &self,
        key: &Self::Key,
        queue: &Queue<Self::Key>,
    ) -> impl Future<Output = Result<(), Status>> + Send;

    /// What it does for a key, to follow "cannot" in the log.
    fn describe(&self, key: &Self::Key) -> String;
}

enum News<K> {
    Table(Table),
    Key(K),
    Directory,
}

/// Every change from this moment on.
fn follow<K: Key>(source: Source<K>) -> BoxStream<'static, News<K>> {
    match source {
        Source::Table(table) => {
            let start = (table.collection().version(), table);
            let next = async |(seen, table): (u64, Table)| {
                let seen = table.collection().changed(seen).await;
                Some((News::Table(table.clone()), (seen, table)))
            };
            stream::unfold(start, next).boxed()
        }
        Source::Object {
            table,
            namespace,
            name,
            key,
        } => {
            let selection = Selection {
                name: Some(name.into()),
                ..Selection::namespace(&namespace)
            };
            let open = move || table.watch(selection.clone(), table.collection().revision());
            let changes = stream::unfold((open(), open, key), |(mut watch, open, key)| async {
                match watch.next().await {
                    Err(Error::Closed) => return None,
                    Err(_) => watch = open(),
                    Ok(_) => {}
                }
                Some((News::Key(key.clone()), (watch, open, key)))
            });
            changes.boxed()
        }
        Source::Directory(directory) => {
            let seen = directory.listing().generation;
            stream::once(async move { directory.changed(seen).map(|_| News::Directory).await })
                .boxed()
        }
    }
}

/// Runs a controller for ever. It ends only if the controller cannot so much as look at its sources.
pub(crate) async fn run<C: Controller>(controller: Arc<C>, queue: Queue<C::Key>) {
    let subscribe = || {
        // The directory comes first: the other sources may depend on it.
        let directory = controller
            .sources()
            .into_iter()
            .filter(|it| matches!(it, Source::Directory(_)));
        let mut news: SelectAll<_> = directory.map(follow).collect();
        let others = controller
            .sources()
            .into_iter()
            .filter(|it| !matches!(it, Source::Directory(_)));
        news.extend(others.map(follow));
        controller.observe(Wake::All, &queue);
        news
    };
    let (mut news, mut running) = (subscribe(), JoinSet::new());
    loop {
        tokio::select! {
            Some(change) = news.next() => match change {
                News::Key(key) => queue.add(key),
                News::Directory => news = subscribe(),
                News::Table(table) => {
                    let observe = || controller.observe(Wake::Table(&table), &queue);
                    if catch_unwind(AssertUnwindSafe(observe)).is_err() {
                        news = subscribe();
                    }
                }
            },
            run = queue.next() => {
                let (controller, queue) = (controller.clone(), queue.clone());
                running.spawn(async move {
                    let outcome = AssertUnwindSafe(controller.reconcile(&run.key, &queue)).catch_unwind().await;
                    let failure = outcome.unwrap_or_else(|_| Err(Status::internal("it panicked"))).err();
                    let key = run.key.clone();
                    let failures = queue.finish(run, failure.is_some());
                    if let Some(status) = failure.filter(|status| is_worth_a_line(status, failures)) {
                        tracing::warn!(failures, "cannot {} yet: {status}", controller.describe(&key));
                    }
                });
            }
            Some(_) = running.join_next() => {}
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// Losing a race is ordinary. Of other failures in a row, ever fewer are logged.
fn is_worth_a_line(status: &Status, failures: u32) -> bool {
    let is_race = status.is_conflict() || status.is_already_exists() || status.is_not_found();
    failures.is_power_of_two() && (!is_race || failures >= 8)
}

/// For a write to an object that needs nothing more if it is gone.
pub fn unless_gone(outcome: Result<(), Status>) -> Result<(), Status> {
    outcome.or_else(|status| {
        if status.is_not_found() {
            Ok(())
        } else {
            Err(status)
        }
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::sync::Notify;

    use super::*;

    #[derive(Default)]
    struct Flawed {
        attempts: AtomicU32,
        has_succeeded: Notify,
    }

    impl Controller for Flawed {
        type Key = ();

        fn sources(&self) -> Vec<Source<()>> {
            Vec::new()
        }

        fn observe(&self, _: Wake<'_>, queue: &Queue<()>) {
            queue.add(());
        }

        async fn reconcile(&self, (): &(), _: &Queue<()>) -> Result<(), Status> {
            match self.attempts.fetch_add(1, Ordering::SeqCst) {
                0 => panic!("a bug"),
                1 => return Err(Status::internal("a failure")),
                _ => self.has_succeeded.notify_one(),
            }
            Ok(())
        }

        fn describe(&self, (): &()) -> String {
            "work".into()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_controller_goes_on_after_a_panic_and_a_failure() {
        let controller = Arc::new(Flawed::default());
        tokio::spawn(run(controller.clone(), Queue::default()));
        controller.has_succeeded.notified().await;
        assert_eq!(controller.attempts.load(Ordering::SeqCst), 3);
    }
}
