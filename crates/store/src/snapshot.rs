//! A collection as it was at one revision.

use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use crate::sketch::Sketch;
use crate::{Layout, Object, Revision, Selection};

/// Objects by key. Clones share what neither has changed.
#[derive(Clone, Default)]
pub(crate) struct Objects(imbl::OrdMap<Arc<str>, Entry>);

#[derive(Clone)]
struct Entry {
    object: Arc<Object>,
    /// Made by the first list that needs it, so that writes do not pay for it.
    sketch: OnceLock<Sketch>,
}

impl Objects {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&Arc<Object>> {
        self.0.get(key).map(|entry| &entry.object)
    }

    /// Returns the object that it replaces.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let (key, sketch) = (object.key.clone(), OnceLock::new());
        let replaced = self.0.insert(key, Entry { object, sketch });
        replaced.map(|entry| entry.object)
    }

    pub fn remove(&mut self, key: &str) -> Option<Arc<Object>> {
        self.0.remove(key).map(|entry| entry.object)
    }
}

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
        self.objects.0.values().map(|entry| &entry.object)
    }

    /// The objects of one namespace, or all objects if it is empty.
    pub fn in_namespace<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        self.scan((!namespace.is_empty()).then_some(namespace), None, "")
            .map(|entry| &entry.object)
    }

    /// The chosen objects whose keys are `from` or later, in order.
    pub fn select<'a>(
        &'a self,
        selection: &'a Selection,
        from: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        let (unfiltered, asked) = (selection.is_unfiltered(), Sketch::asked_by(selection));
        self.scan(
            selection.namespace.as_deref(),
            selection.name.as_deref(),
            from,
        )
        .filter(move |entry| {
            let sketch = || {
                entry
                    .sketch
                    .get_or_init(|| Sketch::of(&entry.object, &self.layout))
            };
            asked.is_none_or(|asked| sketch().may_hold(asked))
        })
        .map(|entry| &entry.object)
        .filter(move |object| unfiltered || selection.matches(object, &self.layout))
    }

    fn scan<'a>(
        &'a self,
        namespace: Option<&str>,
        name: Option<&str>,
        from: &str,
    ) -> impl Iterator<Item = &'a Entry> + Send + use<'a> {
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
        let range = (!is_empty).then(|| {
            self.objects
                .0
                .range::<_, str>((Bound::Included(first), last))
        });
        range.into_iter().flatten().map(|(_, entry)| entry)
    }
}
