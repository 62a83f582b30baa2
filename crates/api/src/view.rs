//! What all views share.

use pintle_schema::Schema;
use pintle_value::{FieldId, NULL, Path, Value};

use crate::trail::Trail;

/// A value, and the way to it.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub(crate) value: &'a Value,
    /// The last map key on the way.
    key: &'a str,
    trail: Trail,
}

impl<'a> Node<'a> {
    #[inline]
    pub(crate) fn field<V: View<'a>>(self, name: u64, key: &str, id: FieldId) -> V {
        V::from_node(Node {
            value: self.value.field_by(key, id),
            trail: self.trail.field(name),
            ..self
        })
    }

    #[inline]
    pub(crate) fn item(self, position: usize, value: &'a Value) -> Node<'a> {
        let trail = self.trail.item(position);
        Node {
            value,
            trail,
            ..self
        }
    }

    #[inline]
    pub(crate) fn entry(self, key: &'a str, value: &'a Value) -> Node<'a> {
        let trail = self.trail.entry();
        Node { value, key, trail }
    }
}

/// A typed look at part of an object.
pub trait View<'a>: Copy + Into<Path> + Into<Value> {
    /// Wraps a node.
    fn from_node(node: Node<'a>) -> Self;

    /// The node that it wraps.
    fn to_node(self) -> Node<'a>;

    /// Views a value, whose paths start at the root.
    #[inline]
    fn new(value: &'a Value) -> Self {
        Self::from_node(Node {
            value,
            key: "",
            trail: Trail::default(),
        })
    }

    /// A view of nothing, in which every field reads as zero.
    fn absent() -> Self {
        Self::new(&NULL)
    }

    /// The value; null if the field is missing.
    #[inline]
    fn tree(self) -> &'a Value {
        self.to_node().value
    }

    /// Whether the field is there and not null. A struct that is not a pointer upstream always is.
    #[inline]
    fn is_set(self) -> bool {
        !self.tree().is_null()
    }

    /// This view, if it [is set](View::is_set).
    #[inline]
    fn present(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    /// Its path.
    fn field_path(self) -> Path {
        let Node { key, trail, .. } = self.to_node();
        trail.spell(key)
    }

    /// The same value and path as another type, such as an ephemeral container as a container.
    #[inline]
    fn cast<V: View<'a>>(self) -> V {
        V::from_node(self.to_node())
    }

    /// Another value at this path.
    fn with_tree(self, value: &'a Value) -> Self {
        Self::from_node(Node {
            value,
            ..self.to_node()
        })
    }
}

/// A view type apart from its lifetime.
pub trait ViewFamily {
    /// The view, for any lifetime.
    type View<'a>: View<'a>;
}

/// A built-in struct type.
pub trait Type: ViewFamily {
    /// The `apiVersion` of the package that declares it.
    const API_VERSION: &'static str;
    /// Its name, which for a kind is the kind.
    const NAME: &'static str;
    /// Its schema.
    const SCHEMA: &'static Schema;
}

/// Implements what every view has. A collection's view has a parameter for its members.
macro_rules! impl_view {
    ($name:ident $(<$member:ident>)?) => {
        impl<'a $(, $member: Copy)?> $crate::View<'a> for $name<'a $(, $member)?> {
            #[inline]
            fn from_node(node: $crate::Node<'a>) -> Self {
                $name(node $(, std::marker::PhantomData::<$member>)?)
            }

            #[inline]
            fn to_node(self) -> $crate::Node<'a> {
                self.0
            }
        }

        impl<$($member: $crate::ViewFamily)?> $crate::ViewFamily for $name<'_ $(, $member)?> {
            type View<'a> = $name<'a $(, $member::View<'a>)?>;
        }

        impl<'a $(, $member: Copy)?> From<$name<'a $(, $member)?>> for pintle_value::Path {
            #[inline]
            fn from(view: $name<'a $(, $member)?>) -> Self {
                $crate::View::field_path(view)
            }
        }

        impl<'a $(, $member)?> From<$name<'a $(, $member)?>> for pintle_value::Value {
            #[inline]
            fn from(view: $name<'a $(, $member)?>) -> Self {
                view.0.value.clone()
            }
        }

        impl<$($member)?> PartialEq for $name<'_ $(, $member)?> {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.0.value == other.0.value
            }
        }
    };
}
