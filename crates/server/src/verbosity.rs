//! How much is logged. A process has one log, so its servers share this.

use std::sync::atomic::{AtomicU32, Ordering};

use tracing::Level;

static VERBOSITY: AtomicU32 = AtomicU32::new(0);

/// Sets it as `-v` does.
pub fn set(verbosity: u32) {
    VERBOSITY.store(verbosity, Ordering::Relaxed);
    tracing::callsite::rebuild_interest_cache();
}

/// The least important level that is logged.
pub fn level() -> Level {
    match VERBOSITY.load(Ordering::Relaxed) {
        0..3 => Level::INFO,
        3..6 => Level::DEBUG,
        _ => Level::TRACE,
    }
}
