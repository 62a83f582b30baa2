//! Values that are worked out afresh when their tables change.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use crate::Table;

type Build<T> = Box<dyn Fn(Option<&T>) -> T + Send + Sync>;

/// A value built from some tables on first use, and again on the first use after any of them
/// changes. It suits small tables; for large or busy ones see [`Tracked`](crate::Tracked).
pub struct Derived<T> {
    tables: Vec<Table>,
    build: Build<T>,
    built: ArcSwapOption<(u64, Arc<T>)>,
    building: Mutex<()>,
}

impl<T> Derived<T> {
    /// `build` reads the tables. It is given its last result, so that it can reuse what is costly.
    pub fn new(
        tables: impl IntoIterator<Item = Table>,
        build: impl Fn(Option<&T>) -> T + Send + Sync + 'static,
    ) -> Self {
        let tables = tables.into_iter().collect();
        Self {
            tables,
            build: Box::new(build),
            built: ArcSwapOption::empty(),
            building: Mutex::new(()),
        }
    }

    /// The value, reflecting every write that this server has acknowledged.
    pub fn get(&self) -> Arc<T> {
        let current = |stamp| {
            self.built
                .load()
                .as_ref()
                .filter(|built| built.0 == stamp)
                .map(|built| built.1.clone())
        };
        if let Some(value) = current(stamp(&self.tables)) {
            return value;
        }
        let _building = self.building.lock();
        // The stamp is read before the tables, so a write during the build causes another.
        let stamp = stamp(&self.tables);
        current(stamp).unwrap_or_else(|| {
            let last = self.built.load_full();
            let value = Arc::new((self.build)(last.as_ref().map(|last| &*last.1)));
            self.built.store(Some(Arc::new((stamp, value.clone()))));
            value
        })
    }
}

/// A number that changes whenever one of the tables does, since each term only rises.
pub(crate) fn stamp(tables: &[Table]) -> u64 {
    tables
        .iter()
        .map(|table| table.collection().version())
        .sum()
}
