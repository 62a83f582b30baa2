//! A row's field selectors and table columns.

use std::sync::Arc;

use pintle_api::{Type, View};
use pintle_value::{Str, Value};

use super::Kind;
use crate::row::{Column, cells};

impl<T: Type + 'static> Kind<T> {
    /// A field selector may use this name.
    pub(crate) fn selectable(
        self,
        name: &'static str,
        read: for<'a> fn(T::View<'a>) -> Str,
    ) -> Self {
        self.with(|kind| {
            kind.behaviour.field_names.push(name.into());
            kind.behaviour
                .field_readers
                .push(Arc::new(move |object| read(View::new(object))));
        })
    }

    /// All that the selectable fields read, for a kind whose objects are many and large.
    pub(crate) fn selectors_read(self, parts: &'static [pintle_schema::protobuf::Excerpt]) -> Self {
        self.with(|kind| kind.behaviour.field_parts = parts)
    }

    /// Another name for the last selectable field.
    pub(crate) fn alias(self, name: &'static str) -> Self {
        self.with(|kind| {
            kind.behaviour
                .field_aliases
                .push((name, kind.behaviour.field_names.len() - 1))
        })
    }

    pub(crate) fn refuses_namespace_selector(self) -> Self {
        self.with(|kind| kind.behaviour.selects_namespace = false)
    }

    /// Adds a column. Unless one is called `Name`, that comes first.
    pub(crate) fn column(self, name: &'static str, cell: for<'a> fn(T::View<'a>) -> Value) -> Self {
        let column = Column {
            when: "",
            name,
            cell_type: "string",
            format: "",
            is_wide: false,
            cell: Arc::new(move |object| cell(View::new(object))),
        };
        self.with(|kind| kind.behaviour.columns.push(column))
    }

    fn with_last_column(self, change: impl FnOnce(&mut Column)) -> Self {
        self.with(|kind| kind.behaviour.columns.last_mut().map_or((), change))
    }

    /// Adds a column that only `-o wide` shows.
    pub(crate) fn wide(self, name: &'static str, cell: for<'a> fn(T::View<'a>) -> Value) -> Self {
        self.column(name, cell)
            .with_last_column(|column| column.is_wide = true)
    }

    pub(crate) fn integer(
        self,
        name: &'static str,
        cell: for<'a> fn(T::View<'a>) -> Value,
    ) -> Self {
        self.column(name, cell)
            .with_last_column(|column| column.cell_type = "integer")
    }

    pub(crate) fn boolean(
        self,
        name: &'static str,
        cell: for<'a> fn(T::View<'a>) -> Value,
    ) -> Self {
        self.column(name, cell)
            .with_last_column(|column| column.cell_type = "boolean")
    }

    /// The last column holds a name.
    pub(crate) fn holding_names(self) -> Self {
        self.with_last_column(|column| column.format = "name")
    }

    /// The last column holds a time.
    pub(crate) fn holding_dates(self) -> Self {
        self.with_last_column(|column| column.cell_type = "date")
    }

    /// The last column is shown only under these conditions, such as `..35`.
    pub(crate) fn shown(self, when: &'static str) -> Self {
        self.with(|kind| {
            kind.behaviour
                .columns
                .last_mut()
                .into_iter()
                .for_each(|column| column.when = when)
        })
    }

    pub(crate) fn age(self) -> Self {
        self.column("Age", |object| {
            cells::since(View::new(&object.tree()["metadata"]["creationTimestamp"])).into()
        })
    }

    /// The table of a kind that has nothing else to show.
    pub(crate) fn created_at(self) -> Self {
        self.column("Created At", |object| {
            object.tree()["metadata"]["creationTimestamp"].clone()
        })
        .holding_dates()
    }

    /// All that the columns read, for a kind whose objects are many and large.
    pub(crate) fn columns_read(self, parts: &'static [pintle_schema::protobuf::Excerpt]) -> Self {
        self.with(|kind| kind.behaviour.row_parts = parts)
    }

    /// The conditions of an object's table row.
    pub(crate) fn row_conditions(self, read: for<'a> fn(T::View<'a>) -> Value) -> Self {
        self.with(|kind| {
            kind.behaviour.row_conditions = Some(Arc::new(move |object| read(View::new(object))))
        })
    }
}
