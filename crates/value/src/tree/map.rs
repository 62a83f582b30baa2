//! An object's fields.

use std::cmp::Ordering;
use std::fmt;

use triomphe::Arc;

use super::outline::{FieldId, Outline, StructId};
use crate::{Str, Value};

/// Up to this size a key is found by looking at each, and beyond it by binary search.
const SHORT: usize = 24;

/// Fields sorted by key, as Go writes a map. Shared between clones until one of them changes.
#[derive(Clone, Default)]
pub struct Map(Option<Arc<Fields>>);

#[derive(Clone, Default)]
struct Fields {
    entries: Vec<(Str, Value)>,
    outline: Outline,
}

impl Fields {
    #[inline]
    fn find(&self, key: &str, id: FieldId) -> Option<usize> {
        let Some(found) = self.outline.search(id) else {
            return self.position(key);
        };
        debug_assert_eq!(found, self.search(key), "{key}");
        found.ok()
    }

    fn position(&self, key: &str) -> Option<usize> {
        if self.entries.len() > SHORT {
            return self.search(key).ok();
        }
        self.entries
            .iter()
            .position(|(name, _)| same_text(name, key))
    }

    fn search(&self, key: &str) -> Result<usize, usize> {
        self.entries
            .binary_search_by(|(name, _)| key_order(name, key))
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
        if !entries.is_sorted_by(|left, right| key_order(&left.0, &right.0).is_lt()) {
            entries.sort_by(|left, right| key_order(&left.0, &right.0));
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
            Arc::new(Fields {
                entries,
                ..Fields::default()
            })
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

    #[inline]
    fn fields_mut(&mut self) -> &mut Fields {
        let fields = Arc::make_mut(self.0.get_or_insert_default());
        fields.outline = fields.outline.changed();
        fields
    }

    /// Notes that its keys are those fields of a type that have a bit in `present`, and whether it is in
    /// that type's normal form. The latter holds until it is next borrowed for changing.
    #[inline]
    pub fn note_outline(&mut self, owner: StructId, present: u64, is_normal: bool) {
        debug_assert!(owner == StructId::NONE || present.count_ones() as usize == self.len());
        if let Some(fields) = &mut self.0 {
            Arc::make_mut(fields).outline = Outline::new(owner, present, is_normal);
        }
    }

    /// A bit for each field of this type that it has, if that is known.
    #[inline]
    pub fn outline(&self, owner: StructId) -> Option<u64> {
        self.0.as_ref()?.outline.present(owner)
    }

    /// Whether it is known to be in this type's normal form.
    #[inline]
    pub fn is_normal(&self, owner: StructId) -> bool {
        self.0
            .as_ref()
            .is_some_and(|fields| fields.outline.is_normal(owner))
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

    /// [`Map::get`] for a built-in type's field, which needs no search if the outline is known.
    #[inline]
    pub(super) fn get_by(&self, key: &str, id: FieldId) -> Option<&Value> {
        let fields = self.0.as_ref()?;
        fields.find(key, id).map(|at| &fields.entries[at].1)
    }

    /// Whether the field is present.
    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// A field's value, for changing.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.get_mut_by(key, FieldId::NONE)
    }

    /// [`Map::get_mut`] for a built-in type's field.
    pub fn get_mut_by(&mut self, key: &str, id: FieldId) -> Option<&mut Value> {
        let at = self.0.as_ref()?.find(key, id)?;
        Some(&mut self.fields_mut().entries[at].1)
    }

    /// A field's value for changing, added as null if missing.
    pub fn entry(&mut self, key: &str) -> &mut Value {
        self.entry_by(key, FieldId::NONE)
    }

    /// [`Map::entry`] for a built-in type's field, which keeps the outline known.
    pub fn entry_by(&mut self, key: &str, id: FieldId) -> &mut Value {
        let fields = self.fields_mut();
        let at = fields.find(key, id).unwrap_or_else(|| {
            let outline = match fields.entries.is_empty() {
                true => Outline::new(id.owner(), 0, false),
                false => fields.outline,
            };
            let (Ok(at) | Err(at)) = outline.search(id).unwrap_or_else(|| fields.search(key));
            fields.entries.insert(at, (key.into(), Value::Null));
            fields.outline = outline.with(id);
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
        fields.outline = fields.outline.without(at);
        Some(value)
    }

    /// Keeps the fields for which `keep` holds; it may change their values.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &mut Value) -> bool) {
        if !self.is_empty() {
            let fields = self.fields_mut();
            fields.outline = Outline::default();
            fields.entries.retain_mut(|(key, value)| keep(key, value));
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

/// `left == right`. Names are short, so two words at each end settle it without a call to `memcmp`. That is
/// slowest for the literal `""`, whose address is not mapped.
#[inline(always)]
pub fn same_text(left: &str, right: &str) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk()
            && left.last_chunk::<N>() == right.last_chunk()
    }
    let (left, right) = (left.as_bytes(), right.as_bytes());
    left.len() == right.len()
        && match left.len() {
            0 => true,
            4..8 => same_ends::<4>(left, right),
            8..=16 => same_ends::<8>(left, right),
            _ => left == right,
        }
}

/// The order of keys, decided on the first byte where it can be.
#[inline]
pub fn key_order(left: &str, right: &str) -> Ordering {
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

    const OWNER: StructId = StructId::new(7, StructId::MAX_FIELDS);

    #[test]
    fn any_change_forgets_normal_form_but_not_a_clones() {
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
            map.note_outline(OWNER, 1, true);
            let other = is_shared.then(|| map.clone());
            change(&mut map);
            assert!(!map.is_normal(OWNER) && other.is_none_or(|other| other.is_normal(OWNER)));
        }
    }

    #[test]
    fn an_outline_finds_what_the_name_does_after_any_edits() {
        let (mut rng, mut outlined) = (fastrand::Rng::with_seed(1), 0);
        let keys = Vec::from_iter((0..StructId::MAX_FIELDS).map(|rank| format!("k{rank:02}")));
        for _ in 0..200 {
            let mut map = Map::new();
            for step in 0..60 {
                let (rank, shared) = (rng.usize(..keys.len()), rng.bool().then(|| map.clone()));
                let key = keys[rank].as_str();
                match rng.u8(..100) {
                    0 => map.insert(key, step),
                    1 => *map.entry_by(key, StructId::new(8, 51).field(rank)) = step.into(),
                    2 => map.retain(|name, _| name != key),
                    3..40 => drop(map.remove(key)),
                    _ => *map.entry_by(key, OWNER.field(rank)) = step.into(),
                }
                outlined += usize::from(map.outline(OWNER).is_some());
                for map in shared.iter().chain([&map]) {
                    for (rank, key) in keys.iter().enumerate() {
                        assert_eq!(map.get_by(key, OWNER.field(rank)), map.get(key));
                    }
                }
            }
        }
        assert!(outlined > 4000, "{outlined}");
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
