//! A collection as it was at one revision.

use std::ops::Bound;
use std::sync::Arc;

use crate::lookup::{Lookup, Term};
use crate::{Layout, Object, Revision, Selection};

/// Lookups that all find more keys than this are taken to be equally good.
const MANY_KEYS: usize = 2048;

/// Objects by key. Clones share what neither has changed.
#[derive(Clone, Default)]
pub(crate) struct Objects {
    by_key: imbl::OrdMap<Arc<str>, Arc<Object>>,
    pub lookups: Vec<Lookup>,
}

impl Objects {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&Arc<Object>> {
        self.by_key.get(key)
    }

    /// Returns the object that it replaces.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let replaced = self.by_key.insert(object.key.clone(), object.clone());
        for lookup in &mut self.lookups {
            lookup.update(replaced.as_ref(), Some(&object));
        }
        replaced
    }

    pub fn remove(&mut self, key: &str) -> Option<Arc<Object>> {
        let removed = self.by_key.remove(key);
        for lookup in &mut self.lookups {
            lookup.update(removed.as_ref(), None);
        }
        removed
    }
}

/// The keys from `first` on, and before `end` if there is one.
struct Span {
    first: String,
    end: Option<String>,
}

impl Span {
    fn of(namespace: Option<&str>, name: Option<&str>, from: &str) -> Self {
        let (first, end) = match (namespace, name) {
            (Some(namespace), Some(name)) => (
                format!("{namespace}/{name}"),
                Some(format!("{namespace}/{name}\0")),
            ),
            // '0' is the byte after '/'.
            (Some(namespace), None) => (format!("{namespace}/"), Some(format!("{namespace}0"))),
            (None, _) => (String::new(), None),
        };
        let first = if *first < *from { from.into() } else { first };
        Self { first, end }
    }

    fn keys_in<'a>(
        &self,
        lookup: &'a Lookup,
        value: &str,
    ) -> impl Iterator<Item = &'a str> + Send + use<'a> {
        let end = self.end.clone();
        let keys = lookup.keys(value, &self.first);
        keys.take_while(move |key| end.as_deref().is_none_or(|end| *key < end))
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
        self.objects.by_key.values()
    }

    /// The objects of one namespace, or all objects if it is empty.
    pub fn in_namespace<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        self.scan(&Span::of(
            (!namespace.is_empty()).then_some(namespace),
            None,
            "",
        ))
    }

    /// The chosen objects whose keys are `from` or later, in order.
    pub fn select<'a>(
        &'a self,
        selection: &'a Selection,
        from: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        let unfiltered = selection.is_unfiltered();
        self.candidates(selection, from)
            .filter(move |object| unfiltered || selection.matches(object, &self.layout))
    }

    /// How many objects [`Snapshot::select`] will test, if a lookup shows that they are at most `most`.
    pub fn looks_up(&self, selection: &Selection, most: usize) -> Option<usize> {
        let span = Span::of(
            selection.namespace.as_deref(),
            selection.name.as_deref(),
            "",
        );
        let (lookup, value) = self.narrowest(selection, &span)?;
        Some(span.keys_in(lookup, value).take(most + 1).count()).filter(|count| *count <= most)
    }

    /// The objects that have to be tested, in order.
    pub(crate) fn candidates<'a>(
        &'a self,
        selection: &'a Selection,
        from: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        let span = Span::of(
            selection.namespace.as_deref(),
            selection.name.as_deref(),
            from,
        );
        let narrowest = self.narrowest(selection, &span);
        let keys = narrowest.map(|(lookup, value)| span.keys_in(lookup, value));
        let scanned = keys.is_none().then(|| self.scan(&span));
        let found = keys.into_iter().flatten().filter_map(|key| self.get(key));
        found.chain(scanned.into_iter().flatten())
    }

    /// The lookup that finds the fewest keys, with the value to look for. It costs what that one finds.
    fn narrowest<'a>(
        &'a self,
        selection: &'a Selection,
        span: &Span,
    ) -> Option<(&'a Lookup, &'a str)> {
        let lookup_of = |(term, value)| {
            let mut lookups = self.objects.lookups.iter();
            Some((lookups.find(|lookup| lookup.term() == term)?, value))
        };
        let usable = Term::fixed_by(selection, &self.layout).filter_map(lookup_of);
        let usable: Vec<_> = usable.take(self.objects.lookups.len()).collect();
        if usable.len() > 1 {
            let mut rivals = Vec::from_iter(
                usable
                    .iter()
                    .map(|(lookup, value)| span.keys_in(lookup, value)),
            );
            let first_to_end = (0..MANY_KEYS)
                .find_map(|_| rivals.iter_mut().position(|keys| keys.next().is_none()));
            return Some(usable[first_to_end.unwrap_or(0)]);
        }
        usable.first().copied()
    }

    fn scan<'a>(&'a self, span: &Span) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        let (first, end) = (span.first.as_str(), span.end.as_deref());
        let bounds = (
            Bound::Included(first),
            end.map_or(Bound::Unbounded, Bound::Excluded),
        );
        let range = end
            .is_none_or(|end| first < end)
            .then(|| self.objects.by_key.range::<_, str>(bounds));
        range.into_iter().flatten().map(|(_, object)| object)
    }
}
