//! Typed places to write.

use std::marker::PhantomData;

use pintle_value::{FieldId, Value};

use crate::{Dict, List, View, ViewFamily};

/// A place in an object, of type `T`, that may not exist yet.
///
/// Naming a field of a missing struct creates that struct, so go through [`Slot::existing`] where
/// it is optional. Edits need not leave normal form: the request path restores it.
pub struct Slot<'a, T> {
    /// The value itself, or the object that has it under `key`.
    holder: &'a mut Value,
    key: Option<(&'a str, FieldId)>,
    of: PhantomData<T>,
}

impl<'a, T: ViewFamily> Slot<'a, T> {
    /// The place that is `value` itself.
    #[inline]
    pub fn new(value: &'a mut Value) -> Self {
        Slot {
            holder: value,
            key: None,
            of: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn child_slot<'b, F>(&'b mut self, key: &'b str, id: FieldId) -> Slot<'b, F> {
        let holder = self.tree_mut();
        holder.fields_mut();
        Slot {
            holder,
            key: Some((key, id)),
            of: PhantomData,
        }
    }

    /// The value; null if it is missing.
    #[inline]
    pub fn tree(&self) -> &Value {
        self.key
            .map_or(self.holder, |(key, id)| self.holder.field_by(key, id))
    }

    /// The value for changing, added as null if it is missing.
    #[inline]
    pub fn tree_mut(&mut self) -> &mut Value {
        match self.key {
            Some((key, id)) => self.holder.fields_mut().entry_by(key, id),
            None => self.holder,
        }
    }

    /// A view for reading. Its paths start here.
    #[inline]
    pub fn view(&self) -> T::View<'_> {
        View::new(self.tree())
    }

    /// Whether it is there and not null.
    #[inline]
    pub fn is_set(&self) -> bool {
        !self.tree().is_null()
    }

    /// This place, if it [is set](Slot::is_set).
    #[inline]
    pub fn existing(self) -> Option<Self> {
        let value = match self.key {
            Some((key, id)) => self.holder.as_object_mut()?.get_mut_by(key, id),
            None => Some(self.holder),
        };
        value.filter(|value| !value.is_null()).map(Slot::new)
    }

    /// Sets it.
    pub fn set(&mut self, value: impl Into<Value>) {
        *self.tree_mut() = value.into();
    }

    /// Sets it if it is missing or null: the default of a field that is a pointer or `omitempty` upstream.
    #[inline]
    pub fn default_to(&mut self, value: impl Into<Value>) {
        if !self.is_set() {
            self.set(value);
        }
    }

    /// Sets it if it is missing, null, zero or empty: the default of any field that is not a pointer upstream.
    #[inline]
    pub fn default_if_zero(&mut self, value: impl Into<Value>) {
        if self.tree().is_zero() {
            self.set(value);
        }
    }

    /// Removes it.
    pub fn clear(&mut self) {
        self.take();
    }

    /// Removes it and returns it; null if it was missing.
    pub fn take(&mut self) -> Value {
        match self.key {
            Some((key, _)) => self.holder.remove(key).unwrap_or_default(),
            None => std::mem::take(self.holder),
        }
    }

    /// Gives it the value that a view has, or removes it if that is not set.
    pub fn copy_from<'v>(&mut self, source: impl View<'v>) {
        if source.is_set() {
            self.set(source)
        } else {
            self.clear()
        }
    }

    /// The same place for a while, to pass on without giving this one up.
    #[inline]
    pub fn reborrow(&mut self) -> Slot<'_, T> {
        self.cast()
    }

    /// The same place as another type, such as an inline struct's.
    #[inline]
    pub fn cast<U>(&mut self) -> Slot<'_, U> {
        Slot {
            holder: self.holder,
            key: self.key,
            of: PhantomData,
        }
    }
}

impl<'a, T: ViewFamily> Slot<'a, List<'static, T>> {
    /// The places of the items.
    pub fn each(self) -> impl Iterator<Item = Slot<'a, T>> {
        self.existing()
            .and_then(|list| list.holder.as_array_mut())
            .into_iter()
            .flatten()
            .map(Slot::new)
    }

    /// Appends an item.
    pub fn push(&mut self, item: impl Into<Value>) {
        self.tree_mut().items_mut().push(item.into());
    }

    /// Keeps the items for which `keep` holds.
    pub fn retain(&mut self, mut keep: impl FnMut(T::View<'_>) -> bool) {
        if self.is_set() {
            self.tree_mut()
                .items_mut()
                .retain(|item| keep(View::new(item)));
        }
    }
}

impl<'a, T: ViewFamily> Slot<'a, Dict<'static, T>> {
    /// The keys, and the places of their values.
    pub fn each(self) -> impl Iterator<Item = (&'a str, Slot<'a, T>)> {
        let map = self.existing().and_then(|dict| dict.holder.as_object_mut());
        map.into_iter()
            .flat_map(|map| map.iter_mut())
            .map(|(key, value)| (key, Slot::new(value)))
    }

    /// The place of one entry.
    pub fn at<'b>(&'b mut self, key: &'b str) -> Slot<'b, T> {
        self.child_slot(key, FieldId::NONE)
    }
}

/// Declares the view of a built-in struct, and its slot.
macro_rules! declare_struct {
    ($name:ident, $slot:ident, $api_version:literal, $schema:ident) => {
        #[derive(Clone, Copy)]
        pub struct $name<'a>($crate::Node<'a>);

        pub type $slot<'a> = $crate::Slot<'a, $name<'static>>;

        impl_view!($name);

        impl $crate::Type for $name<'_> {
            const API_VERSION: &'static str = $api_version;
            const NAME: &'static str = stringify!($name);
            const SCHEMA: &'static pintle_schema::Schema = &$crate::statics::$schema;
        }
    };
}
