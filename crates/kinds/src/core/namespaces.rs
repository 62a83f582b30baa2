//! Namespaces.

use pintle_api::core_v1::{Namespace, NamespaceMut};
use pintle_resource::meta::finalizer_domain;

use crate::prelude::*;
use crate::row::Deletion;

pub(super) fn row() -> Row {
    Kind::<Namespace>::cluster("namespaces")
        .short_names(&["ns"])
        .verbs(&[
            "create", "delete", "get", "list", "patch", "update", "watch",
        ])
        .named(names::dns_label)
        .returns_deleted()
        .deletion(Deletion {
            is_held: |namespace| !Namespace::new(namespace).spec().finalizers().is_empty(),
            begin: Some(|namespace| {
                NamespaceMut::new(namespace)
                    .status()
                    .phase()
                    .set("Terminating")
            }),
            ..Deletion::PLAIN
        })
        .defaults(|mut namespace| {
            namespace.status().phase().default_if_zero("Active");
            label_with_name(namespace);
        })
        // A generated name is known only after defaulting.
        .canonicalize(|namespace, _| label_with_name(namespace))
        .prepare(prepare)
        .validate(validate_finalizers)
        .status()
        .validate(|namespace, errors| {
            let expected = if namespace.tree().is_terminating() {
                "Terminating"
            } else {
                "Active"
            };
            if namespace.status().phase() != expected {
                errors.invalid(
                    "status.Phase",
                    namespace.status().phase(),
                    "must be Terminating if `deletionTimestamp` is set, and otherwise Active",
                );
            }
        })
        .subresource_with("finalize", &["update"], None)
        .keeps(&["status"])
        .validate(validate_finalizers)
        .refuses_namespace_selector()
        .selectable("status.phase", |namespace| {
            namespace.status().phase().get().into()
        })
        .column("Status", |namespace| namespace.status().phase().into())
        .age()
        .row()
}

fn label_with_name(mut namespace: NamespaceMut<'_>) {
    if let Some(name) = namespace
        .view()
        .metadata()
        .name()
        .present()
        .map(Value::from)
    {
        namespace
            .metadata()
            .labels()
            .at("kubernetes.io/metadata.name")
            .set(name);
    }
}

fn prepare(mut namespace: NamespaceMut<'_>, old: Option<Namespace<'_>>, _: &Circumstances<'_>) {
    if let Some(old) = old {
        return namespace
            .spec()
            .finalizers()
            .copy_from(old.spec().finalizers());
    }
    namespace.status().phase().set("Active");
    if !namespace.view().spec().finalizers().contains("kubernetes") {
        namespace.spec().finalizers().push("kubernetes");
    }
}

fn validate_finalizers(namespace: Namespace<'_>, errors: &mut FieldErrors) {
    let finalizers = namespace.spec().finalizers();
    finalizers.texts().for_each(|name| {
        errors.check_at(finalizers, name, |name| {
            names::qualified_name(name).and(finalizer_domain(name))
        })
    });
}
