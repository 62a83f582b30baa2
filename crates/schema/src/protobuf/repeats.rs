//! Remembers the JSON last written for each field.
//!
//! Neighbours in a list mostly come from one template, and comparing a part's bytes costs far less
//! than transcoding them again.

use std::ops::Range;

use crate::Field;

/// Fields share slots by their address. A pod has about 45 that are worth one.
const SLOTS: usize = 256;

/// The default remembers nothing.
#[derive(Default)]
pub(super) struct Repeats<'a>(Vec<Option<Written<'a>>>);

#[derive(Clone)]
struct Written<'a> {
    field: &'a Field,
    bytes: &'a [u8],
    /// Where its JSON is in the output.
    json: Range<usize>,
}

impl<'a> Repeats<'a> {
    pub fn remembered() -> Self {
        Repeats(vec![None; SLOTS])
    }

    /// Appends the JSON of a field that last had these same bytes. Returns whether it did.
    #[inline]
    pub fn copy(&self, field: &Field, bytes: &[u8], out: &mut Vec<u8>) -> bool {
        match self.0.get(slot(field)) {
            Some(Some(last)) if std::ptr::eq(last.field, field) && last.bytes == bytes => {
                out.extend_from_within(last.json.clone());
                true
            }
            _ => false,
        }
    }

    #[inline]
    pub fn note(&mut self, field: &'a Field, bytes: &'a [u8], json: Range<usize>) {
        if let Some(slot) = self.0.get_mut(slot(field)) {
            *slot = Some(Written { field, bytes, json });
        }
    }
}

#[inline]
fn slot(field: &Field) -> usize {
    std::ptr::from_ref(field).addr() / size_of::<Field>() % SLOTS
}
