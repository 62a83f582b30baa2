//! A collection as it was at one revision.

use std::ops::Bound;
use std::sync::Arc;

use crate::{Layout, Object, Revision, Selection};

pub(crate) type Objects = imbl::OrdMap<Arc<str>, Arc<Object>>;

/// A collection at one revision. Taking and cloning one is O(1), and holds up no writer.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) objects: Objects,
    pub(crate) revision: Revision,
    pub(crate) layout: Arc<Layout>,
}

impl Snapshot {
    /// The revision that it shows.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// How many objects it holds.
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// Whether it holds no object.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// The object under `key`.
    pub fn get(&self, key: &str) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    /// All objects, in the byte order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Object>> + Send {
        self.objects.values()
    }

    /// The objects of one namespace, or all objects if it is empty.
    pub fn in_namespace<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        self.scan((!namespace.is_empty()).then_some(namespace), None, "")
    }

    /// The chosen objects whose keys are `from` or later, in order.
    pub fn select<'a>(
        &'a self,
        selection: &'a Selection,
        from: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        let unfiltered = selection.is_unfiltered();
        self.scan(
            selection.namespace.as_deref(),
            selection.name.as_deref(),
            from,
        )
        .filter(move |object| unfiltered || selection.matches(object, &self.layout))
    }

    fn scan<'a>(
        &'a self,
        namespace: Option<&str>,
        name: Option<&str>,
        from: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        let (first, end) = match (namespace, name) {
            (Some(namespace), Some(name)) => (
                format!("{namespace}/{name}"),
                Some(format!("{namespace}/{name}\0")),
            ),
            // '0' is the byte after '/'.
            (Some(namespace), None) => (format!("{namespace}/"), Some(format!("{namespace}0"))),
            (None, _) => (String::new(), None),
        };
        let first = first.as_str().max(from);
        let last = end.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let is_empty = end.as_deref().is_some_and(|end| first >= end);
        let range =
            (!is_empty).then(|| self.objects.range::<_, str>((Bound::Included(first), last)));
        range.into_iter().flatten().map(|(_, object)| object)
    }
}
