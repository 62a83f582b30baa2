//! The shape of a custom resource as server-side apply and field tracking need it.

use pintle_api::Type as _;
use pintle_api::meta_v1::ObjectMeta;
use pintle_cel::ItemIdentity;
use pintle_schema::{Dict, Field, Link, List, ListType, Schema, Shape, Struct};
use pintle_value::{Str, format_str};

use super::{Additional, Node, Type, is_resource_field};

static ANY: Schema = Schema::new(Shape::Any);
static BOOLEAN: Schema = Schema::new(Shape::Bool);
static INTEGER: Schema = Schema::new(Shape::Int64);
static NUMBER: Schema = Schema::new(Shape::Number);
static STRING: Schema = Schema::new(Shape::String);
static INT_OR_STRING: Schema = Schema::new(Shape::IntOrString);

impl Node {
    /// A list that preserves unknown fields passes that on to its items, as `keeps_unknown`.
    pub fn merge_schema(&self, keeps_unknown: bool) -> Link<Schema> {
        let keeps_unknown = keeps_unknown || self.preserves_unknown;
        let shape = match (self.ty, &self.items, self.values()) {
            (Type::Boolean, ..) => return Link::Static(&BOOLEAN),
            (Type::Integer, ..) => return Link::Static(&INTEGER),
            (Type::Number, ..) => return Link::Static(&NUMBER),
            (Type::String, ..) => return Link::Static(&STRING),
            (Type::IntOrString, ..) => return Link::Static(&INT_OR_STRING),
            (Type::Array, Some(items), _) => {
                let list_type = match &items.identity {
                    ItemIdentity::Position => ListType::Atomic,
                    ItemIdentity::Value => ListType::Set,
                    ItemIdentity::Keys(keys) => ListType::Map(keys.to_vec().into()),
                };
                Shape::List(List {
                    items: items.node.merge_schema(keeps_unknown),
                    list_type: Some(list_type),
                    is_wrapped: false,
                })
            }
            (Type::Object, _, Some(values)) => Shape::Dict(Dict {
                values: values.merge_schema(false),
                is_atomic: self.is_atomic,
            }),
            (Type::Any | Type::Array, ..) if !self.is_resource && self.properties.is_empty() => {
                return Link::Static(&ANY);
            }
            _ => Shape::Struct(self.merge_struct(keeps_unknown)),
        };
        Schema::new(shape).into()
    }

    /// The default as JSON, if this is a scalar and so might be the key of a list's item.
    fn key_default(&self) -> Str {
        let scalar = self
            .default
            .as_deref()
            .filter(|_| !matches!(self.ty, Type::Any | Type::Array | Type::Object));
        scalar
            .map(|default| format_str!("{default}"))
            .unwrap_or_default()
    }

    fn merge_struct(&self, keeps_unknown: bool) -> Struct {
        let declared = self
            .properties
            .iter()
            .filter(|(name, _)| !(self.is_resource && is_resource_field(name)));
        let mut fields: Vec<_> = declared
            .map(|(name, property)| Field {
                published_default: property.key_default(),
                ..Field::new(name.clone(), property.merge_schema(false))
            })
            .collect();
        if self.is_resource {
            let implied = [
                ("apiVersion", &STRING),
                ("kind", &STRING),
                ("metadata", ObjectMeta::SCHEMA),
            ];
            fields.extend(
                implied.map(|(name, schema)| Field::new(name.into(), Link::Static(schema))),
            );
        }
        let is_open = matches!(self.additional, Additional::Allowed(true))
            || (fields.is_empty() && matches!(self.additional, Additional::Unspecified));
        Struct {
            is_atomic: self.is_atomic,
            is_resource: self.is_resource,
            preserves_unknown: keeps_unknown || is_open,
            ..Struct::new(fields)
        }
    }
}
