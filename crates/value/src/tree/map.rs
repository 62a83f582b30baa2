//! An object's fields.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Str, Value};

/// Up to this size a key is found by its print, and beyond it by binary search.
const PRINTED: usize = 24;

/// Fields sorted by key, as Go writes a map. Shared between clones until one of them changes.
#[derive(Clone, Default)]
pub struct Map(Option<Arc<Fields>>);

#[derive(Default)]
struct Fields {
    entries: Vec<(Str, Value)>,
    /// The [`print`] of each of the first keys, and then zeros. Eight are compared at once.
    prints: [u8; PRINTED],
    /// Has the [`bit`] of every print. Rules mostly ask for fields that are absent, and for a literal
    /// key that takes one test, with no call.
    bits: u64,
    /// See [`Map::mark`]. Zero is none.
    mark: AtomicUsize,
}

impl Clone for Fields {
    fn clone(&self) -> Fields {
        Fields {
            entries: self.entries.clone(),
            mark: AtomicUsize::new(0),
            ..*self
        }
    }
}

#[inline(always)]
fn bit(print: u8) -> u64 {
    1 << (print % 64)
}

/// A byte that tells most keys apart. It is never zero.
#[inline(always)]
fn print(key: &str) -> u8 {
    match key.as_bytes() {
        [first, .., last] => {
            (key.len() + 5 * usize::from(*first) + 11 * usize::from(*last)) as u8 | 0x80
        }
        _ => 1,
    }
}

impl Fields {
    fn reprint(&mut self) {
        self.prints = [0; PRINTED];
        self.bits = if self.entries.len() > PRINTED {
            u64::MAX
        } else {
            0
        };
        for (slot, (key, _)) in self.prints.iter_mut().zip(&self.entries) {
            *slot = print(key);
            self.bits |= bit(*slot);
        }
    }

    fn insert(&mut self, at: usize, key: &str) {
        self.entries.insert(at, (key.into(), Value::Null));
        self.bits |= bit(print(key));
        if at < PRINTED {
            self.prints.copy_within(at..PRINTED - 1, at + 1);
            self.prints[at] = print(key);
        }
    }

    #[inline(always)]
    fn position(&self, key: &str) -> Option<usize> {
        let print = print(key);
        if self.bits & bit(print) == 0 {
            return None;
        }
        self.find(key, print)
    }

    #[inline(never)]
    fn find(&self, key: &str, print: u8) -> Option<usize> {
        const ONES: u64 = u64::MAX / 0xff;
        if self.entries.len() > PRINTED {
            return self.search(key).ok();
        }
        let wanted = ONES * u64::from(print);
        for (word, prints) in self.prints.as_chunks().0.iter().enumerate() {
            // Marks each byte that is equal, and perhaps some after it.
            let difference = u64::from_le_bytes(*prints) ^ wanted;
            let mut marks = difference.wrapping_sub(ONES) & !difference & (ONES << 7);
            while marks != 0 {
                let at = 8 * word + marks.trailing_zeros() as usize / 8;
                if same_bytes(self.entries.get(at)?.0.as_bytes(), key.as_bytes()) {
                    return Some(at);
                }
                marks &= marks - 1;
            }
        }
        None
    }

    fn search(&self, key: &str) -> Result<usize, usize> {
        self.entries
            .binary_search_by(|(name, _)| compare(name, key))
    }
}

impl Map {
    /// An empty map, which allocates nothing.
    pub const fn new() -> Map {
        Map(None)
    }

    /// Builds a map from entries in any order. Of entries with the same key the last one stays.
    pub fn from_entries(entries: Vec<(Str, Value)>) -> Map {
        Map::resolving(entries, |_, earlier, later| *earlier = later)
    }

    /// Builds a map from entries in any order, folding each repeated key's later value into the earlier.
    pub fn resolving(
        mut entries: Vec<(Str, Value)>,
        mut resolve: impl FnMut(&str, &mut Value, Value),
    ) -> Map {
        if !entries.is_sorted_by(|left, right| compare(&left.0, &right.0).is_lt()) {
            entries.sort_by(|left, right| compare(&left.0, &right.0));
            entries.dedup_by(|later, earlier| {
                let repeated = later.0 == earlier.0;
                if repeated {
                    resolve(&earlier.0, &mut earlier.1, std::mem::take(&mut later.1));
                }
                repeated
            });
        }
        Map::from_sorted(entries)
    }

    /// Builds a map from entries that the caller has sorted by key, without repeats.
    #[inline]
    pub fn from_sorted(entries: Vec<(Str, Value)>) -> Map {
        debug_assert!(entries.is_sorted_by(|left, right| left.0 < right.0));
        Map((!entries.is_empty()).then(|| {
            let mut fields = Fields {
                entries,
                ..Fields::default()
            };
            fields.reprint();
            Arc::new(fields)
        }))
    }

    /// The entries, in key order.
    #[inline]
    pub fn entries(&self) -> &[(Str, Value)] {
        self.0.as_deref().map_or(&[], |fields| &fields.entries)
    }

    /// Takes the entries, copying them only if they are shared.
    pub fn into_entries(self) -> Vec<(Str, Value)> {
        self.0
            .map_or(Vec::new(), |fields| Arc::unwrap_or_clone(fields).entries)
    }

    fn fields_mut(&mut self) -> &mut Fields {
        let fields = Arc::make_mut(self.0.get_or_insert_default());
        *fields.mark.get_mut() = 0;
        fields
    }

    /// Notes that it has passed the check that `token` stands for, until it is next borrowed for changing.
    #[inline]
    pub fn mark(&self, token: usize) {
        if let Some(fields) = &self.0 {
            fields.mark.store(token, Relaxed);
        }
    }

    /// Whether `token`, which is not zero, is its mark.
    #[inline]
    pub fn is_marked(&self, token: usize) -> bool {
        self.0
            .as_ref()
            .is_some_and(|fields| fields.mark.load(Relaxed) == token)
    }

    /// The number of fields.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries().len()
    }

    /// Whether there are no fields.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries().is_empty()
    }

    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        self.0.as_ref()?.position(key)
    }

    /// A field's value.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.position(key).map(|at| &self.entries()[at].1)
    }

    /// Whether the field is present.
    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// A field's value, for changing.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.position(key)
            .map(|at| &mut self.fields_mut().entries[at].1)
    }

    /// A field's value for changing, added as null if missing.
    pub fn entry(&mut self, key: &str) -> &mut Value {
        let fields = self.fields_mut();
        let at = fields.position(key).unwrap_or_else(|| {
            let (Ok(at) | Err(at)) = fields.search(key);
            fields.insert(at, key);
            at
        });
        &mut fields.entries[at].1
    }

    /// Sets a field. To build a large map, collect it instead: each insertion shifts the later keys.
    pub fn insert(&mut self, key: &str, value: impl Into<Value>) {
        *self.entry(key) = value.into();
    }

    /// Removes a field.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let at = self.position(key)?;
        let fields = self.fields_mut();
        let (_, value) = fields.entries.remove(at);
        fields.reprint();
        Some(value)
    }

    /// Keeps the fields for which `keep` holds; it may change their values.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &mut Value) -> bool) {
        if !self.is_empty() {
            let fields = self.fields_mut();
            fields.entries.retain_mut(|(key, value)| keep(key, value));
            fields.reprint();
        }
    }

    /// The fields, in key order.
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = (&str, &Value)> + DoubleEndedIterator + Clone {
        self.entries()
            .iter()
            .map(|(key, value)| (key.as_str(), value))
    }

    /// The fields for changing, in key order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Value)> {
        let entries = (!self.is_empty()).then(|| &mut self.fields_mut().entries);
        entries
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value))
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.iter().map(|(key, _)| key)
    }

    /// The values, in key order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Value> + Clone {
        self.iter().map(|(_, value)| value)
    }

    /// Whether both share their entries, which implies that they are equal.
    #[inline]
    pub fn is_same(&self, other: &Map) -> bool {
        std::ptr::eq(self.entries(), other.entries())
    }
}

/// `left == right`. Names are short, so two words at each end settle it without a call to `memcmp`.
#[inline(always)]
pub fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk()
            && left.last_chunk::<N>() == right.last_chunk()
    }
    left.len() == right.len()
        && match left.len() {
            4..8 => same_ends::<4>(left, right),
            8..=16 => same_ends::<8>(left, right),
            _ => left == right,
        }
}

/// The order of keys, decided on the first byte where it can be.
#[inline]
fn compare(left: &str, right: &str) -> Ordering {
    left.as_bytes()
        .first()
        .cmp(&right.as_bytes().first())
        .then_with(|| left.cmp(right))
}

impl PartialEq for Map {
    fn eq(&self, other: &Map) -> bool {
        self.is_same(other) || self.entries() == other.entries()
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

impl<K: Into<Str>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Map {
        Map::from_entries(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

impl<K: Into<Str>, V: Into<Value>> Extend<(K, V)> for Map {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, added: I) {
        let mut added = added
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .peekable();
        if added.peek().is_some() {
            let mut entries = std::mem::take(self).into_entries();
            entries.extend(added);
            *self = Map::from_entries(entries);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn any_change_forgets_the_mark_but_not_a_clones() {
        let changes: [fn(&mut Map); 6] = [
            |map| map.insert("b", 1),
            |map| drop(map.remove("a")),
            |map| *map.get_mut("a").unwrap() = Value::Null,
            |map| map.retain(|_, _| true),
            |map| map.iter_mut().for_each(drop),
            |map| map.extend([("b", 1)]),
        ];
        for (change, is_shared) in changes
            .iter()
            .flat_map(|change| [(change, false), (change, true)])
        {
            let mut map = Map::from_iter([("a", 1)]);
            map.mark(7);
            let other = is_shared.then(|| map.clone());
            change(&mut map);
            assert!(!map.is_marked(7) && other.is_none_or(|other| other.is_marked(7)));
        }
    }

    #[test]
    fn agrees_with_a_sorted_map_at_every_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        // Many of these share their length and both ends.
        let keys: Vec<String> = (0..60)
            .map(|n| format!("k{}", n * 37))
            .chain(["".into(), "a".into()])
            .collect();
        let (mut map, mut model) = (Map::new(), BTreeMap::new());
        for step in 0..4000 {
            let (key, is_growing) = (rng.choice(&keys).unwrap().as_str(), step / 200 % 2 == 0);
            if step % 97 == 0 {
                map.retain(|name, _| name != key);
                model.remove(key);
            } else if is_growing == (rng.u8(..8) > 0) {
                map.insert(key, step);
                model.insert(key, Value::Int(step));
            } else {
                assert_eq!(map.remove(key), model.remove(key));
            }
            assert!(
                keys.iter()
                    .all(|key| map.get(key) == model.get(key.as_str()))
            );
            assert!(map.keys().eq(model.keys().copied()));
        }
    }
}
