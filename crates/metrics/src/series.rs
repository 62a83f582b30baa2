//! The three sorts of series.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::write_sample;

/// A counter, gauge or histogram.
pub trait Series: Send + Sync + 'static {
    /// The name on the `# TYPE` line.
    const TYPE: &'static str;
    /// A series at zero.
    fn new(bounds: &'static [f64]) -> Self;
    /// Appends its samples.
    fn render(&self, name: &str, labels: &str, text: &mut String);
}

/// A number that goes up and down.
#[derive(Default)]
pub struct Gauge(AtomicU64);

impl Gauge {
    /// Sets it.
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }

    /// Adds to it; `amount` may be negative.
    pub fn add(&self, amount: f64) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |bits| {
            Some((f64::from_bits(bits) + amount).to_bits())
        });
    }

    /// Its value.
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }
}

impl Series for Gauge {
    const TYPE: &'static str = "gauge";

    fn new(_: &'static [f64]) -> Gauge {
        Gauge::default()
    }

    fn render(&self, name: &str, labels: &str, text: &mut String) {
        write_sample(text, name, "", labels, self.get());
    }
}

/// A number that only goes up.
#[derive(Default)]
pub struct Counter(Gauge);

impl Counter {
    /// Adds one.
    pub fn inc(&self) {
        self.add(1.0);
    }

    /// Adds an amount that is not negative.
    pub fn add(&self, amount: f64) {
        self.0.add(amount);
    }

    /// Its value.
    pub fn get(&self) -> f64 {
        self.0.get()
    }
}

impl Series for Counter {
    const TYPE: &'static str = "counter";

    fn new(_: &'static [f64]) -> Counter {
        Counter::default()
    }

    fn render(&self, name: &str, labels: &str, text: &mut String) {
        self.0.render(name, labels, text);
    }
}

/// Counts of observations by size.
pub struct Histogram {
    bounds: &'static [f64],
    /// One for each bound, and one for what exceeds them all.
    counts: Box<[AtomicU64]>,
    sum: Gauge,
}

impl Histogram {
    /// Records one observation.
    pub fn observe(&self, value: f64) {
        let bucket = self
            .bounds
            .iter()
            .take_while(|bound| value > **bound)
            .count();
        self.counts[bucket].fetch_add(1, Relaxed);
        self.sum.add(value);
    }
}

impl Series for Histogram {
    const TYPE: &'static str = "histogram";

    fn new(bounds: &'static [f64]) -> Histogram {
        Histogram {
            bounds,
            counts: (0..=bounds.len()).map(|_| AtomicU64::new(0)).collect(),
            sum: Gauge::default(),
        }
    }

    fn render(&self, name: &str, labels: &str, text: &mut String) {
        let separator = if labels.is_empty() { "" } else { "," };
        let mut total = 0;
        for (bucket, count) in self.counts.iter().enumerate() {
            total += count.load(Relaxed);
            let bound = self
                .bounds
                .get(bucket)
                .map_or("+Inf".into(), f64::to_string);
            write_sample(
                text,
                name,
                "_bucket",
                &format!("{labels}{separator}le=\"{bound}\""),
                total as f64,
            );
        }
        write_sample(text, name, "_sum", labels, self.sum.get());
        write_sample(text, name, "_count", labels, total as f64);
    }
}
