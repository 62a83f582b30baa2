//! `v1beta1` has a request's `exactly` in the request itself, and a device's fields under `basic`.
//! The other versions all have one shape.

use crate::prelude::*;

const V1BETA1: &str = "resource.k8s.io/v1beta1";

pub(super) fn convert(mut object: Value, api_version: &str) -> Value {
    let is_to_beta = api_version == V1BETA1;
    if !is_to_beta && object.api_version() != V1BETA1 {
        return object;
    }
    let (path, holder, kept): (&[&str], _, &[&str]) = match object.kind() {
        "ResourceClaim" => (
            &["spec", "devices", "requests"],
            "exactly",
            &["name", "firstAvailable"],
        ),
        "ResourceClaimTemplate" => (
            &["spec", "spec", "devices", "requests"],
            "exactly",
            &["name", "firstAvailable"],
        ),
        "ResourceSlice" => (&["spec", "devices"], "basic", &["name"]),
        _ => return object,
    };
    let nests = is_to_beta == (holder == "basic");
    let items = path
        .iter()
        .try_fold(&mut object, |value, step| value.get_mut(step));
    for item in items.and_then(Value::as_array_mut).into_iter().flatten() {
        if nests {
            let moved: Map = item
                .fields()
                .iter()
                .filter(|(name, value)| !kept.contains(name) && **value != "")
                .map(|(name, value)| (name, value.clone()))
                .collect();
            item.fields_mut().retain(|name, _| kept.contains(&name));
            if holder == "basic" || !moved.is_empty() {
                item.set(holder, moved);
            }
        } else if let Some(inner) = item.remove(holder) {
            inner
                .fields()
                .iter()
                .for_each(|(name, value)| item.set(name, value.clone()));
        }
    }
    object
}
