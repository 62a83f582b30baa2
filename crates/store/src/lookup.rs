//! Finds objects by their name, a field or a label, without passing over the others.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::quality::RandomState;

use crate::record::steady_ms;
use crate::{Layout, Object, Selection};

/// What a lookup goes by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Term<L> {
    Name,
    Field(usize),
    Label(L),
}

impl<'a> Term<&'a str> {
    /// The terms whose values a selection fixes, with those values; the likely narrowest first.
    pub fn fixed_by(
        selection: &'a Selection,
        layout: &Layout,
    ) -> impl Iterator<Item = (Self, &'a str)> + use<'a> {
        let name = selection.name.as_deref().map(|name| (Self::Name, name));
        let indexed = layout
            .indexed_field
            .map(Self::Field)
            .zip(selection.field.as_deref());
        let labels = selection
            .labels
            .iter()
            .map(|(key, value)| (Self::Label(key), &**value));
        let fields = selection
            .fields
            .iter()
            .map(|(at, value)| (Self::Field(*at), &**value));
        name.into_iter().chain(indexed).chain(labels).chain(fields)
    }

    pub fn owned(self) -> Term<Box<str>> {
        match self {
            Self::Name => Term::Name,
            Self::Field(position) => Term::Field(position),
            Self::Label(key) => Term::Label(key.into()),
        }
    }
}

/// The keys of a collection's objects, by the value of one term. A write that leaves that value
/// alone leaves the lookup alone. Clones share what neither has changed.
#[derive(Clone)]
pub(crate) struct Lookup {
    basis: Arc<Basis>,
    /// Each key after the hash of its value. A collision only has an object tested for nothing.
    keys: imbl::OrdSet<(u64, Arc<str>)>,
}

struct Basis {
    term: Term<Box<str>>,
    layout: Arc<Layout>,
    hasher: RandomState,
    last_used: AtomicU64,
}

impl Lookup {
    pub fn new<'a>(
        term: Term<Box<str>>,
        layout: Arc<Layout>,
        objects: impl Iterator<Item = &'a Arc<Object>>,
    ) -> Self {
        let basis = Arc::new(Basis {
            term,
            layout,
            hasher: RandomState::default(),
            last_used: steady_ms().into(),
        });
        let entries =
            objects.filter_map(|object| Some((basis.hash_of(object)?, object.key.clone())));
        let mut entries: Vec<_> = entries.collect();
        // They came in the order of their keys.
        entries.sort_by_key(|(hash, _)| *hash);
        let keys = entries.into_iter().collect();
        Self { basis, keys }
    }

    pub fn term(&self) -> Term<&str> {
        match &self.basis.term {
            Term::Name => Term::Name,
            Term::Field(position) => Term::Field(*position),
            Term::Label(key) => Term::Label(key),
        }
    }

    pub fn idle_ms(&self) -> u64 {
        steady_ms().saturating_sub(self.basis.last_used.load(Ordering::Relaxed))
    }

    /// Takes in that one key has gone from `old` to `new`.
    pub fn update(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        let [before, after] = [old, new].map(|object| self.basis.hash_of(object?));
        if before == after {
            return;
        }
        if let Some((hash, old)) = before.zip(old) {
            self.keys.remove(&(hash, old.key.clone()));
        }
        if let Some((hash, new)) = after.zip(new) {
            self.keys.insert((hash, new.key.clone()));
        }
    }

    /// The keys from `first` on whose objects may have `value`, in order.
    pub fn keys<'a>(
        &'a self,
        value: &str,
        first: &str,
    ) -> impl Iterator<Item = &'a str> + Send + use<'a> {
        self.basis.last_used.store(steady_ms(), Ordering::Relaxed);
        let hash = self.basis.hasher.hash_one(value);
        let later = self.keys.range((hash, Arc::from(first))..);
        later.map_while(move |(found, key)| (*found == hash).then_some(&**key))
    }
}

impl Basis {
    fn hash_of(&self, object: &Object) -> Option<u64> {
        let value = match &self.term {
            Term::Name => object.name(),
            Term::Field(position) => self.layout.selectable(object).field(*position),
            Term::Label(key) => self.layout.selectable(object).label(key)?,
        };
        Some(self.hasher.hash_one(value))
    }
}
