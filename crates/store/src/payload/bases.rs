//! Finds the base that an object's bytes are most like.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::RwLock;

use super::edits::{self, MAX_BYTES};
use super::held::{Base, Payload};
use super::likeness::Likeness;
use crate::ENCRYPTED;

/// Smaller objects have little to gain.
const MIN_BYTES: usize = 768;
/// With fewer features in common, edits would hardly ever be short enough.
const MIN_AGREEMENT: usize = 3;
/// The directory starts again when it has this many living entries.
const MAX_ENTRIES: usize = 1 << 18;

/// The latest base that had each feature. It keeps none alive.
#[derive(Default)]
pub(crate) struct Bases(RwLock<HashMap<u32, Weak<Base>>>);

impl Bases {
    /// Holds `bytes` in as little memory as it can.
    pub fn hold(&self, bytes: &[u8]) -> Payload {
        if !(MIN_BYTES..=MAX_BYTES).contains(&bytes.len()) || bytes.starts_with(ENCRYPTED) {
            return Payload::private(bytes);
        }
        let likeness = Likeness::of(bytes);
        if let Some(base) = self.most_like(&likeness, bytes.len())
            && let Some(edits) = edits::between(&base.bytes, bytes, bytes.len() / 3)
            && !deserves_own_base(&edits, bytes.len())
        {
            let (edits, size) = (edits.into(), bytes.len() as u32);
            return Payload::Edited { base, edits, size };
        }
        let base = Base::with(bytes.into(), likeness);
        self.file(&base);
        Payload::Base(base)
    }

    fn most_like(&self, likeness: &Likeness, size: usize) -> Option<Arc<Base>> {
        let filed = self.0.read();
        let bases = likeness.keys().filter_map(|key| filed.get(&key)?.upgrade());
        // An object may come to be the only one that keeps its base alive.
        let bases = bases.filter(|base| base.bytes.len() <= size + size / 4);
        let rated = bases.map(|base| (base.likeness.agreement(likeness), base));
        let (agreement, base) = rated.max_by_key(|(agreement, _)| *agreement)?;
        (agreement >= MIN_AGREEMENT).then_some(base)
    }

    fn file(&self, base: &Arc<Base>) {
        let mut filed = self.0.write();
        for key in base.likeness.keys() {
            if filed.len() == filed.capacity() {
                filed.retain(|_, base| base.strong_count() > 0);
                if filed.len() > MAX_ENTRIES {
                    filed.clear();
                }
                // With room for as many again, it is seldom swept.
                let living = filed.len();
                filed.shrink_to(2 * living);
                filed.reserve(living);
            }
            filed.insert(key, Arc::downgrade(base));
        }
    }
}

/// Objects that are like each other must not all settle for a stranger's base. One becomes a base
/// by lot, with a chance that grows with the share that its edits take: 1 in 120 at a tenth, 1 in 8
/// at a fifth, and always at a third.
fn deserves_own_base(edits: &[u8], size: usize) -> bool {
    let share = edits.len() as f64 / size as f64;
    f64::from(crc32fast::hash(edits)) < (3.0 * share).powi(4) * f64::from(u32::MAX)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn fields(rng: &mut Rng, count: usize) -> Vec<String> {
        let field = |_| format!("\"f:{:x}\":{{}}", rng.u128(..));
        (0..count).map(field).collect()
    }

    #[test]
    fn families_that_come_in_any_order_share_their_bytes() {
        let (mut rng, bases) = (Rng::with_seed(1), Bases::default());
        let common = fields(&mut rng, 40);
        let families: Vec<_> = (0..20)
            .map(|_| [common.clone(), fields(&mut rng, 60)].concat())
            .collect();
        let hold = |_| {
            let mut member = rng.choice(&families).unwrap().clone();
            for own in fields(&mut rng, 4) {
                member.insert(rng.usize(..100), own);
            }
            let bytes = member.join(",").into_bytes();
            let payload = bases.hold(&bytes);
            assert_eq!(
                (&*payload.bytes(), payload.size()),
                (&bytes[..], bytes.len())
            );
            payload
        };
        let held: Vec<_> = (0..1000).map(hold).collect();
        let [weight, size] =
            [Payload::weight, Payload::size].map(|measure| held.iter().map(measure).sum::<usize>());
        assert!(weight < size / 6, "{weight} of {size}");
    }

    #[test]
    fn what_is_gone_is_forgotten() {
        let (mut rng, bases) = (Rng::with_seed(1), Bases::default());
        for _ in 0..1000 {
            bases.hold(fields(&mut rng, 40).join(",").as_bytes());
        }
        assert!(bases.0.read().capacity() < 100);
    }
}
