//! Aggregated discovery, which has every resource in one document.

use std::collections::HashMap;

use bytes::Bytes;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use parking_lot::Mutex;
use pintle_directory::{Listing, Served, ServedVersion};
use pintle_resource::Media;
use pintle_value::{Value, value};

use super::legacy::exchanged_kind;
use super::tag::fingerprint;
use super::{merged, order};
use crate::call::Call;
use crate::reply::{self, Format, MediaRange, Response};

const GROUP: &str = "apidiscovery.k8s.io";
const KIND: &str = "APIGroupDiscoveryList";

/// The documents that have been asked for since the listing last changed.
#[derive(Default)]
pub(super) struct Aggregated(Mutex<HashMap<Variant, Document>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variant {
    is_core: bool,
    has_peers: bool,
    version: &'static str,
    content_type: &'static str,
}

#[derive(Clone)]
struct Document {
    generation: u64,
    bytes: Bytes,
    tag: String,
}

impl Aggregated {
    /// The reply for `/api` or `/apis`, if the request prefers this form.
    pub(super) fn serve(
        &self,
        call: &Call,
        listing: &Listing,
        is_core: bool,
        versions: &[&'static str],
    ) -> Option<Response> {
        let version_of = |range: &MediaRange<'_>| {
            let is_asked = |version: &&str| range.conversion() == [GROUP, *version, KIND];
            versions.iter().copied().find(is_asked)
        };
        let is_known = |range: &&MediaRange<'_>| {
            range.media().is_some()
                && (range.conversion() == [""; 3] || version_of(range).is_some())
        };
        let range = *MediaRange::accepted(&call.head).iter().find(is_known)?;
        let version = version_of(&range)?;
        let media = range.media()?;
        let wants_peers =
            !is_core && version == "v2" && range.parameter("profile") != Some("nopeer");
        let variant = Variant {
            is_core,
            has_peers: wants_peers && !listing.peers.is_empty(),
            version,
            content_type: media.content_type(),
        };

        let mut documents = self.0.lock();
        let document = match documents.get(&variant) {
            Some(known) if known.generation == listing.generation => known.clone(),
            _ => build(listing, variant, media)?,
        };
        documents.insert(variant, document.clone());
        drop(documents);

        let is_fresh = call.header(IF_NONE_MATCH) == document.tag;
        let mut response = if is_fresh {
            reply::with_body(304, "", Bytes::new())
        } else {
            reply::bytes(call, "", document.bytes)
        };
        let headers = response.headers_mut();
        headers.insert(
            CONTENT_TYPE,
            format!("{};g={GROUP};v={version};as={KIND}", media.content_type())
                .try_into()
                .ok()?,
        );
        headers.insert(ETAG, document.tag.try_into().ok()?);
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("public"));
        headers.append(VARY, HeaderValue::from_static("Accept"));
        Some(response)
    }
}

fn build(listing: &Listing, variant: Variant, media: Media) -> Option<Document> {
    let groups = if variant.is_core {
        vec![order::versions(listing, "")]
    } else {
        order::groups(listing)
    };
    let describe = |versions: &Vec<&ServedVersion>| {
        let name = versions.first().map(|served| &served.group);
        value!({
            "metadata": {"name": name},
            "versions": versions.iter().map(|served| group_version(served)).collect::<Value>(),
        })
    };
    let mut items = Vec::from_iter(groups.iter().map(describe));
    for peer in listing.peers.iter().filter(|_| variant.has_peers) {
        merged::add_groups(&mut items, &peer.groups);
    }
    let api_version = format!("{GROUP}/{}", variant.version);
    let list = value!({
        "apiVersion": &api_version,
        "kind": KIND,
        "items": items,
    });
    let bytes = Format {
        media,
        ..Format::default()
    }
    .encode(pintle_api::schema_of(&api_version, KIND)?, &list);
    let tag = format!("\"{}\"", fingerprint(&bytes));
    Some(Document {
        generation: listing.generation,
        bytes: bytes.into(),
        tag,
    })
}

fn group_version(served: &ServedVersion) -> Value {
    if let Some(remote) = &served.remote {
        let published = remote.published();
        let freshness = if published.is_current {
            "Current"
        } else {
            "Stale"
        };
        return value!({"version": &served.version, "resources": published.resources, "freshness": freshness});
    }
    let resources: Value = served
        .resources
        .values()
        .map(|served| resource(served))
        .collect();
    value!({"version": &served.version, "resources": resources, "freshness": "Current"})
}

fn resource(
    Served {
        resource,
        listed_verbs,
        ..
    }: &Served,
) -> Value {
    // Upstream spells out the group and version of a custom kind, and leaves those of a built-in one empty.
    let qualified = |mut kind: Value| {
        if resource.dialect.states_own_type && kind["version"].is_zero() {
            kind.set("group", &resource.group);
            kind.set("version", &resource.version);
        }
        kind
    };
    let subresources = resource.subresources.iter().map(|subresource| {
        let verbs = Value::from_iter(subresource.verbs.iter().copied());
        value!({
            "subresource": subresource.name,
            "responseKind": qualified(exchanged_kind(resource, subresource)),
            "verbs": verbs,
        })
    });
    value!({
        "resource": &resource.plural,
        "responseKind": qualified(value!({"kind": &resource.kind})),
        "scope": (if resource.is_namespaced { "Namespaced" } else { "Cluster" }),
        "singularResource": &resource.singular,
        "verbs": Value::from_iter(listed_verbs.iter().copied()),
        "shortNames": Value::from_iter(&resource.short_names),
        "categories": Value::from_iter(&resource.categories),
        "subresources": subresources.collect::<Value>(),
    })
}
