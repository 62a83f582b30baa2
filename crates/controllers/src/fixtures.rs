//! The objects that the server itself sees to: it makes them if they are missing, and mends them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_value::{Status, Value};

use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};

/// When a fixture is looked after.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Upkeep {
    /// When the server starts.
    AtStart,
    /// It is mended when the server starts, and made again whenever it is missing.
    Remade,
    /// Whenever it changes.
    Watched,
    /// That, and this often, since what it should be can change too.
    WatchedAndEvery(Duration),
    /// This often alone.
    Every(Duration),
}

/// Makes a stored object into what it should be, given the one that would be created.
type Mend = Box<dyn Fn(&mut Value, &Value) + Send + Sync>;

pub(crate) struct Fixture {
    pub table: Table,
    wanted: Value,
    upkeep: Upkeep,
    mend: Mend,
    is_mended: AtomicBool,
    /// Who writes it, if not the server itself.
    pub author: Option<Writer>,
}

impl Fixture {
    pub fn new(table: &Table, wanted: Value, upkeep: Upkeep) -> Fixture {
        Fixture {
            table: table.clone(),
            wanted,
            upkeep,
            mend: Box::new(|_, _| {}),
            is_mended: AtomicBool::new(false),
            author: None,
        }
    }

    pub fn mended_by(self, mend: impl Fn(&mut Value, &Value) + Send + Sync + 'static) -> Fixture {
        Fixture {
            mend: Box::new(mend),
            ..self
        }
    }

    pub fn is_missing(&self) -> bool {
        self.table
            .stored(self.wanted.namespace(), self.wanted.name())
            .is_none()
    }

    /// The object to create.
    pub fn fresh(&self) -> Value {
        let mut object = self.wanted.clone();
        if self.period().is_some() {
            (self.mend)(&mut object, &self.wanted);
        }
        object
    }

    /// Whether nothing more is to be done for it, once it is as it should be.
    pub fn is_for_start_alone(&self) -> bool {
        self.upkeep == Upkeep::AtStart
    }

    pub fn needs_mending(&self) -> bool {
        let stored = self.table.get(self.wanted.namespace(), self.wanted.name());
        stored
            .ok()
            .flatten()
            .is_none_or(|stored| self.mended(&stored) != stored)
    }

    fn mended(&self, stored: &Value) -> Value {
        let mut mended = stored.clone();
        (self.mend)(&mut mended, &self.wanted);
        mended
    }

    fn period(&self) -> Option<Duration> {
        match self.upkeep {
            Upkeep::WatchedAndEvery(period) | Upkeep::Every(period) => Some(period),
            _ => None,
        }
    }

    pub async fn ensure(&self, writer: &Writer) -> Result<(), Status> {
        let (table, wanted) = (&self.table, &self.wanted);
        let Some(stored) = table.get(wanted.namespace(), wanted.name())? else {
            return self.create(writer, self.fresh()).await;
        };
        if self.upkeep == Upkeep::Remade && self.is_mended.load(Ordering::Relaxed) {
            return Ok(());
        }
        // A binding's role cannot be changed, so the binding is replaced.
        if self.mended(&stored)["roleRef"] != stored["roleRef"] {
            unless_gone(
                writer
                    .delete(table, stored.metadata(), Value::object())
                    .await,
            )?;
            return self.create(writer, self.fresh()).await;
        }
        let mend = |object: &mut Value| {
            (self.mend)(object, wanted);
            Ok(())
        };
        writer.edit(table, stored.metadata(), "", mend).await?;
        self.is_mended.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn create(&self, writer: &Writer, object: Value) -> Result<(), Status> {
        writer.create(&self.table, object.clone()).await?;
        if object["status"].is_zero() {
            return Ok(());
        }
        let set_status = |stored: &mut Value| {
            stored.copy_field("status", &object);
            Ok(())
        };
        writer
            .edit(&self.table, object.metadata(), "status", set_status)
            .await
    }
}

/// The controller of them all. A key is a position.
pub(crate) struct Fixtures {
    pub all: Vec<Fixture>,
    pub writer: Writer,
}

impl Controller for Fixtures {
    type Key = usize;

    fn sources(&self) -> Vec<Source<usize>> {
        let is_watched =
            |fixture: &Fixture| !matches!(fixture.upkeep, Upkeep::AtStart | Upkeep::Every(_));
        let watched = self
            .all
            .iter()
            .enumerate()
            .filter(|(_, fixture)| is_watched(fixture));
        let source = |(key, fixture): (usize, &Fixture)| Source::Object {
            table: fixture.table.clone(),
            namespace: fixture.wanted.namespace().into(),
            name: fixture.wanted.name().into(),
            key,
        };
        watched.map(source).collect()
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<usize>) {
        for (key, fixture) in self.all.iter().enumerate() {
            match fixture.upkeep {
                Upkeep::AtStart => {}
                Upkeep::Every(period) => queue.add_after(key, period),
                _ => queue.add(key),
            }
        }
    }

    async fn reconcile(&self, key: &usize, queue: &Queue<usize>) -> Result<(), Status> {
        let fixture = &self.all[*key];
        let writer = fixture.author.as_ref().unwrap_or(&self.writer);
        fixture.ensure(writer).await?;
        fixture
            .period()
            .inspect(|period| queue.add_after(*key, *period));
        Ok(())
    }

    fn describe(&self, key: &usize) -> String {
        let fixture = &self.all[*key];
        format!(
            "keep the {} {}",
            fixture.table.resource().kind,
            fixture.wanted.name()
        )
    }
}
