//! Another spelling of an object, kept for the next read that needs it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{LazyLock, OnceLock};

use super::charge::Charge;
use super::{Bases, Payload, edits};

/// Servers that share a process share this.
static ROOM: LazyLock<Room> = LazyLock::new(|| Room::of(24 << 20));
/// What keeping one costs besides its bytes.
const OVERHEAD: usize = 128;

struct Room {
    bases: Bases,
    used: AtomicUsize,
    limit: usize,
}

impl Room {
    fn of(limit: usize) -> Self {
        let (bases, used) = Default::default();
        Self { bases, used, limit }
    }

    fn charge(&'static self, bytes: usize) -> Charge {
        Charge::to(&self.used, bytes + OVERHEAD)
    }
}

/// An informer lists an object once, so nothing is kept before the second time. Nothing is evicted
/// either: room comes free when objects are replaced.
#[derive(Debug, Default)]
pub(crate) struct Rendering {
    was_offered: AtomicBool,
    kept: OnceLock<Box<(Payload, Charge)>>,
}

impl Rendering {
    /// Appends what is kept, and says whether there was any.
    pub fn append_to(&self, out: &mut Vec<u8>) -> bool {
        match self.kept.get().map(|kept| &kept.0) {
            Some(Payload::Edited { base, edits, .. }) => edits::apply(&base.bytes, edits, out),
            Some(whole) => out.extend_from_slice(&whole.bytes()),
            None => return false,
        }
        true
    }

    pub fn offer(&self, text: &[u8]) {
        self.offer_in(&ROOM, text);
    }

    fn offer_in(&self, room: &'static Room, text: &[u8]) {
        if !self.was_offered.swap(true, Relaxed)
            || room.used.load(Relaxed) + text.len() > room.limit
        {
            return;
        }
        self.kept.get_or_init(|| {
            let payload = room.bases.hold(text);
            let own = match &payload {
                Payload::Private(bytes) | Payload::Edited { edits: bytes, .. } => bytes.len(),
                // Others may keep it alive.
                Payload::Base(base) => {
                    base.charge.get_or_init(|| room.charge(text.len()));
                    0
                }
            };
            Box::new((payload, room.charge(own)))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_offer_is_kept_while_there_is_room_and_all_room_comes_back() {
        static SMALL: LazyLock<Room> = LazyLock::new(|| Room::of(64 << 10));
        let mut rng = fastrand::Rng::with_seed(1);
        let common: String = (0..100).map(|_| format!("{:x},", rng.u128(..))).collect();
        let offer_twice = |number: usize| {
            let (rendering, text) = (Rendering::default(), format!("{common}{number}"));
            let mut out = b"[".to_vec();
            for _ in 0..2 {
                assert!(!rendering.append_to(&mut out));
                rendering.offer_in(&SMALL, text.as_bytes());
            }
            let is_kept = rendering.append_to(&mut out);
            assert_eq!(&out[1..], if is_kept { text.as_bytes() } else { b"" });
            is_kept.then_some(rendering)
        };
        let mut kept: Vec<_> = (0..1000).filter_map(offer_twice).collect();
        assert!((300..500).contains(&kept.len()), "{}", kept.len());
        // The last one still needs the first one's bytes.
        kept.drain(..kept.len() - 1);
        assert!((common.len()..2 * common.len()).contains(&SMALL.used.load(Relaxed)));
        drop(kept);
        assert_eq!(SMALL.used.load(Relaxed), 0);
    }
}
