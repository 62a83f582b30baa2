//! `"creationTimestamp": null`, which older releases write in the metadata of templates.

use pintle_schema::{Omit, Schema};
use pintle_value::Value;

/// Whether an object's JSON has metadata besides its own, which always has its time. Most have not, and need no tree.
pub(super) fn embeds_metadata(json: &[u8]) -> bool {
    memchr::memmem::find_iter(json, br#""metadata":{"#)
        .nth(1)
        .is_some()
}

/// Puts in each time that JSON would leave out for being zero, as text that is written as it is.
pub(super) fn spell_zero_times(schema: &Schema, value: &mut Value) {
    if let Some((items, values)) = schema.items().zip(value.as_array_mut()) {
        values
            .iter_mut()
            .for_each(|item| spell_zero_times(items, item));
    } else if let Some((declared, map)) = schema.as_struct().zip(value.as_object_mut()) {
        for field in declared.fields.iter() {
            match map.get_mut(&field.name) {
                Some(inner) => spell_zero_times(&field.schema, inner),
                None if field.omit == Omit::Zero => {
                    map.insert(&field.name, Value::Raw("null".into()))
                }
                None => {}
            }
        }
    }
}
