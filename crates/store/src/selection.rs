//! Which objects of a collection a list or a watch is about.

use std::sync::Arc;

use crate::{Attributes, Object};

/// Works out the attributes of an object whose writer gave none. It is called at most once for each.
pub type Indexer = Arc<dyn Fn(&Object) -> Attributes + Send + Sync>;

/// A test of an object by its key and attributes.
pub type Predicate = Arc<dyn Fn(&Object, &Attributes) -> bool + Send + Sync>;

/// A choice of objects. All parts must hold; the default chooses everything.
///
/// The first three parts are indexed: a change costs nothing for a watch that they exclude.
#[derive(Clone, Default)]
pub struct Selection {
    /// Only this namespace.
    pub namespace: Option<String>,
    /// Only this name.
    pub name: Option<String>,
    /// Only this value of the collection's indexed field.
    pub field: Option<String>,
    /// Only those with all these labels, as keys and values. A list finds them quickly.
    pub labels: Vec<(String, String)>,
    /// Any other condition.
    pub predicate: Option<Predicate>,
}

impl Selection {
    /// Everything in `namespace`, or everything at all if it is empty.
    pub fn namespace(namespace: &str) -> Self {
        Self {
            namespace: (!namespace.is_empty()).then(|| namespace.to_owned()),
            ..Self::default()
        }
    }

    /// Whether it chooses by namespace at most.
    pub fn is_unfiltered(&self) -> bool {
        self.name.is_none()
            && self.field.is_none()
            && self.labels.is_empty()
            && self.predicate.is_none()
    }

    pub(crate) fn matches(&self, object: &Object, layout: &Layout) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| namespace == object.namespace())
            && self.name.as_ref().is_none_or(|name| name == object.name())
            && self
                .field
                .as_ref()
                .is_none_or(|value| value == layout.indexed_value(object))
            && self
                .labels
                .iter()
                .all(|(key, value)| layout.attributes(object).label(key) == Some(value))
            && self
                .predicate
                .as_ref()
                .is_none_or(|holds| holds(object, layout.attributes(object)))
    }
}

/// How the objects of a collection are selected. What each position of [`Attributes::field`] stands
/// for must be the same each time the collection is opened.
#[derive(Clone, Default)]
pub struct Layout {
    /// The position of the field by which watches are indexed.
    pub indexed_field: Option<usize>,
    /// Works out missing attributes.
    pub indexer: Option<Indexer>,
}

impl Layout {
    pub(crate) fn attributes<'a>(&self, object: &'a Object) -> &'a Attributes {
        let index = || {
            self.indexer
                .as_ref()
                .map(|indexer| indexer(object))
                .unwrap_or_default()
        };
        object.attributes.get_or_init(index)
    }

    pub(crate) fn indexed_value<'a>(&self, object: &'a Object) -> &'a str {
        self.indexed_field
            .map_or("", |position| self.attributes(object).field(position))
    }
}
