//! A row's defaults, preparation, validation and warnings.

use std::sync::Arc;

use pintle_api::{Slot, Type, View, ViewFamily};
use pintle_release::Features;
use pintle_resource::checks::same_tree;
use pintle_schema::Schema;
use pintle_value::{FieldErrors, Value};

use super::Kind;
use crate::row::{Circumstances, Inspect, Settings};

type WarnWith<T> = for<'a> fn(
    <T as ViewFamily>::View<'a>,
    Option<<T as ViewFamily>::View<'a>>,
    Features,
    &mut Vec<String>,
);

type ValidateWith<T> = for<'a> fn(
    <T as ViewFamily>::View<'a>,
    Option<<T as ViewFamily>::View<'a>>,
    Features,
    &mut FieldErrors,
);

impl<T: Type + 'static> Kind<T> {
    pub(crate) fn defaults(self, default: fn(Slot<'_, T>)) -> Self {
        self.with(|kind| {
            kind.behaviour
                .defaults
                .push(Arc::new(move |object, _| default(Slot::new(object))))
        })
    }

    pub(crate) fn defaults_with(self, default: fn(Slot<'_, T>, Features)) -> Self {
        self.with(|kind| {
            kind.behaviour
                .defaults
                .push(Arc::new(move |object, features| {
                    default(Slot::new(object), features)
                }))
        })
    }

    /// The defaults outside the spec, if the spec's depend on nothing else. A write that leaves the spec alone runs only these.
    pub(crate) fn defaults_beside_spec(self, default: fn(Slot<'_, T>)) -> Self {
        self.with(|kind| {
            kind.behaviour.defaults_beside_spec =
                Some(Arc::new(move |object, _| default(Slot::new(object))))
        })
    }

    /// Last changes to a valid object.
    pub(crate) fn canonicalize(self, edit: fn(Slot<'_, T>, Features)) -> Self {
        self.with(|kind| {
            kind.behaviour
                .canonicalize
                .push(Arc::new(move |object, features| {
                    edit(Slot::new(object), features)
                }))
        })
    }

    /// Edits a write before it is validated. The second argument is the stored object, in an update.
    pub(crate) fn prepare(
        self,
        prepare: for<'a> fn(Slot<'a, T>, Option<T::View<'a>>, &Circumstances<'_>),
    ) -> Self {
        self.with(|kind| {
            kind.hooks.prepare.push(Arc::new(move |new, old, context| {
                prepare(Slot::new(new), old.map(View::new), context)
            }))
        })
    }

    /// The generation starts at one, and counts changes of the spec.
    pub(crate) fn generation(self) -> Self {
        self.generation_of(&["spec"])
    }

    /// The generation starts at one, and counts changes at these dotted paths.
    pub(crate) fn generation_of(self, paths: &'static [&'static str]) -> Self {
        let count = move |new: &mut Value, old: Option<&Value>, context: &Circumstances<'_>| {
            context.withhold(new, old);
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
        self.with(|kind| kind.hooks.prepare.push(Arc::new(count)))
    }

    pub(crate) fn validate(self, validate: for<'a> fn(T::View<'a>, &mut FieldErrors)) -> Self {
        self.with(|kind| {
            kind.hooks.validate.push(Arc::new(move |new, _, _, errors| {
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
                .push(Arc::new(move |new, _, settings, errors| {
                    validate(View::new(new), settings, errors)
                }))
        })
    }

    /// A rule that decides for itself what an update may keep. Its second argument is the stored object, if there is one.
    pub(crate) fn validate_new_or_changed(self, validate: ValidateWith<T>) -> Self {
        self.with(|kind| {
            let hook = move |new: &Value,
                             old: Option<&Value>,
                             settings: &Settings,
                             errors: &mut FieldErrors| {
                validate(
                    View::new(new),
                    old.map(View::new),
                    settings.features,
                    errors,
                )
            };
            kind.hooks.validate_change.push(Arc::new(hook));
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
        self.with(|kind| kind.hooks.validate_change.push(Arc::new(hook)))
    }

    /// A rule for updates, which gets the new object and then the stored one.
    pub(crate) fn validate_update(
        self,
        validate: for<'a> fn(T::View<'a>, T::View<'a>, &mut FieldErrors),
    ) -> Self {
        self.with(|kind| {
            kind.hooks
                .validate_change
                .push(Arc::new(move |new, old, _, errors| {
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
        self.with(|kind| kind.hooks.validate_change.push(Arc::new(hook)))
    }

    /// Warnings for creates and updates alike.
    pub(crate) fn warn(self, warn: for<'a> fn(T::View<'a>, &mut Vec<String>)) -> Self {
        self.with(|kind| {
            kind.hooks.warn.push(Arc::new(move |new, _, _, warnings| {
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
    Arc::new(move |new, old, settings, warnings| {
        warn(
            View::new(new),
            old.map(View::new),
            settings.features,
            warnings,
        )
    })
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
