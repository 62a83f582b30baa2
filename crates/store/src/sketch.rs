//! A summary of an object's labels and indexed field, small enough to lie beside its key.
//!
//! A list with a selector passes over most objects. Reading each one's labels would cost two
//! cache misses; reading its sketch costs none.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::{Layout, Object, Selection};

/// Stands for the indexed field. No label has it for a key.
const FIELD_KEY: &[u8] = b"";

/// A Bloom filter of key and value pairs. With ten pairs in it, about one test in 200 is a false yes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sketch([u64; 2]);

impl Sketch {
    /// What an object has.
    pub fn of(object: &Object, layout: &Layout) -> Sketch {
        let field = (FIELD_KEY, layout.indexed_value(object).as_bytes());
        layout.selectable(object).labels().chain([field]).collect()
    }

    /// What a selection asks for, if it asks for anything that a sketch shows.
    pub fn asked_by(selection: &Selection) -> Option<Sketch> {
        let labels = selection.labels.iter();
        let field = selection.field.iter();
        let asked: Sketch = labels
            .map(|(key, value)| (key.as_bytes(), value.as_bytes()))
            .chain(field.map(|value| (FIELD_KEY, value.as_bytes())))
            .collect();
        (asked.0 != [0; 2]).then_some(asked)
    }

    /// False only if a pair of `asked` is missing.
    #[inline]
    pub fn may_hold(self, asked: Sketch) -> bool {
        (asked.0[0] & !self.0[0]) | (asked.0[1] & !self.0[1]) == 0
    }
}

impl<'a> FromIterator<(&'a [u8], &'a [u8])> for Sketch {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], &'a [u8])>>(pairs: I) -> Sketch {
        let mut words = [0; 2];
        for pair in pairs {
            let hash = FixedState::default().hash_one(pair).to_le_bytes();
            for (probe, byte) in hash[..4].iter().enumerate() {
                words[probe % 2] |= 1 << (byte % 64);
            }
        }
        Sketch(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sketch(pairs: &[(String, String)]) -> Sketch {
        let pairs = pairs.iter();
        pairs
            .map(|(key, value)| (key.as_bytes(), value.as_bytes()))
            .collect()
    }

    #[test]
    fn holds_its_own_pairs_and_few_others() {
        let pair = |n: u32| (format!("key-{}", n % 10), format!("value-{n}"));
        let own: Vec<_> = (0..10).map(pair).collect();
        let whole = sketch(&own);
        assert!(own.chunks(2).all(|some| whole.may_hold(sketch(some))));
        let mistaken = (10..10_010).filter(|n| whole.may_hold(sketch(&[pair(*n)])));
        assert!(mistaken.count() < 200);
    }
}
