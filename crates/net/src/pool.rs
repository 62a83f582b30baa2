//! Open connections, kept for the next request.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hyper::client::conn::{http1, http2};
use parking_lot::Mutex;

use crate::{Body, Endpoint};

const MAX_PER_ENDPOINT: usize = 64;
/// A connection unused for this long may have been dropped silently on the way.
const MAX_IDLE: Duration = Duration::from_secs(90);

pub(crate) enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Sender {
    fn is_ready(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2(_) => true,
        }
    }

    fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }
}

/// Dropping a sender closes its connection once the replies under way have been read.
#[derive(Default)]
pub(crate) struct Pool(Mutex<HashMap<Endpoint, Vec<(Sender, Instant)>>>);

impl Pool {
    /// A connection that can take a request. An HTTP/2 one stays in the pool for others.
    pub fn take(&self, endpoint: &Endpoint) -> Option<Sender> {
        let mut pool = self.0.lock();
        let senders = pool.get_mut(endpoint)?;
        senders.retain(is_usable);

        let position = senders.iter().rposition(|(sender, _)| sender.is_ready())?;
        if let (Sender::Http2(sender), used) = &mut senders[position] {
            *used = Instant::now();
            return Some(Sender::Http2(sender.clone()));
        }
        Some(senders.remove(position).0)
    }

    /// Keeps a connection. An HTTP/1 one is handed out again once its reply has been read.
    pub fn put(&self, endpoint: &Endpoint, sender: Sender) {
        let mut pool = self.0.lock();
        if !pool.contains_key(endpoint) {
            pool.retain(|_, senders| senders.iter().any(is_usable));
        }
        let senders = pool.entry(endpoint.clone()).or_default();
        if matches!(sender, Sender::Http2(_)) {
            senders.clear();
        }
        if senders.len() < MAX_PER_ENDPOINT {
            senders.push((sender, Instant::now()));
        }
    }

    pub fn forget(&self, endpoint: &Endpoint) {
        self.0.lock().remove(endpoint);
    }
}

fn is_usable((sender, used): &(Sender, Instant)) -> bool {
    !sender.is_closed() && used.elapsed() < MAX_IDLE
}
