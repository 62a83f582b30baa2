//! The way to a value, packed into numbers and spelt only for an error.

use pintle_value::Path;

use crate::views::NAMES;

const NAME_BITS: u32 = 13;
const SUBSCRIPT_BITS: u32 = 21;
/// In place of a list position: the step is a map's key.
const KEYED: u64 = (1 << (SUBSCRIPT_BITS - 1)) - 1;

/// One long number, into whose low end each step is shifted. A step's lowest bit is set for a subscript.
///
/// The compiler keeps it in registers, and leaves it out where no error can follow. Every path in
/// a built-in object fits, apart from those in CRD schemas, which are not checked through views.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trail([u64; 4]);

impl Trail {
    /// `name` is a position in [`NAMES`], and not the first.
    #[inline]
    pub fn field(self, name: u64) -> Trail {
        self.push(name << 1, NAME_BITS)
    }

    #[inline]
    pub fn item(self, position: usize) -> Trail {
        self.push((position as u64).min(KEYED - 1) << 1 | 1, SUBSCRIPT_BITS)
    }

    #[inline]
    pub fn entry(self) -> Trail {
        self.push(KEYED << 1 | 1, SUBSCRIPT_BITS)
    }

    #[inline]
    fn push(self, step: u64, bits: u32) -> Trail {
        let [a, b, c, d] = self.0;
        let join = |high: u64, low: u64| high << bits | low >> (64 - bits);
        Trail([a << bits | step, join(b, a), join(c, b), join(d, c)])
    }

    /// The steps before the last, and the last one's number.
    fn pop(self, bits: u32) -> (Trail, u64) {
        let [a, b, c, d] = self.0;
        let join = |high: u64, low: u64| high << (64 - bits) | low >> bits;
        let earlier = Trail([join(b, a), join(c, b), join(d, c), d >> bits]);
        (earlier, (a % (1 << bits)) >> 1)
    }

    /// The path, with `key` for a map's key.
    pub fn spell(self, key: &str) -> Path {
        if self.0 == [0; 4] {
            return Path::root();
        }
        let is_name = self.0[0] & 1 == 0;
        let (earlier, step) = self.pop(if is_name { NAME_BITS } else { SUBSCRIPT_BITS });
        let path = earlier.spell(key);
        match step {
            _ if is_name => path.child(NAMES[step as usize]),
            KEYED => path.key(key),
            _ => path.index(step as usize),
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_schema::{Schema, Shape};

    use super::*;

    fn check(schema: &Schema, trail: Trail, path: Path, checked: &mut usize) {
        assert_eq!(trail.spell("k").to_string(), path.to_string());
        *checked += 1;
        match &schema.shape {
            Shape::Struct(declared) if !declared.name.contains("JSONSchemaProps") => {
                for field in declared.fields.iter() {
                    let name = NAMES.binary_search(&field.name.as_str()).unwrap();
                    let path = path.clone().child(&field.name);
                    check(&field.schema, trail.field(name as u64), path, checked);
                }
            }
            Shape::List(list) => check(
                &list.items,
                trail.item(999_999),
                path.index(999_999),
                checked,
            ),
            Shape::Dict(dict) => check(&dict.values, trail.entry(), path.key("k"), checked),
            _ => {}
        }
    }

    #[test]
    fn every_path_of_every_type_fits() {
        let mut checked = 0;
        for declared in crate::types()
            .iter()
            .filter(|it| !it.name.ends_with("List"))
        {
            check(
                declared.schema,
                Trail::default(),
                Path::root(),
                &mut checked,
            );
        }
        assert!(checked > 10_000, "{checked}");
    }
}
