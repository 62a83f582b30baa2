//! Views of lists and maps. A missing one reads as empty.

use std::marker::PhantomData;
use std::ops::Range;

use crate::{Node, Text, View};

/// A list of `T`.
#[derive(Clone, Copy)]
pub struct List<'a, T>(Node<'a>, PhantomData<T>);

impl_view!(List<T>);

impl<'a, T: View<'a>> List<'a, T> {
    /// The number of items.
    #[inline]
    pub fn len(self) -> usize {
        self.0.value.items().len()
    }

    /// Whether there are no items.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The item at a position. Past the end it is a view of nothing, with that position's path.
    #[inline]
    pub fn at(self, position: usize) -> T {
        T::from_node(self.0.item(position, &self.0.value[position]))
    }

    /// The items.
    #[inline]
    pub fn iter(self) -> Items<'a, T> {
        Items(self, 0..self.len())
    }
}

impl<'a> List<'a, Text<'a>> {
    /// The items as plain strings.
    pub fn texts(self) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        self.0.value.texts()
    }

    /// Whether an item is this string.
    pub fn contains(self, text: &str) -> bool {
        self.texts().any(|item| item == text)
    }
}

impl<'a, T: View<'a>> IntoIterator for List<'a, T> {
    type Item = T;
    type IntoIter = Items<'a, T>;

    #[inline]
    fn into_iter(self) -> Items<'a, T> {
        self.iter()
    }
}

/// The items of a [`List`].
#[derive(Clone)]
pub struct Items<'a, T>(List<'a, T>, Range<usize>);

impl<'a, T: View<'a>> Iterator for Items<'a, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.1.next().map(|position| self.0.at(position))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.1.size_hint()
    }
}

impl<'a, T: View<'a>> DoubleEndedIterator for Items<'a, T> {
    fn next_back(&mut self) -> Option<T> {
        self.1.next_back().map(|position| self.0.at(position))
    }
}

impl<'a, T: View<'a>> ExactSizeIterator for Items<'a, T> {}

/// A map from strings to `T`. An entry's path is `map[key]`.
#[derive(Clone, Copy)]
pub struct Dict<'a, T>(Node<'a>, PhantomData<T>);

impl_view!(Dict<T>);

impl<'a, T: View<'a>> Dict<'a, T> {
    /// The number of entries.
    pub fn len(self) -> usize {
        self.0.value.fields().len()
    }

    /// Whether there are no entries.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether there is an entry with this key.
    pub fn contains_key(self, key: &str) -> bool {
        self.0.value.fields().contains_key(key)
    }

    /// The entry with a key. If there is none it is a view of nothing, with that key's path.
    pub fn at(self, key: &'a str) -> T {
        T::from_node(self.0.entry(key, &self.0.value[key]))
    }

    /// The keys, in order.
    pub fn keys(self) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        self.0.value.fields().keys()
    }

    /// The entries, in key order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = (&'a str, T)> + Clone {
        self.0
            .value
            .fields()
            .iter()
            .map(move |(key, value)| (key, T::from_node(self.0.entry(key, value))))
    }
}
