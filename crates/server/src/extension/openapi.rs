//! Serves `/openapi/v2` and `/openapi/v3`. A document is built when it is asked for, and kept compressed.

use std::collections::{BTreeMap, HashMap};
use std::io::BufWriter;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;

use flate2::write::GzEncoder;
use futures_util::future::join_all;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, ETAG, IF_NONE_MATCH, LOCATION, VARY,
};
use http::{HeaderName, HeaderValue};
use pintle_crd::Definition;
use pintle_kinds::Resource;
use pintle_openapi::{Document, Format};
use pintle_request::BoxFuture;
use pintle_value::{Status, Value, json, value};

use super::api_services::Aggregator;
use super::backend::Backend;
use super::definitions::Definitions;
use crate::call::Call;
use crate::core::Core;
use crate::headers::fingerprint;
use crate::observe::git_version;
use crate::reply::{self, Body, Response};
use crate::routes::PathHandler;
use crate::setup::Setup;

const JSON: &str = "application/json";
const V2_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

pub(super) fn install(
    setup: &mut Setup,
    definitions: Arc<Definitions>,
    aggregator: Arc<Aggregator>,
) {
    let documents = Arc::new(Documents {
        definitions,
        aggregator,
        built: Default::default(),
    });
    setup.handle_path("/openapi/v2", V2(documents.clone()));
    setup.handle_path("/openapi/v3", V3(documents));
}

/// By format and group-version: the hash, and the gzip.
type Built = HashMap<(Format, String), (String, Bytes)>;

struct Documents {
    definitions: Arc<Definitions>,
    aggregator: Arc<Aggregator>,
    /// Holding the lock keeps builds to one at a time.
    built: Arc<tokio::sync::Mutex<Built>>,
}

/// What one document describes.
#[derive(Default)]
struct Contents {
    builtin: Vec<Arc<Resource>>,
    custom: Vec<(Arc<Resource>, Arc<Definition>)>,
    remote: Vec<Arc<Backend>>,
}

impl Contents {
    /// Changes whenever the document would, and is known without building it.
    fn hash(&self, core: &Core) -> String {
        let mut text = git_version(core.catalog.release());
        text.extend(
            self.builtin
                .iter()
                .map(|row| format!(" {}/{}", row.api_version, row.plural)),
        );
        text.extend(self.custom.iter().map(|(row, crd)| {
            format!(
                " {}/{}@{}",
                row.api_version,
                crd.outline().uid(),
                crd.outline().resource_version()
            )
        }));
        text.extend(self.remote.iter().map(|backend| {
            format!(
                " {} {:?} {}",
                backend.root(),
                backend.openapi_url(),
                backend.is_current()
            )
        }));
        fingerprint(text.as_bytes())
    }

    fn build(
        &self,
        core: &Core,
        format: Format,
        fetched: Vec<(String, Value)>,
    ) -> std::io::Result<Bytes> {
        let api_versions = core.catalog.group_versions().iter().map(|known| {
            format!("{}/{}", known.group, known.version)
                .trim_start_matches('/')
                .into()
        });
        let mut document = Document::new(format, core.catalog.features(), api_versions.collect());
        self.builtin
            .iter()
            .for_each(|row| document.add_builtin(row));
        self.custom
            .iter()
            .for_each(|(row, definition)| document.add_custom(row, &definition.load()));
        fetched
            .into_iter()
            .for_each(|(prefix, other)| document.merge(&other, &prefix));
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
        let mut buffered = BufWriter::new(&mut encoder);
        document.write(&mut buffered)?;
        buffered.into_inner()?;
        Ok(Bytes::copy_from_slice(&encoder.finish()?))
    }
}

impl Documents {
    /// What each group-version has, by its path.
    fn contents(&self, core: &Core) -> BTreeMap<String, Contents> {
        self.definitions.catch_up(core);
        let definitions: HashMap<_, _> = self
            .definitions
            .in_force()
            .into_iter()
            .map(|definition| (definition.outline().name().to_owned(), definition))
            .collect();
        let mut all = BTreeMap::<_, Contents>::new();
        for row in core
            .routes
            .directory()
            .all()
            .flat_map(|version| version.resources.values())
            .map(|served| served.resource.clone())
        {
            let contents = all
                .entry(format!(
                    "{}/{}",
                    if row.group.is_empty() { "api" } else { "apis" },
                    row.api_version
                ))
                .or_default();
            match definitions.get(&format!("{}.{}", row.plural, row.group)) {
                Some(definition) => contents.custom.push((row, definition.clone())),
                None => contents.builtin.extend((!row.is_custom).then_some(row)),
            }
        }
        all.extend(self.aggregator.backends().into_iter().map(|backend| {
            (
                backend.root(),
                Contents {
                    remote: vec![backend],
                    ..Contents::default()
                },
            )
        }));
        all
    }

    async fn serve(
        &self,
        call: &Call,
        format: Format,
        key: &str,
        contents: Contents,
    ) -> Result<Response, Status> {
        let hash = contents.hash(&call.core);
        let content_type = if format == Format::V2Protobuf {
            V2_PROTOBUF
        } else {
            JSON
        };
        let tag = format!("\"{hash}\"");
        let mut response = if call.header(IF_NONE_MATCH) == tag {
            reply::with_body(304, content_type, Bytes::new())
        } else {
            let zipped = self
                .zipped(&call.core, (format, key.into()), hash, contents)
                .await?;
            if call
                .header(ACCEPT_ENCODING)
                .split(',')
                .any(|encoding| encoding.trim() == "gzip")
            {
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
        core: &Arc<Core>,
        key: (Format, String),
        hash: String,
        contents: Contents,
    ) -> Result<Bytes, Status> {
        let find = |built: &Built| {
            built
                .get(&key)
                .filter(|(known, _)| *known == hash)
                .map(|(_, zipped)| zipped.clone())
        };
        if let Some(zipped) = find(&*self.built.lock().await) {
            return Ok(zipped);
        }
        // Fetched without the lock, so that a slow extension server delays no other document.
        let fetch = async |backend: Arc<Backend>| {
            Some((
                format!("/{}/", backend.root()),
                backend.get_json("/openapi/v2").await?,
            ))
        };
        let fetches: Vec<_> = contents
            .remote
            .iter()
            .filter(|backend| backend.is_current())
            .cloned()
            .map(fetch)
            .collect();
        let fetched = join_all(fetches).await.into_iter().flatten().collect();
        let mut built = self.built.clone().lock_owned().await;
        if let Some(zipped) = find(&built) {
            return Ok(zipped);
        }
        let served = self.contents(core);
        let core = core.clone();
        // The build holds the lock and keeps its result, because it outlasts a client that hangs up.
        let build = move || {
            let zipped = contents
                .build(&core, key.0, fetched)
                .map_err(Status::internal)?;
            built.retain(|(format, path), _| *format != Format::V3 || served.contains_key(path));
            built.insert(key, (hash, zipped.clone()));
            Ok(zipped)
        };
        tokio::task::spawn_blocking(build)
            .await
            .map_err(Status::internal)?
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

struct V2(Arc<Documents>);

impl PathHandler for V2 {
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            if call.info.path != "/openapi/v2" {
                return Ok(reply::page_not_found());
            }
            let format = if prefers_protobuf(call, Some(V2_PROTOBUF))? {
                Format::V2Protobuf
            } else {
                Format::V2
            };
            let mut everything = Contents::default();
            for contents in self.0.contents(&call.core).into_values() {
                everything.builtin.extend(contents.builtin);
                everything.custom.extend(contents.custom);
                everything.remote.extend(contents.remote);
            }
            self.0.serve(call, format, "", everything).await
        })
    }
}

struct V3(Arc<Documents>);

impl PathHandler for V3 {
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            let mut all = self.0.contents(&call.core);
            let path = call
                .info
                .path
                .trim_start_matches("/openapi/v3")
                .trim_matches('/');
            all.retain(|_, contents| {
                contents
                    .remote
                    .iter()
                    .all(|backend| backend.openapi_url().is_some())
            });
            let url = |path: &str, contents: &Contents| {
                format!("/openapi/v3/{path}?hash={}", contents.hash(&call.core))
            };
            if path.is_empty() {
                // Kubernetes sends the index, which is JSON, as plain text.
                let paths = all.iter().map(|(path, contents)| {
                    (
                        path.as_str(),
                        value!({"serverRelativeURL": url(path, contents)}),
                    )
                });
                return Ok(reply::bytes(
                    call,
                    200,
                    "text/plain; charset=utf-8",
                    json::to_vec(&value!({"paths": Value::Object(paths.collect())})),
                ));
            }
            let Some(contents) = all.remove(path) else {
                return Ok(reply::page_not_found());
            };
            if let [backend] = &contents.remote[..] {
                let document = backend
                    .get(&format!("/openapi/v3/{path}"), JSON)
                    .await
                    .map_err(Status::unavailable)?;
                return Ok(reply::bytes(call, 200, JSON, document.body));
            }
            prefers_protobuf(call, None)?;
            match call.info.query.get("hash").filter(|hash| !hash.is_empty()) {
                None => self.0.serve(call, Format::V3, path, contents).await,
                Some(hash) if hash == contents.hash(&call.core) => Ok(with_header(
                    self.0.serve(call, Format::V3, path, contents).await?,
                    CACHE_CONTROL,
                    "public, immutable, max-age=31536000",
                )),
                Some(_) => Ok(with_header(
                    reply::with_body(301, JSON, Bytes::new()),
                    LOCATION,
                    &url(path, &contents),
                )),
            }
        })
    }
}
