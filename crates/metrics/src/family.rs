//! The series that share a name.

use std::fmt::Write;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::series::Series;

/// Past this many, new label values count under `other`, so that clients cannot grow a family without bound.
pub(crate) const MAX_SERIES: usize = 10_000;

type Labelled<S, const N: usize> = ([Box<str>; N], Arc<S>);

/// The series of one metric, told apart by `N` label values. Clones share them.
pub struct Family<S, const N: usize> {
    name: &'static str,
    help: &'static str,
    labels: [&'static str; N],
    bounds: &'static [f64],
    /// Keyed by the hash of the label values, so that a look-up needs no owned key.
    series: Arc<RwLock<HashMap<u64, Labelled<S, N>>>>,
}

impl<S, const N: usize> Clone for Family<S, N> {
    fn clone(&self) -> Self {
        Family {
            series: self.series.clone(),
            ..*self
        }
    }
}

impl<S: Series, const N: usize> Family<S, N> {
    pub(crate) fn new(
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
        bounds: &'static [f64],
    ) -> Self {
        Family {
            name,
            help,
            labels,
            bounds,
            series: Arc::default(),
        }
    }

    /// The series with these label values, made on first use. Keep it where the values do not change.
    pub fn with(&self, values: [&str; N]) -> Arc<S> {
        let known = self.series.read();
        if let Some((_, series)) = known.get(&known.hasher().hash_one(values)) {
            return series.clone();
        }
        drop(known);
        let mut known = self.series.write();
        let values = if known.len() < MAX_SERIES {
            values
        } else {
            ["other"; N]
        };
        let key = known.hasher().hash_one(values);
        known
            .entry(key)
            .or_insert_with(|| (values.map(Box::from), Arc::new(S::new(self.bounds))))
            .1
            .clone()
    }

    /// Forgets every series, for gauges that are measured afresh on each scrape.
    pub fn clear(&self) {
        self.series.write().clear();
    }

    fn spell(&self, values: &[Box<str>; N]) -> String {
        let escape = |value: &str| {
            value
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        };
        let mut pairs: Vec<String> = self
            .labels
            .iter()
            .zip(values)
            .map(|(name, value)| format!("{name}=\"{}\"", escape(value)))
            .collect();
        pairs.sort();
        pairs.join(",")
    }
}

pub(crate) trait Render: Send + Sync {
    fn name(&self) -> &'static str;
    fn render(&self, text: &mut String);
}

impl<S: Series, const N: usize> Render for Family<S, N> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn render(&self, text: &mut String) {
        let mut all: Vec<_> = self
            .series
            .read()
            .values()
            .map(|(values, series)| (self.spell(values), series.clone()))
            .collect();
        if all.is_empty() {
            return;
        }
        all.sort_by(|left, right| left.0.cmp(&right.0));
        let _ = writeln!(
            text,
            "# HELP {0} {1}\n# TYPE {0} {2}",
            self.name,
            self.help,
            S::TYPE
        );
        all.iter()
            .for_each(|(labels, series)| series.render(self.name, labels, text));
    }
}
