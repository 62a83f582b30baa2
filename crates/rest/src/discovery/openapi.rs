//! Serves `/openapi/v2` and `/openapi/v3`. A document is built when it is asked for, and kept compressed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_ENCODING, ETAG, IF_NONE_MATCH, LOCATION, VARY};
use http::{HeaderName, HeaderValue};
use pintle_directory::{Listing, Remote, Served, ServedVersion};
use pintle_kinds::Catalog;
use pintle_openapi::{Document, DocumentFormat, Part, assemble};
use pintle_tasks::{Tasks, offload, regardless};
use pintle_value::{Status, Value, json, value};

use super::tag::fingerprint;
use crate::call::Call;
use crate::reply::{self, Body, Response};

const JSON: &str = "application/json";
const V2_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

#[derive(Default)]
struct Built {
    /// By format and group-version: the hash, and the gzip.
    documents: HashMap<(DocumentFormat, String), (String, Bytes)>,
    /// What the last v2 document of each format was made of.
    parts: HashMap<DocumentFormat, Parts>,
}

struct Parts {
    base: Part,
    /// By [`edition`].
    custom: BTreeMap<String, Part>,
}

fn add(document: &mut Document, served: &Served) {
    match &served.definition {
        Some(definition) => document.add_custom(&served.resource, &definition.load()),
        None => document.add_builtin(&served.resource),
    }
}

/// Names a resource, and the state of its CRD.
fn edition(served: &Served) -> String {
    let crd = served.definition.as_ref().map(|crd| crd.outline());
    let state = crd.map(|crd| (crd.uid(), crd.resource_version()));
    let row = &served.resource;
    format!(" {} {} {state:?} ", row.api_version, row.plural)
}

pub(super) struct OpenApi {
    catalog: Arc<Catalog>,
    tasks: Tasks,
    /// Holding the lock keeps builds to one at a time.
    built: Arc<tokio::sync::Mutex<Built>>,
}

/// The group-versions that one document describes.
struct Contents(Vec<Arc<ServedVersion>>);

impl Contents {
    /// Changes whenever the document would, and is known without building it.
    fn hash(&self, catalog: &Catalog) -> String {
        let mut text = format!(
            "{} {}",
            env!("CARGO_PKG_VERSION"),
            catalog.release().minor()
        );
        for version in &self.0 {
            text += &version.root();
            if let Some(published) = version.remote.as_ref().map(|remote| remote.published()) {
                text += &format!(" {:?} {} ", published.openapi_url, published.is_current);
            }
            text.extend(version.resources.values().map(|served| edition(served)));
        }
        fingerprint(text.as_bytes())
    }

    /// The documents of the extension servers, each with the prefix of its paths.
    async fn fetch(&self) -> Vec<(String, Value)> {
        let fetch = async |version: Arc<ServedVersion>| {
            let remote: &Arc<dyn Remote> = version
                .remote
                .as_ref()
                .filter(|it| it.published().is_current)?;
            let document = json::parse(&remote.get("/openapi/v2").await.ok()?.body).ok()?;
            Some((format!("/{}/", version.root()), document))
        };
        let fetches: Vec<_> = self.0.iter().cloned().map(fetch).collect();
        join_all(fetches).await.into_iter().flatten().collect()
    }

    /// The gzip, and its parts. Those of `earlier` that still hold are used again.
    fn build(
        &self,
        catalog: &Catalog,
        format: DocumentFormat,
        fetched: Vec<(String, Value)>,
        earlier: Option<Parts>,
    ) -> std::io::Result<(Bytes, Parts)> {
        let api_versions = catalog.group_versions().iter().map(|known| {
            format!("{}/{}", known.group, known.version)
                .trim_start_matches('/')
                .into()
        });
        let mut document = Document::new(format, catalog.features(), api_versions.collect());
        let own = self.0.iter().filter(|version| version.remote.is_none());
        let rows = own.flat_map(|version| version.resources.values());
        // A v3 document is small, and is all one part.
        let is_apart =
            |served: &&Arc<Served>| served.definition.is_some() && format != DocumentFormat::V3;
        let (base, mut kept) = match earlier {
            Some(Parts { base, custom }) => (base, custom),
            None => {
                for served in rows.clone().filter(|served| !is_apart(served)) {
                    add(&mut document, served);
                }
                (document.take(None)?, BTreeMap::new())
            }
        };
        for (prefix, other) in fetched {
            document.merge(&other, &prefix);
        }
        let (remote, mut custom) = (document.take(Some(&base))?, BTreeMap::new());
        for served in rows.filter(is_apart) {
            let edition = edition(served);
            let part = match kept.remove(&edition) {
                Some(part) => part,
                None => {
                    add(&mut document, served);
                    document.take(Some(&base))?
                }
            };
            custom.insert(edition, part);
        }
        let parts = Vec::from_iter([&base, &remote].into_iter().chain(custom.values()));
        let zipped = assemble(format, catalog.features(), &parts);
        Ok((zipped.into(), Parts { base, custom }))
    }
}

impl OpenApi {
    pub fn new(catalog: Arc<Catalog>, tasks: Tasks) -> OpenApi {
        OpenApi {
            catalog,
            tasks,
            built: Arc::default(),
        }
    }

    pub async fn v2(&self, call: &Call, listing: &Listing) -> Result<Response, Status> {
        let is_protobuf = prefers_protobuf(call, Some(V2_PROTOBUF))?;
        let format = if is_protobuf {
            DocumentFormat::V2Protobuf
        } else {
            DocumentFormat::V2
        };
        let everything = Contents(listing.all().cloned().collect());
        self.serve(call, listing, (format, String::new()), everything)
            .await
    }

    /// `path` is that of a group-version, or empty for the index.
    pub async fn v3(&self, call: &Call, listing: &Listing, path: &str) -> Result<Response, Status> {
        let is_published = |remote: &Arc<dyn Remote>| remote.published().openapi_url.is_some();
        let described = listing
            .all()
            .filter(|version| version.remote.as_ref().is_none_or(is_published));
        let mut all: BTreeMap<String, Contents> = described
            .map(|version| (version.root(), Contents(vec![version.clone()])))
            .collect();
        let url = |path: &str, contents: &Contents| {
            format!("/openapi/v3/{path}?hash={}", contents.hash(&self.catalog))
        };
        if path.is_empty() {
            let paths = all.iter().map(|(path, contents)| {
                (
                    path.as_str(),
                    value!({"serverRelativeURL": url(path, contents)}),
                )
            });
            let index = json::to_vec(&value!({"paths": Value::Object(paths.collect())}));
            // Kubernetes sends the index, which is JSON, as plain text.
            return Ok(reply::bytes(call, "text/plain; charset=utf-8", index));
        }
        let Some(contents) = all.remove(path) else {
            return Ok(reply::page_not_found());
        };
        if let Some(remote) = &contents.0[0].remote {
            let document = remote.get(&format!("/openapi/v3/{path}")).await;
            return Ok(reply::bytes(
                call,
                JSON,
                document.map_err(Status::unavailable)?.body,
            ));
        }
        prefers_protobuf(call, None)?;
        let key = (DocumentFormat::V3, path.into());
        match call.info.query.text("hash") {
            "" => self.serve(call, listing, key, contents).await,
            hash if hash == contents.hash(&self.catalog) => {
                let response = self.serve(call, listing, key, contents).await?;
                Ok(with_header(
                    response,
                    CACHE_CONTROL,
                    "public, immutable, max-age=31536000",
                ))
            }
            _ => Ok(with_header(
                reply::with_body(301, JSON, Bytes::new()),
                LOCATION,
                &url(path, &contents),
            )),
        }
    }

    async fn serve(
        &self,
        call: &Call,
        listing: &Listing,
        key: (DocumentFormat, String),
        contents: Contents,
    ) -> Result<Response, Status> {
        let hash = contents.hash(&self.catalog);
        let content_type = if key.0 == DocumentFormat::V2Protobuf {
            V2_PROTOBUF
        } else {
            JSON
        };
        let tag = format!("\"{hash}\"");
        let mut response = if call.header(IF_NONE_MATCH) == tag {
            reply::with_body(304, content_type, Bytes::new())
        } else {
            let zipped = self.zipped(listing, key, hash, contents).await?;
            if call.accepts_gzip() {
                with_header(
                    reply::with_body(200, content_type, zipped),
                    CONTENT_ENCODING,
                    "gzip",
                )
            } else {
                reply::with_body(200, content_type, Body::unzipped(zipped))
            }
        };
        response
            .headers_mut()
            .append(VARY, HeaderValue::from_static("Accept, Accept-Encoding"));
        Ok(with_header(response, ETAG, &tag))
    }

    async fn zipped(
        &self,
        listing: &Listing,
        key: (DocumentFormat, String),
        hash: String,
        contents: Contents,
    ) -> Result<Bytes, Status> {
        let find = |built: &Built| {
            built
                .documents
                .get(&key)
                .filter(|(known, _)| *known == hash)
                .map(|(_, zipped)| zipped.clone())
        };
        if let Some(zipped) = find(&*self.built.lock().await) {
            return Ok(zipped);
        }
        // Fetched without the lock, so that a slow extension server delays no other document.
        let fetched = contents.fetch().await;
        let mut built = self.built.clone().lock_owned().await;
        if let Some(zipped) = find(&built) {
            return Ok(zipped);
        }
        let served: HashSet<String> = listing.all().map(|version| version.root()).collect();
        let catalog = self.catalog.clone();
        // The build holds the lock and keeps its result, because others will want it if this client hangs up.
        let build = offload(move || {
            let (zipped, parts) = contents
                .build(&catalog, key.0, fetched, built.parts.remove(&key.0))
                .map_err(Status::internal)?;
            if key.0 != DocumentFormat::V3 {
                built.parts.insert(key.0, parts);
            }
            let documents = &mut built.documents;
            documents
                .retain(|(format, path), _| *format != DocumentFormat::V3 || served.contains(path));
            documents.insert(key, (hash, zipped.clone()));
            Ok(zipped)
        });
        self.tasks.detach(regardless(build)).await?
    }
}

fn with_header(mut response: Response, name: HeaderName, text: &str) -> Response {
    response
        .headers_mut()
        .extend(HeaderValue::try_from(text).ok().map(|value| (name, value)));
    response
}

/// The first of the client's media types that is JSON, or the protobuf of this OpenAPI version: whether it is the latter.
fn prefers_protobuf(call: &Call, protobuf: Option<&str>) -> Result<bool, Status> {
    let choose = |range: &str| match range.split(';').next().unwrap_or_default().trim() {
        "" | "*/*" | "application/*" | JSON => Some(false),
        // The first spelling of the type had an @, which is not valid in one.
        other => (Some(other.replace('@', ".").as_str()) == protobuf).then_some(true),
    };
    call.header(ACCEPT)
        .split(',')
        .find_map(choose)
        .ok_or_else(|| {
            Status::new(
                406,
                "NotAcceptable",
                format_args!(
                    "only {JSON} {} is served",
                    protobuf
                        .map(|name| format!("or {name}"))
                        .unwrap_or_default()
                ),
            )
        })
}
