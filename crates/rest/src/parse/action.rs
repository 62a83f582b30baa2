//! What a request asks of a resource.

use http::header::{SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use pintle_pipeline::{Alteration, WriteOptions, decode};
use pintle_release::{Features, Gate};
use pintle_request::Verb;
use pintle_resource::{Media, Resource};
use pintle_tasks::offload_if;
use pintle_value::{Status, Value, names};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::delete_options::delete_options;
use super::list_options::{freshness, list_options};
use super::media::{media_of, patch_type_of};
use super::write_options::write_options;
use crate::call::Call;
use crate::reply::no_such_method;
use crate::request::{Action, Handshake};

/// Decoding a larger body takes milliseconds. YAML takes ten times as long as the others.
const COSTLY_BYTES: usize = 256 << 10;

/// Reads a request whose objects are `row`'s, to a subresource or not of `parent`.
pub(crate) async fn action(
    call: &Call,
    verb: Verb,
    parent: &Resource,
    row: &Resource,
    features: &Features,
) -> Result<Action, Status> {
    let (info, name) = (&call.info, call.info.name.as_str());
    let listing = || list_options(info, features.has(Gate::WatchList));
    let action = match verb {
        Verb::Get if info.query.flag("export") == Some(true) => {
            return Err(Status::bad_request(
                "the export parameter is no longer supported",
            ));
        }
        Verb::Get => Action::Get(freshness(&info.query)?),
        Verb::List => Action::List(listing()?),
        Verb::Watch => return Ok(Action::Watch(listing()?, handshake(call))),
        Verb::Create => {
            let options = write_options(call, "CreateOptions", None)?;
            Action::Create(object(call, row, &options).await?, options)
        }
        Verb::Update => {
            let options = write_options(call, "UpdateOptions", None)?;
            let object = object(call, row, &options).await?;
            if object.name() != name {
                return Err(Status::bad_request(format_args!(
                    "the name of the object ({}) does not match the name on the URL ({name})",
                    object.name()
                )));
            }
            Action::Update(Alteration::Replace(object), options)
        }
        Verb::Patch => {
            let patch_type = patch_type_of(call, parent.dialect.patch_types)?;
            let options = write_options(call, "PatchOptions", Some(patch_type))?;
            let body = call.body().await?;
            let is_costly = is_costly(call, &body, !matches!(body.first(), Some(b'{' | b'[')));
            let change = offload_if(is_costly, || Alteration::patch(patch_type, &body)).await??;
            if let Alteration::Patch(_, patch, _) = &change {
                call.notes.received(patch);
            }
            Action::Update(change, options)
        }
        Verb::Delete => Action::Delete(delete_options(call).await?),
        Verb::DeleteCollection => Action::DeleteCollection(listing()?, delete_options(call).await?),
        Verb::Options => return Err(no_such_method()),
    };
    if info.names_object {
        names::path_segment(name).map_err(|problem| {
            Status::bad_request(format_args!("the name {name:?} is invalid: {problem}"))
        })?;
    }
    Ok(action)
}

fn is_costly(call: &Call, body: &[u8], is_yaml: bool) -> bool {
    let weight = if is_yaml {
        10 * body.len()
    } else {
        call.notes.body_weight()
    };
    weight > COSTLY_BYTES
}

async fn object(call: &Call, row: &Resource, options: &WriteOptions) -> Result<Value, Status> {
    let body = call.body().await?;
    let media = media_of(call, row.dialect.media)?;
    let is_replacement = call.head.method == http::Method::PUT;
    let read = |row: &Resource| {
        decode(
            row,
            media,
            &body,
            options.field_validation,
            &call.notes,
            is_replacement,
        )
    };
    let decoded = offload_if(is_costly(call, &body, media == Media::Yaml), || read(row)).await?;
    match decoded {
        // Older clients send the same object as `policy/v1beta1`.
        Err(status) if row.group == "policy" && row.kind == "Eviction" => {
            let beta = Resource {
                api_version: "policy/v1beta1".into(),
                ..row.clone()
            };
            let mut eviction = read(&beta).or(Err(status))?;
            eviction.set("apiVersion", &row.api_version);
            Ok(eviction)
        }
        decoded => decoded,
    }
}

fn handshake(call: &Call) -> Option<Handshake> {
    let key = call.head.headers.get(SEC_WEBSOCKET_KEY);
    let key = key.filter(|_| call.header(UPGRADE).eq_ignore_ascii_case("websocket"))?;
    // A browser insists that one of its protocols is chosen, though none changes what is sent.
    let mut offered = call
        .header(SEC_WEBSOCKET_PROTOCOL)
        .split(',')
        .map(str::trim);
    let protocol = offered.find(|name| !name.is_empty() && !name.starts_with("base64url.bearer."));
    Some(Handshake {
        upgrade: call.upgrade()?,
        accept: derive_accept_key(key.as_bytes()).try_into().ok()?,
        protocol: protocol.and_then(|name| name.try_into().ok()),
    })
}
