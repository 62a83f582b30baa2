//! Which objects of a collection a list or a watch is about.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Object, Selectable};

/// Works out the labels and fields of an object whose writer gave none. It is called at most once for each.
pub type Indexer = Arc<dyn Fn(&Object) -> Selectable + Send + Sync>;

/// A test of an object by its key, labels and fields.
pub type Predicate = Arc<dyn Fn(&Object, &Selectable) -> bool + Send + Sync>;

/// Fields that are not kept with every object, since they differ by who asks. They are worked out
/// once for each version of an object that somebody selects by them.
pub struct FieldSet {
    tag: u64,
    indexer: Indexer,
}

impl FieldSet {
    /// The fields that `indexer` works out.
    pub fn new(indexer: Indexer) -> Arc<Self> {
        static TAGS: AtomicU64 = AtomicU64::new(0);
        let tag = TAGS.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { tag, indexer })
    }

    /// Their values for one object.
    pub fn of<'a>(&self, object: &'a Object) -> Cow<'a, Selectable> {
        object.computed(self.tag, || (self.indexer)(object))
    }

    pub(crate) fn tag(&self) -> u64 {
        self.tag
    }
}

/// One value of one field of a [`FieldSet`].
#[derive(Clone)]
pub struct ComputedField {
    /// The set.
    pub set: Arc<FieldSet>,
    /// The field's position in it.
    pub position: usize,
    /// The value that it must have.
    pub value: String,
}

/// A choice of objects. All parts must hold; the default chooses everything.
///
/// A watch is filed under its namespace and the first of the next four parts that it has, and a
/// change costs nothing for one that they exclude.
#[derive(Clone, Default)]
pub struct Selection {
    /// Only this namespace.
    pub namespace: Option<String>,
    /// Only this name.
    pub name: Option<String>,
    /// Only this value of the collection's indexed field.
    pub field: Option<String>,
    /// Only this value of a field that is worked out on demand.
    pub computed: Option<ComputedField>,
    /// Only those with all these labels, as keys and values. A list finds them quickly.
    pub labels: Vec<(String, String)>,
    /// Only those with all these values of other fields, by position. A list finds them quickly.
    pub fields: Vec<(usize, String)>,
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
            && self.computed.is_none()
            && self.labels.is_empty()
            && self.fields.is_empty()
            && self.predicate.is_none()
    }

    /// Whether the object's key is one that it may choose.
    pub(crate) fn covers(&self, object: &Object) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| namespace == object.namespace())
            && self.name.as_ref().is_none_or(|name| name == object.name())
    }

    pub(crate) fn matches(&self, object: &Object, layout: &Layout) -> bool {
        self.covers(object)
            && self
                .field
                .as_ref()
                .is_none_or(|value| value == layout.indexed_value(object))
            && self
                .labels
                .iter()
                .all(|(key, value)| layout.selectable(object).label(key) == Some(value))
            && self
                .fields
                .iter()
                .all(|(position, value)| layout.selectable(object).field(*position) == value)
            && self
                .computed
                .as_ref()
                .is_none_or(|field| field.set.of(object).field(field.position) == field.value)
            && self
                .predicate
                .as_ref()
                .is_none_or(|holds| holds(object, layout.selectable(object)))
    }
}

/// How the objects of a collection are selected. What each position of [`Selectable::field`] stands
/// for must be the same each time the collection is opened.
#[derive(Clone, Default)]
pub struct Layout {
    /// The position of the field by which watches are indexed.
    pub indexed_field: Option<usize>,
    /// Works out missing labels and fields.
    pub indexer: Option<Indexer>,
}

impl Layout {
    pub(crate) fn selectable<'a>(&self, object: &'a Object) -> &'a Selectable {
        let index = || {
            self.indexer
                .as_ref()
                .map(|indexer| indexer(object))
                .unwrap_or_default()
        };
        object.selectable.get_or_init(index)
    }

    pub(crate) fn indexed_value<'a>(&self, object: &'a Object) -> &'a str {
        self.indexed_field
            .map_or("", |position| self.selectable(object).field(position))
    }
}
