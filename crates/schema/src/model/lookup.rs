//! Finding a struct's fields by name.

use pintle_value::{FieldId, Map, Str, Value, key_order, same_text};

use crate::{Field, Struct};

/// A field, with its places among those of its struct.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    /// The field.
    pub field: &'a Field,
    /// Its place in the order of JSON.
    pub position: usize,
    /// Its place in the order of names.
    pub id: FieldId,
}

impl Struct {
    /// A field by name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.find(name).map(|found| found.field)
    }

    /// A field by name, with its places.
    #[inline]
    pub fn find(&self, name: &str) -> Option<Declared<'_>> {
        let (fields, by_name) = (&*self.fields, &*self.by_name);
        let name_at = |position: &u32| fields[*position as usize].name.as_str();
        let rank = match by_name.len() {
            ..=16 => self.rank_from(0, name)?,
            _ => by_name
                .binary_search_by(|position| key_order(name_at(position), name))
                .ok()?,
        };
        Some(self.ranked(rank))
    }

    #[inline(always)]
    fn ranked(&self, rank: usize) -> Declared<'_> {
        let position = self.by_name[rank] as usize;
        Declared {
            field: &self.fields[position],
            position,
            id: self.id.field(rank),
        }
    }

    /// The fields, ordered by name as a [`Map`] is.
    #[inline]
    pub fn sorted(&self) -> impl Iterator<Item = Declared<'_>> + Clone {
        (0..self.by_name.len()).map(|rank| self.ranked(rank))
    }

    /// Those of a built-in type's fields that have a bit at their position, ordered by name.
    #[inline]
    pub(crate) fn sorted_among(&self, positions: u64) -> impl Iterator<Item = Declared<'_>> {
        let ranks = self.by_name.iter().enumerate();
        let wanted =
            ranks.filter(move |(_, position)| positions.unbounded_shr(**position) & 1 == 1);
        wanted
            .take(positions.count_ones() as usize)
            .map(|(rank, _)| self.ranked(rank))
    }

    /// Pairs each entry of an object with its declared field, if it has one.
    #[inline]
    pub fn matching<'a, 'v>(
        &'a self,
        map: &'v Map,
    ) -> impl Iterator<Item = (&'v (Str, Value), Option<Declared<'a>>)> {
        let mut field_of = self.matcher(map);
        map.entries().iter().map(
            #[inline(always)]
            move |entry| (entry, field_of(&entry.0)),
        )
    }

    /// Gives the declared field of each of an object's keys. It must be called with all of them, in order.
    #[inline]
    pub(crate) fn matcher<'a>(
        &'a self,
        map: &Map,
    ) -> impl FnMut(&str) -> Option<Declared<'a>> + use<'a> {
        let (mut outline, mut next) = (map.outline(self.id), 0);
        #[inline(always)]
        move |key| {
            let rank = match &mut outline {
                Some(left) => {
                    let rank = left.trailing_zeros() as usize;
                    *left &= *left - 1;
                    Some(rank)
                }
                // Both sides are sorted, so each search starts after the last match.
                None => self.rank_from(next, key).inspect(|rank| next = rank + 1),
            };
            rank.map(|rank| self.ranked(rank))
        }
    }

    fn rank_from(&self, first: usize, name: &str) -> Option<usize> {
        let fields = &*self.fields;
        let is_it = |position: &u32| same_text(&fields[*position as usize].name, name);
        self.by_name[first..]
            .iter()
            .position(is_it)
            .map(|at| first + at)
    }

    /// Puts a built-in object's values at the positions of their fields. Returns a bit for each.
    #[inline]
    pub(crate) fn place<'v>(&self, map: &'v Map, values: &mut [&'v Value]) -> u64 {
        let mut present = 0;
        for ((_, value), found) in self.matching(map) {
            if let Some(Declared {
                position: position @ ..64,
                ..
            }) = found
            {
                values[position] = value;
                present |= 1 << position;
            }
        }
        present
    }
}
