//! How a schema divides a value into parts that can have different managers.

use pintle_schema::{Field, ListType, Omit, Schema, Shape};
use pintle_value::{Map, Str, Value, json};

use super::set::FieldSet;

static UNTYPED: Schema = Schema::new(Shape::Any);

/// A place in a schema. The field is kept because its patch markers stand in for a missing list type.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub schema: &'a Schema,
    pub field: Option<&'a Field>,
}

/// How a value is divided.
#[derive(Clone, Copy)]
pub(crate) enum Layout<'a> {
    /// Not at all.
    Whole,
    /// By key.
    Fields,
    /// By item.
    Items(Identity<'a>),
}

/// What tells a list's items apart.
#[derive(Clone, Copy)]
pub(crate) struct Identity<'a> {
    pub items: Place<'a>,
    /// Their key fields; none for a set.
    keys: Keys<'a>,
}

#[derive(Clone, Copy)]
enum Keys<'a> {
    None,
    One(&'a str),
    Several(&'a [Str]),
}

impl<'a> Place<'a> {
    pub fn of(schema: &'a Schema) -> Place<'a> {
        Place {
            schema,
            field: None,
        }
    }

    fn of_field(field: &'a Field) -> Place<'a> {
        Place {
            schema: &field.schema,
            field: Some(field),
        }
    }

    /// The entries of an object that is here, each with its place.
    pub fn children<'v>(
        self,
        map: &'v Map,
    ) -> impl Iterator<Item = (&'v str, &'v Value, Place<'a>)> {
        let mut declared = self
            .schema
            .as_struct()
            .map(|declared| declared.matching(map));
        map.iter().map(move |(key, value)| {
            let place = match declared.as_mut().and_then(Iterator::next) {
                Some((_, Some(found))) => Place::of_field(found.field),
                _ => self.child(key),
            };
            (key, value, place)
        })
    }

    /// The place of a field or entry. It is untyped if the schema does not declare it.
    pub fn child(self, key: &str) -> Place<'a> {
        match &self.schema.shape {
            Shape::Struct(declared) => declared
                .field(key)
                .map_or(Place::of(&UNTYPED), Place::of_field),
            Shape::Dict(dict) => Place::of(&dict.values),
            _ => Place::of(&UNTYPED),
        }
    }

    /// The layout that the schema gives. Without a type, objects are divided and lists are not.
    pub fn layout(self) -> Layout<'a> {
        match &self.schema.shape {
            Shape::Struct(declared) if !declared.is_atomic && !declared.is_choice => Layout::Fields,
            Shape::Dict(dict) if !dict.is_atomic => Layout::Fields,
            Shape::Any => Layout::Fields,
            Shape::List(list) => {
                let merged_by = self
                    .field
                    .filter(|field| field.patch_strategy.starts_with("merge"))
                    .map(|field| field.merge_key);
                let keys = match (&list.list_type, merged_by) {
                    (Some(ListType::Map(keys)), _) => Keys::Several(keys),
                    (Some(ListType::Set), _) | (None, Some("")) => Keys::None,
                    (None, Some(key)) => Keys::One(key),
                    (Some(ListType::Atomic), _) | (None, None) => return Layout::Whole,
                };
                Layout::Items(Identity {
                    items: Place::of(&list.items),
                    keys,
                })
            }
            _ => Layout::Whole,
        }
    }

    /// Where a schema has become atomic since `set` was written, whoever had a part of it has the whole.
    pub fn collapse_atomic(self, set: &mut FieldSet) {
        match self.layout() {
            Layout::Whole if set.has_children() => *set = FieldSet::leaf(),
            Layout::Whole => {}
            Layout::Fields => set.edit_children(|step, child| {
                self.child(step.get(2..).unwrap_or(""))
                    .collapse_atomic(child)
            }),
            Layout::Items(identity) => {
                set.edit_children(|_, child| identity.items.collapse_atomic(child))
            }
        }
    }
}

impl Identity<'_> {
    /// The step to an item, or why it has none.
    pub fn step(self, item: &Value) -> Result<Str, &'static str> {
        let mut text = Vec::with_capacity(64);
        let mut sorted: Vec<&str>;
        let names: &[&str] = match self.keys {
            Keys::None if item.is_null() => return Err("a set has an item that is null"),
            Keys::None => {
                text.extend_from_slice(b"v:");
                json::write(item, &mut text);
                return Ok(Str::from_utf8_lossy(&text));
            }
            _ if item.as_object().is_none() => {
                return Err("a list with keys has an item that is not an object");
            }
            Keys::One(key) => &[key],
            Keys::Several([key]) => &[key.as_str()],
            Keys::Several(keys) => {
                sorted = keys.iter().map(Str::as_str).collect();
                sorted.sort_unstable();
                &sorted
            }
        };
        text.extend_from_slice(b"k:{");
        for name in names {
            if let Some(value) = item.get(name).cloned().or_else(|| self.default_of(name)) {
                json::write_str(name, &mut text);
                text.push(b':');
                json::write(&value, &mut text);
                text.push(b',');
            }
        }
        if text.pop() != Some(b',') {
            return Err("a list with keys has an item that omits all its key fields");
        }
        text.push(b'}');
        Ok(std::str::from_utf8(&text).unwrap_or_default().into())
    }

    fn default_of(self, key: &str) -> Option<Value> {
        let field = self.items.child(key).field?;
        match field.published_default.as_str() {
            "" if field.omit == Omit::Never && !field.is_optional => Some(field.zero()),
            "" => None,
            published => json::parse(published.as_bytes()).ok(),
        }
    }
}
