//! Converts a CRD between v1, which is served, and v1beta1, which is what etcd holds.
//!
//! v1beta1 states once, in the spec, whatever all the versions have in common.

use pintle_value::{Value, value};

pub(super) const V1: &str = "apiextensions.k8s.io/v1";
pub(super) const V1BETA1: &str = "apiextensions.k8s.io/v1beta1";

/// Each such part's name in a version, and in the spec.
const SHAREABLE: [(&str, &str); 4] = [
    ("schema", "validation"),
    ("subresources", "subresources"),
    ("additionalPrinterColumns", "additionalPrinterColumns"),
    ("selectableFields", "selectableFields"),
];

fn rename_column_paths(version: &mut Value, from: &str, to: &str) {
    for column in version
        .get_mut("additionalPrinterColumns")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        let path = column.remove(from).unwrap_or_else(|| "".into());
        column.set(to, path);
    }
}

fn versions(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    spec.get_mut("versions")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

pub(super) fn to_v1beta1(mut crd: Value) -> Value {
    crd.set("apiVersion", V1BETA1);
    let spec = crd.at("spec");
    versions(spec).for_each(|version| rename_column_paths(version, "jsonPath", "JSONPath"));
    for (in_version, in_spec) in SHAREABLE {
        let shared = spec["versions"][0][in_version].clone();
        if !shared.is_null()
            && spec["versions"]
                .items()
                .iter()
                .all(|version| version[in_version] == shared)
        {
            versions(spec).for_each(|version| drop(version.remove(in_version)));
            spec.set(in_spec, shared);
        }
    }
    spec.set_or_remove("version", spec["versions"][0]["name"].clone());
    spec.set(
        "preserveUnknownFields",
        spec["preserveUnknownFields"].is_true(),
    );
    if let Some(conversion) = spec.get_mut("conversion")
        && let Some(webhook) = conversion.remove("webhook")
    {
        if let Some(client) = webhook.get("clientConfig") {
            conversion.set("webhookClientConfig", client.clone());
        }
        conversion.set_or_remove(
            "conversionReviewVersions",
            webhook["conversionReviewVersions"].clone(),
        );
    }
    crd
}

/// Also applies the defaults in which v1beta1 differs, for objects that a much older release wrote.
pub(super) fn to_v1(mut crd: Value) -> Value {
    crd.set("apiVersion", V1);
    let spec = crd.at("spec");
    if let Some(name) = spec
        .remove("version")
        .filter(|_| spec["versions"].items().is_empty())
    {
        spec.set(
            "versions",
            value!([{"name": name, "served": true, "storage": true}]),
        );
    }
    for (in_version, in_spec) in SHAREABLE {
        if let Some(shared) = spec.remove(in_spec) {
            versions(spec).for_each(|version| version.set(in_version, shared.clone()));
        }
    }
    versions(spec).for_each(|version| rename_column_paths(version, "JSONPath", "jsonPath"));
    spec.set_or_remove(
        "preserveUnknownFields",
        spec["preserveUnknownFields"].as_bool().unwrap_or(true),
    );
    if let Some(conversion) = spec.get_mut("conversion") {
        let reviews = conversion
            .remove("conversionReviewVersions")
            .unwrap_or_else(|| value!(["v1beta1"]));
        if let Some(client) = conversion.remove("webhookClientConfig") {
            conversion.set(
                "webhook",
                value!({"clientConfig": client, "conversionReviewVersions": reviews}),
            );
        }
    }
    crd
}
