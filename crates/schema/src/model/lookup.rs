//! Finding a struct's fields by name.

use pintle_value::{Map, Str, Value, same_bytes};

use crate::{Field, Struct};

impl Struct {
    /// A field by name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.position(name).map(|position| &self.fields[position])
    }

    #[inline]
    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        let (fields, by_name) = (&*self.fields, &*self.by_name);
        let found = match by_name.len() {
            ..=64 => find_name(fields, by_name, name.as_bytes())?,
            _ => by_name
                .binary_search_by(|position| fields[*position as usize].name.as_str().cmp(name))
                .ok()?,
        };
        Some(by_name[found] as usize)
    }

    /// The fields with their positions, ordered by name as a [`Map`] is.
    #[inline]
    pub fn sorted(&self) -> impl Iterator<Item = (usize, &Field)> + Clone {
        let fields = &*self.fields;
        self.by_name
            .iter()
            .map(move |&position| (position as usize, &fields[position as usize]))
    }

    /// Pairs each entry of an object with its declared field, if it has one, and that field's position.
    #[inline]
    pub fn matching<'a, 'v>(
        &'a self,
        map: &'v Map,
    ) -> impl Iterator<Item = (&'v (Str, Value), Option<(usize, &'a Field)>)> {
        // Both sides are sorted, so each search starts after the last match.
        let (fields, mut rest) = (&*self.fields, &*self.by_name);
        map.entries().iter().map(move |entry| {
            let found = find_name(fields, rest, entry.0.as_bytes()).map(|at| {
                let position = rest[at] as usize;
                rest = &rest[at + 1..];
                (position, &fields[position])
            });
            (entry, found)
        })
    }

    /// Puts a built-in object's values at the positions of their fields. Returns a bit for each.
    #[inline]
    pub(crate) fn place<'v>(&self, map: &'v Map, values: &mut [&'v Value]) -> u64 {
        let mut present = 0;
        for ((_, value), found) in self.matching(map) {
            if let Some((position @ ..64, _)) = found {
                values[position] = value;
                present |= 1 << position;
            }
        }
        present
    }
}

#[inline(always)]
fn find_name(fields: &[Field], positions: &[u32], name: &[u8]) -> Option<usize> {
    let is_it = |position: &u32| same_bytes(fields[*position as usize].name.as_bytes(), name);
    positions.iter().position(is_it)
}
