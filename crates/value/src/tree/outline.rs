//! Which of its type's fields an object has.
//!
//! An object's entries and a type's fields are both sorted by name. With a bit for each field, an
//! entry's place is the number of bits below its own, and no name is compared.

/// Names a built-in struct type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StructId(u16);

/// Names a field of such a type, by its rank in the order of their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldId(u32);

const RANK_BITS: u32 = 6;
const NORMAL: u64 = 1 << StructId::MAX_FIELDS;
const OWNER_SHIFT: usize = StructId::MAX_FIELDS + 1;

impl StructId {
    /// The most fields that a type with an id can have.
    pub const MAX_FIELDS: usize = 51;
    /// Stands for any custom type. No object has an outline of it.
    pub const NONE: StructId = StructId(u16::MAX);

    /// The type of this number, which counts from one and has `fields` fields.
    pub const fn new(number: u16, fields: usize) -> StructId {
        assert!(number > 0 && number < 1 << (64 - OWNER_SHIFT) && fields <= Self::MAX_FIELDS);
        StructId(number)
    }

    /// Its field of this rank.
    #[inline]
    pub const fn field(self, rank: usize) -> FieldId {
        FieldId((self.0 as u32) << RANK_BITS | rank as u32 & ((1 << RANK_BITS) - 1))
    }
}

impl FieldId {
    /// Stands for a key that is found by its name alone.
    pub const NONE: FieldId = StructId::NONE.field(0);

    #[inline]
    pub(super) fn owner(self) -> StructId {
        StructId((self.0 >> RANK_BITS) as u16)
    }

    /// Its bit among those of its type's fields.
    #[inline]
    pub fn bit(self) -> u64 {
        1 << (self.0 & ((1 << RANK_BITS) - 1))
    }

    /// Where its entry is or would go in an object that has the fields with a bit in `present`.
    #[inline]
    pub fn place_among(self, present: u64) -> usize {
        (present & (self.bit() - 1)).count_ones() as usize
    }
}

/// A type, a bit for each of its fields that an object has, and whether the object is in normal
/// form. The object has no other key. Zero says nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Outline(u64);

impl Outline {
    #[inline]
    pub fn new(owner: StructId, present: u64, is_normal: bool) -> Outline {
        match owner {
            StructId::NONE => Outline::default(),
            StructId(number) => Outline(
                u64::from(number) << OWNER_SHIFT | if is_normal { NORMAL } else { 0 } | present,
            ),
        }
    }

    /// The bits of the fields, if it is of this type.
    #[inline]
    pub fn present(self, owner: StructId) -> Option<u64> {
        (self.0 >> OWNER_SHIFT == u64::from(owner.0)).then_some(self.0 & (NORMAL - 1))
    }

    #[inline]
    pub fn is_normal(self, owner: StructId) -> bool {
        self.present(owner).is_some() && self.0 & NORMAL != 0
    }

    /// Where a field's entry is or would go, if it is of that field's type.
    #[inline]
    pub fn search(self, field: FieldId) -> Option<Result<usize, usize>> {
        let present = self.present(field.owner())?;
        let at = field.place_among(present);
        Some(if present & field.bit() == 0 {
            Err(at)
        } else {
            Ok(at)
        })
    }

    /// After any value may have changed.
    #[inline]
    pub fn changed(self) -> Outline {
        Outline(self.0 & !NORMAL)
    }

    /// After a field has been added.
    #[inline]
    pub fn with(self, field: FieldId) -> Outline {
        let present = self.present(field.owner());
        present.map_or(Outline::default(), |_| Outline(self.0 | field.bit()))
    }

    /// After the entry at this place has been removed.
    pub fn without(self, at: usize) -> Outline {
        let later = (0..at).fold(self.0 & (NORMAL - 1), |bits, _| bits & bits.wrapping_sub(1));
        Outline(self.0 & !(later & later.wrapping_neg()))
    }
}
