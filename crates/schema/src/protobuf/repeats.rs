//! Remembers the JSON of the parts that a list's objects have in common.
//!
//! Objects share whole containers with their owner's others, and probes, tolerations or conditions
//! with strangers. Finding such a part by its bytes costs far less than transcoding it again.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use foldhash::fast::RandomState;

use crate::Schema;

/// A smaller part is transcoded as quickly as it is found. A larger one seldom repeats as a whole.
const PART_BYTES: RangeInclusive<usize> = 16..=1024;
const SLOTS_PER_OBJECT: usize = 16;
const MAX_SLOTS: usize = 8192;
/// With this much kept, all is forgotten.
const MAX_KEPT_BYTES: usize = 768 << 10;

/// The default remembers nothing.
#[derive(Default)]
pub(super) struct Repeats<'a> {
    /// Their number is a power of two.
    slots: Vec<Slot<'a>>,
    /// Each part's bytes, followed by its JSON.
    kept: Vec<u8>,
    hasher: RandomState,
}

#[derive(Clone, Copy, Default)]
struct Slot<'a> {
    /// The tag of the last part that was not found. One that comes once must not displace what is kept.
    missed: u16,
    tag: u16,
    schema: Option<&'a Schema>,
    /// Where the part's bytes begin, where its JSON begins, and where that ends.
    bounds: [u32; 3],
}

/// What is known of a part.
pub(super) enum Sighting<'r> {
    Kept(&'r [u8]),
    /// It has come before, and is worth [keeping](Repeats::keep) in this slot.
    Again(usize),
    New,
}

impl<'a> Repeats<'a> {
    pub fn for_objects(count: usize) -> Self {
        let slots =
            (count.min(MAX_SLOTS / SLOTS_PER_OBJECT) * SLOTS_PER_OBJECT).next_power_of_two();
        Repeats {
            slots: vec![Slot::default(); if count > 2 { slots } else { 0 }],
            ..Repeats::default()
        }
    }

    #[inline]
    pub fn look_for(&mut self, schema: &Schema, bytes: &[u8]) -> Sighting<'_> {
        if self.slots.is_empty() || !PART_BYTES.contains(&bytes.len()) {
            return Sighting::New;
        }
        let hash = self.hasher.hash_one((std::ptr::from_ref(schema), bytes));
        let (at, tag) = (hash as usize & (self.slots.len() - 1), (hash >> 48) as u16);
        let slot = &mut self.slots[at];
        let (start, middle) = (slot.bounds[0] as usize, slot.bounds[1] as usize);
        if slot.tag == tag
            && slot.schema.is_some_and(|own| std::ptr::eq(own, schema))
            && self.kept[start..middle] == *bytes
        {
            Sighting::Kept(&self.kept[middle..slot.bounds[2] as usize])
        } else if std::mem::replace(&mut slot.missed, tag) == tag {
            (slot.tag, slot.schema) = (tag, None);
            Sighting::Again(at)
        } else {
            Sighting::New
        }
    }

    pub fn keep(&mut self, at: usize, schema: &'a Schema, bytes: &[u8], json: &[u8]) {
        if self.kept.len() > MAX_KEPT_BYTES {
            self.kept.clear();
            self.slots.iter_mut().for_each(|slot| slot.schema = None);
        }
        let start = self.kept.len();
        self.kept.extend_from_slice(bytes);
        self.kept.extend_from_slice(json);
        let bounds = [start, start + bytes.len(), self.kept.len()].map(|bound| bound as u32);
        (self.slots[at].schema, self.slots[at].bounds) = (Some(schema), bounds);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;

    #[test]
    fn a_part_is_found_only_under_its_own_bytes_and_schema() {
        static SCHEMAS: [Schema; 2] = [Schema::new(Shape::Any), Schema::new(Shape::Bytes)];
        let (mut repeats, mut found) = (Repeats::for_objects(3), 0);
        // Far more than the slots or the room can hold.
        for number in (0..8000).map(|step| step / 4) {
            for (which, schema) in SCHEMAS.iter().enumerate() {
                let (bytes, json) = (format!("{number:500}"), format!("{which} {number}"));
                match repeats.look_for(schema, bytes.as_bytes()) {
                    Sighting::Kept(kept) => {
                        assert_eq!(kept, json.as_bytes());
                        found += 1;
                    }
                    Sighting::Again(at) => {
                        repeats.keep(at, schema, bytes.as_bytes(), json.as_bytes())
                    }
                    Sighting::New => {}
                }
            }
        }
        assert!(found > 6000 && repeats.kept.len() < MAX_KEPT_BYTES + 1024);
    }
}
