//! The typed builder of rows.

use std::marker::PhantomData;

use pintle_api::{Family, Slot, Type, View};
use pintle_schema::Schema;
use pintle_value::{FieldErrors, NULL, Str, Value, names};

use super::{
    Behaviour, Column, Context, Deletion, Hooks, Inspect, Listing, Row, Settings, Version, When,
    cells,
};
use crate::checks::{Rule, same_tree};
use crate::release::{GatedFields, drop_gated};
use crate::{Dependents, Features, Resource, Subresource};

type WarnWith<T> = for<'a> fn(
    <T as Family>::View<'a>,
    Option<<T as Family>::View<'a>>,
    Features,
    &mut Vec<String>,
);

/// A row under construction, whose functions take views of `T`.
///
/// A rule applies to the object itself, or to the subresource that was named last before it.
pub(crate) struct Kind<T> {
    listing: Listing,
    behaviour: Behaviour,
    /// Those being added to.
    hooks: Hooks,
    of: PhantomData<T>,
}

fn version_of<T: Type>() -> Version {
    Version {
        api_version: T::API_VERSION,
        schema: T::SCHEMA,
    }
}

/// Names and storage.
impl<T: Type + 'static> Kind<T> {
    pub(crate) fn namespaced(plural: &'static str) -> Self {
        let version = version_of::<T>();
        let behaviour = Behaviour {
            settings: Settings::default(),
            kind: T::NAME,
            is_namespaced: true,
            served: version,
            hub: version,
            convert: None,
            name_rule: Some(names::dns_subdomain),
            allows_any_finalizer: false,
            defaults: Vec::new(),
            canonicalize: Vec::new(),
            hooks: Vec::new(),
            field_names: Vec::new(),
            field_aliases: Vec::new(),
            field_readers: Vec::new(),
            selects_namespace: true,
            columns: Vec::new(),
            row_conditions: None,
            deletion: Deletion::PLAIN,
        };
        let listing = Listing {
            plural,
            prefix: plural,
            verbs: Resource::ALL_VERBS,
            stored: Some(version),
            ..Listing::default()
        };
        Self {
            listing,
            behaviour,
            hooks: Hooks::default(),
            of: PhantomData,
        }
    }

    pub(crate) fn cluster(plural: &'static str) -> Self {
        Self::namespaced(plural).with(|kind| kind.behaviour.is_namespaced = false)
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub(crate) fn row(mut self) -> Row {
        self.behaviour.hooks.push(self.hooks);
        Row {
            listing: self.listing,
            behaviour: self.behaviour,
        }
    }

    pub(crate) fn only(self, when: When) -> Self {
        self.with(|kind| kind.listing.when = when)
    }

    pub(crate) fn deprecated(self, when: When, warning: &'static str) -> Self {
        self.with(|kind| kind.listing.deprecation = Some((when, warning)))
    }

    pub(crate) fn short_names(self, names: &'static [&'static str]) -> Self {
        self.with(|kind| kind.listing.short_names = names)
    }

    pub(crate) fn categories(self, names: &'static [&'static str]) -> Self {
        self.with(|kind| kind.listing.categories = names)
    }

    pub(crate) fn verbs(self, verbs: &'static [&'static str]) -> Self {
        self.with(|kind| kind.listing.verbs = verbs)
    }

    /// The resource is computed for each request, and never stored.
    pub(crate) fn answered(self, verbs: &'static [&'static str]) -> Self {
        self.verbs(verbs)
            .with(|kind| (kind.listing.stored, kind.behaviour.name_rule) = (None, None))
    }

    /// Where its keys start, if not at its plural name.
    pub(crate) fn stored_under(self, prefix: &'static str) -> Self {
        self.with(|kind| kind.listing.prefix = prefix)
    }

    pub(crate) fn stored_as<V: Type>(self) -> Self {
        self.with(|kind| kind.listing.stored = Some(version_of::<V>()))
    }

    pub(crate) fn stored_as_json(self) -> Self {
        self.with(|kind| kind.listing.is_json = true)
    }

    pub(crate) fn expires(self) -> Self {
        self.with(|kind| kind.listing.expires = true)
    }

    /// The resource has other versions, and `convert` goes between `T` and each of them.
    pub(crate) fn converts(self, convert: fn(Value, &str) -> Value) -> Self {
        self.with(|kind| kind.behaviour.convert = Some(convert))
    }

    /// Clients see `V`. Defaults apply to that, and all else to the object converted to `T`.
    pub(crate) fn served_as<V: Type + 'static>(self, default: fn(Slot<'_, V>)) -> Self {
        self.with(|kind| {
            kind.behaviour.served = version_of::<V>();
            kind.behaviour.defaults = vec![Box::new(move |object, _| default(Slot::new(object)))];
        })
    }

    pub(crate) fn creates_on_update(self) -> Self {
        self.with(|kind| kind.listing.creates_on_update = true)
    }

    /// An update must give the resourceVersion that it replaces.
    pub(crate) fn needs_version(self) -> Self {
        self.with(|kind| kind.listing.needs_version = true)
    }

    pub(crate) fn returns_deleted(self) -> Self {
        self.with(|kind| kind.listing.returns_deleted_object = true)
    }

    pub(crate) fn dependents(self, dependents: Dependents) -> Self {
        self.with(|kind| kind.listing.dependents = dependents)
    }

    pub(crate) fn deletion(self, deletion: Deletion) -> Self {
        self.with(|kind| kind.behaviour.deletion = deletion)
    }

    /// The rule for names, if they are not DNS subdomains.
    pub(crate) fn named(self, rule: Rule) -> Self {
        self.with(|kind| kind.behaviour.name_rule = Some(rule))
    }

    /// A finalizer's name needs no domain.
    pub(crate) fn any_finalizers(self) -> Self {
        self.with(|kind| kind.behaviour.allows_any_finalizer = true)
    }
}

/// Subresources.
impl<T: Type + 'static> Kind<T> {
    /// Adds a subresource that the server answers with another kind.
    pub(crate) fn exchanges(
        self,
        name: &'static str,
        verbs: &'static [&'static str],
        api_version: &'static str,
        kind: &'static str,
    ) -> Self {
        self.with(|row| {
            row.listing.subresources.push((
                When::Always,
                Subresource {
                    name,
                    verbs,
                    exchanges: Some((api_version, kind)),
                },
            ))
        })
    }

    pub(crate) fn scales(self) -> Self {
        self.exchanges(
            "scale",
            &["get", "patch", "update"],
            "autoscaling/v1",
            "Scale",
        )
    }

    pub(crate) fn proxies(self, options: &'static str) -> Self {
        self.exchanges(
            "proxy",
            &["create", "delete", "get", "patch", "update"],
            "v1",
            options,
        )
    }

    /// Adds a subresource that takes the object itself, and starts its rules.
    pub(crate) fn subresource(self, name: &'static str) -> Self {
        self.subresource_with(name, &["get", "patch", "update"], When::Always)
    }

    pub(crate) fn subresource_with(
        self,
        name: &'static str,
        verbs: &'static [&'static str],
        when: When,
    ) -> Self {
        self.with(|kind| {
            kind.listing.subresources.push((
                when,
                Subresource {
                    name,
                    verbs,
                    exchanges: None,
                },
            ));
            kind.behaviour.hooks.push(std::mem::replace(
                &mut kind.hooks,
                Hooks {
                    subresource: name,
                    ..Hooks::default()
                },
            ));
        })
    }

    /// An update keeps the stored value of these dotted paths, and the writer never manages them.
    pub(crate) fn keeps(self, paths: &'static [&'static str]) -> Self {
        self.never_manages(paths).with(|kind| {
            kind.hooks.prepare.insert(
                0,
                Box::new(move |new, old, _| {
                    old.into_iter()
                        .for_each(|old| paths.iter().for_each(|path| restore(new, old, path)))
                }),
            );
        })
    }

    /// Overrides what [`Kind::keeps`] tells field management.
    pub(crate) fn never_manages(self, paths: &'static [&'static str]) -> Self {
        self.with(|kind| kind.hooks.reset_fields = paths)
    }

    /// Only the `status` subresource writes the status, and it cannot change the spec. Starts its rules.
    pub(crate) fn status(self) -> Self {
        self.status_keeping(&["spec"])
    }

    pub(crate) fn status_keeping(self, paths: &'static [&'static str]) -> Self {
        self.keeps(&["status"])
            .starts_without_status()
            .subresource("status")
            .keeps(paths)
    }

    pub(crate) fn starts_without_status(self) -> Self {
        let clear = |new: &mut Value, old: Option<&Value>, _: &Context<'_>| {
            if let (None, Some(status)) = (old, T::SCHEMA.child("status")) {
                new.set("status", status.zero());
            }
        };
        self.with(|kind| kind.hooks.prepare.insert(0, Box::new(clear)))
    }
}

fn differs(schema: Option<&Schema>, new: &Value, old: &Value, path: &str) -> bool {
    match path.split_once('.').unwrap_or((path, "")) {
        ("", _) => !same_tree(schema, new, old),
        (step, rest) => differs(
            schema.and_then(|schema| schema.child(step)),
            &new[step],
            &old[step],
            rest,
        ),
    }
}

fn restore(new: &mut Value, old: &Value, path: &str) {
    match path.split_once('.') {
        Some((step, rest)) => restore(new.at(step), &old[step], rest),
        // Field management has already recorded this write.
        None if path == "metadata" => {
            let managers = new["metadata"].clone();
            new.copy_field(path, old);
            new.at(path).copy_field("managedFields", &managers);
        }
        None => new.copy_field(path, old),
    }
}

/// Rules.
impl<T: Type + 'static> Kind<T> {
    pub(crate) fn defaults(self, default: fn(Slot<'_, T>)) -> Self {
        self.with(|kind| {
            kind.behaviour
                .defaults
                .push(Box::new(move |object, _| default(Slot::new(object))))
        })
    }

    pub(crate) fn defaults_with(self, default: fn(Slot<'_, T>, Features)) -> Self {
        self.with(|kind| {
            kind.behaviour
                .defaults
                .push(Box::new(move |object, features| {
                    default(Slot::new(object), features)
                }))
        })
    }

    /// Last changes to a valid object.
    pub(crate) fn canonicalize(self, edit: fn(Slot<'_, T>, Features)) -> Self {
        self.with(|kind| {
            kind.behaviour
                .canonicalize
                .push(Box::new(move |object, features| {
                    edit(Slot::new(object), features)
                }))
        })
    }

    /// Edits a write before it is validated. The second argument is the stored object, in an update.
    pub(crate) fn prepare(
        self,
        prepare: for<'a> fn(Slot<'a, T>, Option<T::View<'a>>, &Context<'_>),
    ) -> Self {
        self.with(|kind| {
            kind.hooks.prepare.push(Box::new(move |new, old, context| {
                prepare(Slot::new(new), old.map(View::new), context)
            }))
        })
    }

    pub(crate) fn gated(self, table: &'static GatedFields) -> Self {
        self.with(|kind| {
            kind.hooks.prepare.push(Box::new(move |new, old, context| {
                drop_gated(new, old.unwrap_or(&NULL), table, context.settings.features)
            }))
        })
    }

    /// The generation starts at one, and counts changes of the spec.
    pub(crate) fn generation(self) -> Self {
        self.generation_of(&["spec"])
    }

    /// The generation starts at one, and counts changes at these dotted paths.
    pub(crate) fn generation_of(self, paths: &'static [&'static str]) -> Self {
        let count = move |new: &mut Value, old: Option<&Value>, _: &Context<'_>| {
            if old.is_none_or(|old| {
                paths
                    .iter()
                    .any(|path| differs(Some(T::SCHEMA), new, old, path))
            }) {
                new.metadata_mut().set(
                    "generation",
                    old.map_or(0, Value::generation).saturating_add(1),
                );
            }
        };
        self.with(|kind| kind.hooks.prepare.push(Box::new(count)))
    }

    pub(crate) fn validate(self, validate: for<'a> fn(T::View<'a>, &mut FieldErrors)) -> Self {
        self.with(|kind| {
            kind.hooks.validate.push(Box::new(move |new, _, _, errors| {
                validate(View::new(new), errors)
            }))
        })
    }

    pub(crate) fn validate_with(
        self,
        validate: for<'a> fn(T::View<'a>, &Settings, &mut FieldErrors),
    ) -> Self {
        self.with(|kind| {
            kind.hooks
                .validate
                .push(Box::new(move |new, _, settings, errors| {
                    validate(View::new(new), settings, errors)
                }))
        })
    }

    /// A rule for new objects alone.
    pub(crate) fn validate_create(
        self,
        validate: for<'a> fn(T::View<'a>, &mut FieldErrors),
    ) -> Self {
        let hook =
            move |new: &Value, old: Option<&Value>, _: &Settings, errors: &mut FieldErrors| {
                if old.is_none() {
                    validate(View::new(new), errors);
                }
            };
        self.with(|kind| kind.hooks.validate_change.push(Box::new(hook)))
    }

    /// A rule for updates, which gets the new object and then the stored one.
    pub(crate) fn validate_update(
        self,
        validate: for<'a> fn(T::View<'a>, T::View<'a>, &mut FieldErrors),
    ) -> Self {
        self.with(|kind| {
            kind.hooks
                .validate_change
                .push(Box::new(move |new, old, _, errors| {
                    old.into_iter()
                        .for_each(|old| validate(View::new(new), View::new(old), errors))
                }))
        })
    }

    pub(crate) fn validate_update_with(
        self,
        validate: for<'a> fn(T::View<'a>, T::View<'a>, &Settings, &mut FieldErrors),
    ) -> Self {
        let hook = move |new: &Value,
                         old: Option<&Value>,
                         settings: &Settings,
                         errors: &mut FieldErrors| {
            old.into_iter()
                .for_each(|old| validate(View::new(new), View::new(old), settings, errors));
        };
        self.with(|kind| kind.hooks.validate_change.push(Box::new(hook)))
    }

    /// Warnings for creates and updates alike.
    pub(crate) fn warn(self, warn: for<'a> fn(T::View<'a>, &mut Vec<String>)) -> Self {
        self.with(|kind| {
            kind.hooks.warn.push(Box::new(move |new, _, _, warnings| {
                warn(View::new(new), warnings)
            }))
        })
    }

    /// Warnings that depend on the stored object, which is the second argument.
    pub(crate) fn warn_with(self, warn: WarnWith<T>) -> Self {
        self.with(|kind| kind.hooks.warn.push(untyped::<T>(warn)))
    }

    /// The same for an object that is refused, which gets none of the other warnings.
    pub(crate) fn warn_of_invalid(self, warn: WarnWith<T>) -> Self {
        self.with(|kind| kind.hooks.warn_of_invalid.push(untyped::<T>(warn)))
    }
}

fn untyped<T: Type + 'static>(warn: WarnWith<T>) -> Inspect<Vec<String>> {
    Box::new(move |new, old, settings, warnings| {
        warn(
            View::new(new),
            old.map(View::new),
            settings.features,
            warnings,
        )
    })
}

/// Field selectors and tables.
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
                .push(Box::new(move |object| read(View::new(object))));
        })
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
            name,
            cell_type: "string",
            format: "",
            is_wide: false,
            cell: Box::new(move |object| cell(View::new(object))),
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

    /// The conditions of an object's table row.
    pub(crate) fn row_conditions(self, read: for<'a> fn(T::View<'a>) -> Value) -> Self {
        self.with(|kind| {
            kind.behaviour.row_conditions = Some(Box::new(move |object| read(View::new(object))))
        })
    }
}
