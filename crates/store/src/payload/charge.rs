//! Counts memory for as long as it is held.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Bytes in a total, which are taken off it when this is dropped.
#[derive(Debug)]
pub(super) struct Charge(&'static AtomicUsize, usize);

impl Charge {
    pub fn to(total: &'static AtomicUsize, bytes: usize) -> Self {
        total.fetch_add(bytes, Relaxed);
        Self(total, bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}
