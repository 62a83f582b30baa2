//! A row's subresources, and what a write to each cannot change.

use std::sync::Arc;

use pintle_api::Type;
use pintle_release::Gate;
use pintle_resource::Subresource;
use pintle_value::Value;

use super::Kind;
use crate::row::{Circumstances, WriteRules};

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
                None,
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
        self.subresource_with(name, &["get", "patch", "update"], None)
    }

    pub(crate) fn subresource_with(
        self,
        name: &'static str,
        verbs: &'static [&'static str],
        gate: Option<Gate>,
    ) -> Self {
        self.with(|kind| {
            kind.listing.subresources.push((
                gate,
                Subresource {
                    name,
                    verbs,
                    exchanges: None,
                },
            ));
            kind.behaviour.hooks.push(std::mem::replace(
                &mut kind.hooks,
                WriteRules {
                    subresource: name,
                    ..WriteRules::default()
                },
            ));
        })
    }

    /// An update keeps the stored value of these dotted paths, and the writer never manages them.
    pub(crate) fn keeps(self, paths: &'static [&'static str]) -> Self {
        self.never_manages(paths).with(|kind| {
            kind.hooks.prepare.insert(
                0,
                Arc::new(move |new, old, _| {
                    old.into_iter()
                        .for_each(|old| paths.iter().for_each(|path| restore(new, old, path)))
                }),
            );
        })
    }

    /// While a gate is on, a write to the object itself cannot set the status.
    pub(crate) fn guards_status_with(self, gate: Gate) -> Self {
        let guard = move |new: &mut Value, old: Option<&Value>, context: &Circumstances<'_>| {
            if context.has(gate) {
                new.copy_field("status", old.unwrap_or(&pintle_value::NULL));
            }
        };
        self.with(|kind| kind.hooks.prepare.insert(0, Arc::new(guard)))
    }

    /// Overrides what [`Kind::keeps`] tells field management. A path may end in `@` and conditions.
    pub(crate) fn never_manages(self, paths: &'static [&'static str]) -> Self {
        self.with(|kind| kind.hooks.reset_fields = paths.to_vec())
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
        let clear = |new: &mut Value, old: Option<&Value>, _: &Circumstances<'_>| {
            if let (None, Some(status)) = (old, T::SCHEMA.child("status")) {
                new.set("status", status.zero());
            }
        };
        self.with(|kind| kind.hooks.prepare.insert(0, Arc::new(clear)))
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
