//! What all views share.

use pintle_schema::Schema;
use pintle_value::{FieldId, NULL, Path, Value};

use crate::views::NAMES;

/// No built-in type nests deeper, apart from CRD schemas, which are not checked through views.
const MAX_STEPS: usize = 13;
const NAME_BITS: u32 = 12;
/// In a step's upper bits, in place of a list position plus one: the step ends in a map's key.
const KEYED: u32 = u32::MAX >> NAME_BITS;

/// A value, and the way to it. The way is packed into numbers and spelt only for an error.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub(crate) value: &'a Value,
    key: &'a str,
    steps: [u32; MAX_STEPS],
    depth: u8,
}

impl<'a> Node<'a> {
    #[inline]
    fn push(&mut self, step: u32) {
        if let Some(free) = self.steps.get_mut(usize::from(self.depth)) {
            *free = step;
            self.depth += 1;
        }
    }

    /// Adds a position or a key to the last step, or to a nameless one if that has one already.
    #[inline]
    fn subscript(mut self, value: &'a Value, subscript: u32) -> Node<'a> {
        match self.steps[..usize::from(self.depth)].last_mut() {
            Some(last) if *last >> NAME_BITS == 0 => *last |= subscript << NAME_BITS,
            _ => self.push(subscript << NAME_BITS),
        }
        Node { value, ..self }
    }

    #[inline]
    pub(crate) fn field<V: View<'a>>(mut self, name: u32, key: &str, id: FieldId) -> V {
        self.push(name);
        V::from_node(Node {
            value: self.value.field_by(key, id),
            ..self
        })
    }

    #[inline]
    pub(crate) fn item(self, position: usize, value: &'a Value) -> Node<'a> {
        self.subscript(value, position.min(KEYED as usize - 2) as u32 + 1)
    }

    #[inline]
    pub(crate) fn entry(self, key: &'a str, value: &'a Value) -> Node<'a> {
        Node {
            key,
            ..self.subscript(value, KEYED)
        }
    }

    fn path(&self) -> Path {
        self.steps[..usize::from(self.depth)]
            .iter()
            .fold(Path::root(), |path, step| {
                let path = match NAMES[(step % (1 << NAME_BITS)) as usize] {
                    "" => path,
                    name => path.child(name),
                };
                match step >> NAME_BITS {
                    0 => path,
                    KEYED => path.key(self.key),
                    position => path.index(position as usize - 1),
                }
            })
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
            steps: [0; MAX_STEPS],
            depth: 0,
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
        self.to_node().path()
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
