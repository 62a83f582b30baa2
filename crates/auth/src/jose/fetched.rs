//! Keys that another service holds, fetched when a token needs them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;

use super::keys::TokenKey;

/// When a fetch ended, and its error.
type Attempt = (Instant, Result<(), String>);

/// The keys of one fetch.
pub(crate) struct KeyRing {
    pub keys: Vec<TokenKey>,
    /// From then on they are fetched again, so that withdrawn ones stop working.
    pub stale_at: Instant,
}

pub(crate) struct FetchedKeys {
    /// Whose they are, for the log.
    holder: String,
    /// The least time between fetches for a key that is unknown, which anyone can ask for.
    unknown_pause: Duration,
    /// How long stale keys serve after a fetch has failed.
    stale_pause: Duration,
    ring: ArcSwapOption<KeyRing>,
    /// It is locked during a fetch.
    last_attempt: Mutex<Option<Attempt>>,
}

impl FetchedKeys {
    pub fn new(holder: String, unknown_pause: Duration, stale_pause: Duration) -> Self {
        Self {
            holder,
            unknown_pause,
            stale_pause,
            ring: ArcSwapOption::empty(),
            last_attempt: Mutex::default(),
        }
    }

    pub fn set(&self, ring: KeyRing) {
        self.ring.store(Some(Arc::new(ring)));
    }

    /// Lets another's keys serve until a fetch succeeds.
    pub fn inherit(&self, other: &Self) {
        if let Some(ring) = other.ring.load_full() {
            let (keys, stale_at) = (ring.keys.clone(), Instant::now());
            self.set(KeyRing { keys, stale_at });
        }
    }

    /// The keys, if one of them is `wanted`. `fetch` is awaited only if none is, or they are stale.
    pub async fn find(
        &self,
        wanted: impl Fn(&TokenKey) -> bool,
        fetch: impl Future<Output = Result<KeyRing, String>>,
    ) -> Result<Option<Arc<KeyRing>>, String> {
        let began = Instant::now();
        let known = || {
            self.ring
                .load_full()
                .filter(|ring| ring.keys.iter().any(&wanted))
        };
        let (mut last, pause) = match known() {
            Some(ring) if began < ring.stale_at => return Ok(Some(ring)),
            // A holder that is away must not hold up every token that its last keys verify.
            Some(ring) => match self.last_attempt.try_lock() {
                Ok(last) if matches!(*last, Some((_, Err(_)))) => (last, self.stale_pause),
                Ok(last) => (last, Duration::ZERO),
                Err(_) => return Ok(Some(ring)),
            },
            None => (self.last_attempt.lock().await, self.unknown_pause),
        };
        let outcome = match &*last {
            Some((ended, outcome)) if began <= *ended + pause => outcome.clone(),
            _ => {
                let outcome = Box::pin(fetch).await.map(|ring| self.set(ring));
                if let (Err(error), None | Some((_, Ok(())))) = (&outcome, &*last) {
                    tracing::warn!(error, "the keys of {} cannot be fetched", self.holder);
                }
                last.insert((Instant::now(), outcome)).1.clone()
            }
        };
        known().map_or(outcome.map(|()| None), |ring| Ok(Some(ring)))
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::task::{Context, Poll, Waker};

    use super::*;
    use crate::jose::SigningKey;

    #[tokio::test]
    async fn old_keys_serve_while_their_holder_is_away() {
        let pem = rcgen::KeyPair::generate().unwrap().serialize_pem();
        let key = SigningKey::from_pem(pem.as_bytes()).unwrap().public;
        let [old, keys] =
            [0; 2].map(|_| FetchedKeys::new(String::new(), Duration::ZERO, Duration::ZERO));
        let ring = |keys| KeyRing {
            keys,
            stale_at: Instant::now(),
        };
        let found = async |fetched| {
            keys.find(|_| true, ready(fetched))
                .await
                .map(|ring| ring.is_some())
        };
        assert_eq!(found(Err("away".into())).await, Err("away".into()));
        old.set(ring(vec![key]));
        keys.inherit(&old);
        assert_eq!(found(Err("away".into())).await, Ok(true));

        let slow_fetch = keys.last_attempt.lock().await;
        let meanwhile = std::pin::pin!(keys.find(|_| true, pending()))
            .poll(&mut Context::from_waker(Waker::noop()));
        assert!(matches!(meanwhile, Poll::Ready(Ok(Some(_)))));
        drop(slow_fetch);
        *keys.last_attempt.lock().await = None;
        assert_eq!(found(Ok(ring(Vec::new()))).await, Ok(false));
    }
}
