//! The documents of the older discovery, which has one for each group-version.

use std::net::SocketAddr;

use pintle_resource::{Resource, Subresource};
use pintle_value::{Value, value};

use super::order;
use pintle_directory::{Listing, Served, ServedVersion};

pub(super) fn core_versions(address: SocketAddr) -> Value {
    value!({
        "versions": ["v1"],
        "serverAddressByClientCIDRs": [{
            "clientCIDR": "0.0.0.0/0",
            "serverAddress": address.to_string(),
        }],
    })
}

pub(super) fn groups(listing: &Listing) -> Value {
    let groups = order::groups(listing);
    value!({"groups": groups.iter().map(|versions| group(versions)).collect::<Value>()})
}

pub(super) fn group(versions: &[&ServedVersion]) -> Value {
    let listed: Value = versions
        .iter()
        .map(|served| value!({"groupVersion": served.api_version(), "version": &served.version}))
        .collect();
    value!({
        "name": versions.first().map(|served| &served.group),
        "preferredVersion": &listed[0],
        "versions": &listed,
    })
}

pub(super) fn resources(served: &ServedVersion) -> Value {
    let mut listed = Vec::new();
    for Served {
        resource,
        listed_verbs,
        ..
    } in served.resources.values().map(|served| &**served)
    {
        listed.push(value!({
            "name": &resource.plural,
            "singularName": &resource.singular,
            "namespaced": resource.is_namespaced,
            "kind": &resource.kind,
            "verbs": Value::from_iter(listed_verbs.iter().copied()),
            "shortNames": Value::from_iter(&resource.short_names),
            "categories": Value::from_iter(&resource.categories),
            "storageVersionHash": resource.storage.as_ref().map(|storage| &storage.version_hash).filter(|hash| !hash.is_empty()),
        }));
        for subresource in &resource.subresources {
            let mut entry = exchanged_kind(resource, subresource);
            entry.set("name", format!("{}/{}", resource.plural, subresource.name));
            entry.set("namespaced", resource.is_namespaced);
            entry.set("verbs", Value::from_iter(subresource.verbs.iter().copied()));
            listed.push(entry);
        }
    }
    value!({"groupVersion": served.api_version(), "resources": listed})
}

/// The kind that a subresource exchanges, with its group and version if those are not the parent's.
pub(super) fn exchanged_kind(resource: &Resource, subresource: &Subresource) -> Value {
    let (api_version, kind) = subresource
        .exchanges
        .unwrap_or((&resource.api_version, &resource.kind));
    let (group, version) = api_version
        .split_once('/')
        .filter(|_| api_version != resource.api_version)
        .unwrap_or_default();
    value!({"group": group, "version": version, "kind": kind})
}
