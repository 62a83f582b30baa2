//! A bounded memory of verdicts.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::RwLock;
use pintle_crypto::Sha256;

/// Enough for a token on each of many thousands of pods.
const CAPACITY: usize = 16_384;

/// What a secret or a question is known by, so that the thing itself is not kept and looking it up
/// reveals nothing about it through timing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// That of a list of parts.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut context = Sha256::default();
        for part in parts {
            context.update(&part.len().to_le_bytes());
            context.update(part);
        }
        Self(context.finish())
    }

    /// That of one text.
    pub fn of_text(text: &str) -> Self {
        Self::of([text.as_bytes()])
    }
}

/// What was last made of each question. When it is full, it forgets some at random.
pub struct Verdicts<V>(RwLock<HashMap<Fingerprint, (Instant, V)>>);

impl<V> Default for Verdicts<V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<V: Clone> Verdicts<V> {
    /// The verdict, unless it has expired.
    pub fn get(&self, key: Fingerprint) -> Option<V> {
        self.0
            .read()
            .get(&key)
            .filter(|(until, _)| Instant::now() < *until)
            .map(|(_, value)| value.clone())
    }

    /// Keeps a verdict for `ttl`, unless that is zero.
    pub fn put(&self, key: Fingerprint, value: V, ttl: Duration) {
        let now = Instant::now();
        let Some(until) = now.checked_add(ttl).filter(|_| !ttl.is_zero()) else {
            return;
        };
        let mut entries = self.0.write();
        if entries.len() >= entries.capacity().min(CAPACITY) {
            entries.retain(|_, (until, _)| now < *until);
            if entries.len() >= CAPACITY / 4 * 3 {
                // Fingerprints are random, so this keeps a random half.
                let bit = key.0[0] % 8;
                entries.retain(|other, _| (other.0[1] ^ key.0[1]) >> bit & 1 == 0);
            }
        }
        entries.insert(key, (until, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_bounded() {
        let (cache, key) = (Verdicts::default(), |n: usize| {
            Fingerprint::of_text(&n.to_string())
        });
        for n in 0..3 * CAPACITY {
            cache.put(key(n), n, Duration::from_secs(600));
            assert_eq!(cache.get(key(n)), Some(n));
        }
        assert!(cache.0.read().len() <= CAPACITY);
        cache.put(Fingerprint::of_text("x"), 0, Duration::ZERO);
        assert_eq!(cache.get(Fingerprint::of_text("x")), None);
    }
}
