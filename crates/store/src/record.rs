//! A key and its value as a backend holds them.

use std::sync::LazyLock;
use std::time::{Instant, UNIX_EPOCH};

use bytes::Bytes;

/// The position of a write in a backend's order of writes. Clients see it as a resourceVersion.
pub type Revision = u64;

/// What every encrypted value starts with.
pub const ENCRYPTED: &[u8] = b"k8s:enc:";
/// What the keys of Secrets start with. The database's schema spells it too.
pub(crate) const SECRETS: &str = "secrets/";

/// A key and its value as a backend holds them, encrypted if so configured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Without etcd's common prefix: `pods/default/web`.
    pub key: String,
    /// The revision that wrote it.
    pub revision: Revision,
    /// Milliseconds since the epoch; zero for a record that does not expire.
    pub expires: u64,
    /// The stored bytes.
    pub data: Bytes,
}

/// Milliseconds since the epoch, for what is written down.
pub(crate) fn wall_ms() -> u64 {
    UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// Milliseconds on a clock that nobody can set, for what is waited for. It is never zero.
pub(crate) fn steady_ms() -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    1 + ORIGIN.elapsed().as_millis() as u64
}
