//! The schema type.

mod lookup;

pub use lookup::Declared;

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

use pintle_value::{Map, Str, StructId, Value};

/// A reference to part of a schema: a static for built-in types, shared for custom ones.
pub enum Link<T: ?Sized + 'static> {
    /// Generated at build time.
    Static(&'static T),
    /// Made at run time.
    Shared(Arc<T>),
}

impl<T: ?Sized> Deref for Link<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Link::Static(target) => target,
            Link::Shared(target) => target,
        }
    }
}

impl<T: ?Sized> Clone for Link<T> {
    fn clone(&self) -> Self {
        match self {
            Link::Static(target) => Link::Static(target),
            Link::Shared(target) => Link::Shared(target.clone()),
        }
    }
}

/// Shows no target, because built-in schemas have cycles.
impl<T: ?Sized> fmt::Debug for Link<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

impl From<Schema> for Link<Schema> {
    fn from(schema: Schema) -> Self {
        Link::Shared(Arc::new(schema))
    }
}

impl<T> From<Vec<T>> for Link<[T]> {
    fn from(items: Vec<T>) -> Self {
        Link::Shared(items.into())
    }
}

/// The type of a value.
#[derive(Debug)]
pub struct Schema {
    /// Its structure.
    pub shape: Shape,
}

/// The structure of a value.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A boolean.
    Bool,
    /// An integer of 32 bits.
    Int32,
    /// An integer of 64 bits, and any integer of a custom schema.
    Int64,
    /// Any number.
    Number,
    /// A string.
    String,
    /// Bytes, as a base64 string.
    Bytes,
    /// An RFC 3339 string in whole seconds.
    Time,
    /// An RFC 3339 string with six decimals.
    MicroTime,
    /// A quantity, as a string.
    Quantity,
    /// An integer or a string.
    IntOrString,
    /// Any JSON, held as [`Value::Raw`].
    Raw(RawKind),
    /// Any JSON, held as a tree: a custom node without a type.
    Any,
    /// An array.
    List(List),
    /// An object with arbitrary keys.
    Dict(Dict),
    /// An object with declared fields.
    Struct(Struct),
}

/// Which of the API's raw JSON types a field has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawKind {
    /// `runtime.RawExtension`.
    Extension,
    /// The `JSON` of CRD schemas and table cells.
    Json,
    /// `FieldsV1`.
    FieldSet,
}

/// An array's type.
#[derive(Clone, Debug)]
pub struct List {
    /// The type of its items.
    pub items: Link<Schema>,
    /// How its items are told apart, if that is declared.
    pub list_type: Option<ListType>,
    /// Whether protobuf wraps it in a message of its own.
    pub is_wrapped: bool,
}

/// How server-side apply tells the items of an array apart.
#[derive(Clone, Debug)]
pub enum ListType {
    /// It does not: the array is one value.
    Atomic,
    /// By their values.
    Set,
    /// By these fields.
    Map(Link<[Str]>),
}

/// The type of an object with arbitrary keys.
#[derive(Clone, Debug)]
pub struct Dict {
    /// The type of its values.
    pub values: Link<Schema>,
    /// Whether server-side apply treats it as one value.
    pub is_atomic: bool,
}

/// The type of an object with declared fields.
#[derive(Clone, Debug)]
pub struct Struct {
    /// A built-in type's name in OpenAPI, such as `io.k8s.api.core.v1.Pod`; empty for a custom one.
    pub name: &'static str,
    /// What its objects' outlines call it.
    pub id: StructId,
    /// Its fields in the order that JSON has them, with those of inline structs in their place.
    pub fields: Link<[Field]>,
    /// The positions of its fields, ordered by their names.
    pub by_name: Link<[u32]>,
    /// Its protobuf fields, by ascending number.
    pub wire: &'static [Wire],
    /// A bit for each position in `fields` that JSON has even when it is zero.
    /// Built-in types have at most [`StructId::MAX_FIELDS`] fields.
    pub always_written: u64,
    /// Likewise for the fields that JSON had as `null` before a release, and that release's minor version.
    pub once_written: (u64, u8),
    /// Whether server-side apply treats it as one value.
    pub is_atomic: bool,
    /// Whether it is a whole object, with `apiVersion` and `kind`: a built-in kind, a custom root or an embedded resource.
    pub is_resource: bool,
    /// Whether fields that it does not declare are kept.
    pub preserves_unknown: bool,
    /// Whether JSON has one of its fields in its place.
    pub is_choice: bool,
    /// Whether any field, at any depth, is [`Shape::Raw`].
    pub holds_raw: bool,
    /// The `apiVersion` and `kind` that it gets back, when read from the store, after protobuf has dropped them.
    pub implied_type: Option<(&'static str, &'static str)>,
}

/// A field of a struct.
#[derive(Clone, Debug)]
pub struct Field {
    /// Its JSON name.
    pub name: Str,
    /// In a built-in type, `"name":` as JSON has it, padded with spaces to a multiple of 16 bytes.
    pub json_key: &'static [u8],
    /// Its type.
    pub schema: Link<Schema>,
    /// Its protobuf number within the struct that declares it; zero if protobuf does not carry it.
    pub number: u32,
    /// Whether unset differs from zero.
    pub is_optional: bool,
    /// When JSON leaves it out.
    pub omit: Omit,
    /// The minor versions of the releases whose OpenAPI lists it as required.
    pub required_in: Range<u8>,
    /// Its strategic merge patch strategies, separated by commas: `merge`, `retainKeys` or `replace`.
    pub patch_strategy: &'static str,
    /// The field by which a strategic merge patch matches its items.
    pub merge_key: &'static str,
    /// The default that OpenAPI publishes, as JSON; empty if there is none.
    pub published_default: Str,
    /// The values that OpenAPI v3 publishes for it, or for its items. One may end in `@` and the releases that have it.
    pub enumeration: &'static [&'static str],
    /// The feature gates without which a write drops it, separated by commas.
    pub gates: &'static str,
    /// The minor versions of the releases that have it.
    pub releases: Range<u8>,
}

/// When JSON leaves a field out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omit {
    /// Never.
    Never,
    /// When it is unset, or an empty collection or zero scalar that cannot be unset.
    Empty,
    /// As `Empty`, and when it is the zero time.
    Zero,
}

/// A protobuf field of a struct.
#[derive(Debug)]
pub enum Wire {
    /// A number, the position of its field, and how to tell whether a record sets that.
    Field(u32, u8, Presence),
    /// A number, and the fields of the inline struct that is nested under it.
    Inline(u32, &'static [Wire]),
}

/// How a record on the wire sets its field. It follows from the field's shape, and saves looking that up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It is one item or entry of several.
    Repeated,
    /// It is a number, and sets the field.
    Number,
    /// It is a number, and sets the field unless it is zero.
    NonZeroNumber,
    /// It has a length, and sets the field.
    Delimited,
    /// It has a length, and sets the field unless that is zero.
    NonEmptyDelimited,
}

impl Wire {
    #[inline]
    pub(crate) fn number(&self) -> u32 {
        let (Wire::Field(number, ..) | Wire::Inline(number, _)) = self;
        *number
    }
}

impl Schema {
    /// The schema of a shape.
    pub const fn new(shape: Shape) -> Schema {
        Schema { shape }
    }

    /// A list of a built-in type.
    pub const fn list_of(items: &'static Schema) -> Schema {
        Schema::new(Shape::List(List {
            items: Link::Static(items),
            list_type: None,
            is_wrapped: false,
        }))
    }

    /// The struct, if this is one.
    #[inline]
    pub fn as_struct(&self) -> Option<&Struct> {
        match &self.shape {
            Shape::Struct(declared) => Some(declared),
            _ => None,
        }
    }

    /// The type of an object's field or entry.
    pub fn child(&self, key: &str) -> Option<&Schema> {
        match &self.shape {
            Shape::Struct(declared) => declared.field(key).map(|field| &*field.schema),
            Shape::Dict(dict) => Some(&dict.values),
            _ => None,
        }
    }

    /// The type of an array's items.
    pub fn items(&self) -> Option<&Schema> {
        match &self.shape {
            Shape::List(list) => Some(&list.items),
            _ => None,
        }
    }

    /// The normal form of a built-in type's zero value.
    pub fn zero(&self) -> Value {
        match &self.shape {
            Shape::Bool => false.into(),
            Shape::Int32 | Shape::Int64 | Shape::Number | Shape::IntOrString => 0.into(),
            Shape::String => "".into(),
            Shape::Quantity => "0".into(),
            Shape::Struct(declared) if !declared.is_choice => {
                let written = declared.sorted_among(declared.always_written);
                let entries =
                    written.map(|Declared { field, .. }| (field.name.clone(), field.zero()));
                Map::from_sorted(entries.collect()).into()
            }
            _ => Value::Null,
        }
    }
}

impl Struct {
    /// A custom struct. Set the other properties with struct update syntax.
    pub fn new(mut fields: Vec<Field>) -> Struct {
        fields.sort_by(|left, right| left.name.cmp(&right.name));
        Struct {
            name: "",
            id: StructId::NONE,
            by_name: Vec::from_iter(0..fields.len() as u32).into(),
            fields: fields.into(),
            wire: &[],
            always_written: 0,
            once_written: (0, 0),
            is_atomic: false,
            is_resource: false,
            preserves_unknown: false,
            is_choice: false,
            holds_raw: false,
            implied_type: None,
        }
    }

    /// In a choice, the field that a value of this JSON type stands for.
    pub fn chosen_by(&self, value: &Value) -> Option<&Field> {
        self.fields.iter().find(|field| {
            matches!(
                (&field.schema.shape, value),
                (Shape::Struct(_), Value::Object(_))
                    | (Shape::List(_), Value::Array(_))
                    | (Shape::Bool, Value::Bool(_))
            )
        })
    }
}

impl Field {
    /// An optional field without protobuf or patch markers, as a custom struct has.
    pub const fn new(name: Str, schema: Link<Schema>) -> Field {
        Field {
            name,
            json_key: &[],
            schema,
            number: 0,
            is_optional: true,
            omit: Omit::Empty,
            required_in: 0..0,
            patch_strategy: "",
            merge_key: "",
            published_default: Str::const_new(""),
            enumeration: &[],
            gates: "",
            releases: 0..u8::MAX,
        }
    }

    /// The normal form of this field when nothing sets it.
    pub fn zero(&self) -> Value {
        if self.is_optional {
            Value::Null
        } else {
            self.schema.zero()
        }
    }

    /// Whether JSON leaves out this value, which is in normal form.
    #[inline]
    pub fn omits(&self, value: &Value) -> bool {
        match (self.omit, &self.schema.shape) {
            (Omit::Never, _) => false,
            _ if self.is_optional => value.is_null(),
            (Omit::Zero, Shape::Time | Shape::MicroTime) => value.is_null(),
            (_, Shape::Bool | Shape::Int32 | Shape::Int64 | Shape::Number | Shape::String) => {
                value.is_zero()
            }
            (_, Shape::Bytes | Shape::List(_) | Shape::Dict(_)) => value.is_zero(),
            _ => false,
        }
    }
}
