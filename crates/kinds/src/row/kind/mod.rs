//! The typed builder of rows. This part gives a resource its names and storage.

mod columns;
mod hooks;
mod subresources;

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use pintle_api::{Slot, Type};
use pintle_release::{Features, Gate};
use pintle_resource::checks::Rule;
use pintle_resource::{Dependents, Resource};
use pintle_value::{FieldErrors, Value, names};

use super::{Behaviour, Deletion, Listing, Row, Settings, Version, WriteRules};

/// A row under construction, whose functions take views of `T`.
///
/// A rule applies to the object itself, or to the subresource that was named last before it.
pub(crate) struct Kind<T> {
    listing: Listing,
    behaviour: Behaviour,
    /// Those being added to.
    hooks: WriteRules,
    of: PhantomData<T>,
}

fn version_of<T: Type>() -> Version {
    Version {
        api_version: T::API_VERSION,
        schema: T::SCHEMA,
    }
}

impl<T: Type + 'static> Kind<T> {
    pub(crate) fn namespaced(plural: &'static str) -> Self {
        let version = version_of::<T>();
        let behaviour = Behaviour {
            settings: Settings::default(),
            withheld: OnceLock::new(),
            unreleased: OnceLock::new(),
            defaults_in_hub: true,
            kind: T::NAME,
            is_namespaced: true,
            served: version,
            hub: version,
            convert: None,
            name_rule: Some(names::dns_subdomain),
            allows_any_finalizer: false,
            gated_name_rule: None,
            restate: |_, _| {},
            defaults: Vec::new(),
            defaults_beside_spec: None,
            canonicalize: Vec::new(),
            hooks: Vec::new(),
            field_names: Vec::new(),
            field_aliases: Vec::new(),
            field_readers: Vec::new(),
            field_parts: &[],
            selects_namespace: true,
            columns: Vec::new(),
            row_conditions: None,
            row_parts: &[],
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
            hooks: WriteRules::default(),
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
            kind.behaviour.defaults_in_hub = false;
            kind.behaviour.defaults = vec![Arc::new(move |object, _| default(Slot::new(object)))];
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

    /// Another rule for names, while a gate is on.
    pub(crate) fn named_with(self, gate: Gate, rule: Rule) -> Self {
        self.with(|kind| kind.behaviour.gated_name_rule = Some((gate, rule)))
    }

    /// For a kind whose faults have other reasons or paths in other releases.
    pub(crate) fn restates(self, restate: fn(&mut FieldErrors, Features)) -> Self {
        self.with(|kind| kind.behaviour.restate = restate)
    }

    /// A finalizer's name needs no domain.
    pub(crate) fn any_finalizers(self) -> Self {
        self.with(|kind| kind.behaviour.allows_any_finalizer = true)
    }
}
