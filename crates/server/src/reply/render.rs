//! Writes one object in a format, straight from its stored bytes where that is possible.

use std::sync::Arc;

use pintle_api::Type;
use pintle_api::meta_v1::{PartialObjectMetadata, TableRow};
use pintle_kinds::Resource;
use pintle_registry::{Object, Raw, Revision};
use pintle_schema::protobuf::wire::put_message;
use pintle_schema::protobuf::{
    self, ENVELOPE_END, ENVELOPE_MESSAGE, Stamp, Transcoder, WithVersion,
};
use pintle_schema::{DecodeError, Schema};
use pintle_value::{Status, Value, format_str, json, value};

use super::format::Embedded;

use super::{Form, Format, ListMeta, Media, Response};
use crate::call::Call;
use crate::routes::Served;

/// An object to render.
#[derive(Clone)]
pub(crate) enum Item {
    /// As it is stored, with the resourceVersion to show.
    Stored(Arc<Object>, Revision),
    /// In the version to show.
    Tree(Value),
}

impl From<Arc<Object>> for Item {
    fn from(object: Arc<Object>) -> Item {
        let revision = object.revision();
        Item::Stored(object, revision)
    }
}

/// Renders one resource's objects in one format.
#[derive(Clone)]
pub(crate) struct Renderer {
    pub served: Arc<Served>,
    pub format: Format,
}

impl Renderer {
    /// For a request to a resource. It fails if the request accepts nothing that is offered.
    pub fn new(call: &Call, served: &Arc<Served>) -> Result<Renderer, Status> {
        Ok(Renderer {
            served: served.clone(),
            format: Format::negotiate(call, &served.resource)?,
        })
    }

    /// For objects that are not stored, such as a Scale or a review. Give it only [`Item::Tree`].
    pub fn for_row(call: &Call, row: &Arc<Resource>) -> Result<Renderer, Status> {
        Renderer::new(
            call,
            &Arc::new(Served::new(row.clone(), None, Arc::default())),
        )
    }

    /// A reply with one object.
    pub async fn reply(&self, call: &Call, code: u16, item: Item) -> Result<Response, Status> {
        let mut items = [item];
        self.convert(&mut items).await?;
        let mut out = Vec::new();
        self.write(&items[0], true, &mut out)?;
        Ok(super::bytes(
            call,
            code,
            self.format.media.content_type(),
            self.format.finish(out),
        ))
    }

    /// Does the conversions that take I/O, in one call. Rendering does the others.
    pub async fn convert(&self, items: &mut [Item]) -> Result<(), Status> {
        let Some(converter) = &self.served.converter else {
            return Ok(());
        };
        let mut decoded = Vec::new();
        for item in items.iter() {
            if let Item::Stored(object, revision) = item {
                decoded.push(with_version(
                    self.served.table()?.decode(object)?,
                    object,
                    *revision,
                ));
            }
        }
        let converted = converter
            .convert(decoded, &self.served.resource.api_version)
            .await?;
        let stored = items
            .iter_mut()
            .filter(|item| matches!(item, Item::Stored(..)));
        stored
            .zip(converted)
            .for_each(|(item, object)| *item = Item::Tree(object));
        Ok(())
    }

    /// Appends an object that stands alone, in compact JSON or in protobuf with its envelope.
    pub fn write(&self, item: &Item, with_columns: bool, out: &mut Vec<u8>) -> Result<(), Status> {
        let resource = &self.served.resource;
        let (api_version, kind) = match self.format.form {
            Form::Whole => (resource.api_version.as_str(), resource.kind.as_str()),
            Form::Metadata(api_version) => (api_version, "PartialObjectMetadata"),
            Form::MetadataList(_) => {
                return Err(Status::new(
                    406,
                    "NotAcceptable",
                    "PartialObjectMetadataList was requested, but this is not a list",
                ));
            }
            Form::Table(..) => {
                let object = self.tree(item)?;
                self.begin_json_list(&ListMeta::at(object.resource_version()), with_columns, out);
                self.write_json_item(&Item::Tree(object), &mut Transcoder::default(), out)?;
                out.extend_from_slice(b"]}");
                return Ok(());
            }
        };
        if self.format.media != Media::Protobuf {
            return self.write_json(item, true, &mut Transcoder::new(self.format.style), out);
        }
        let mut written = Ok(());
        protobuf::begin_envelope(api_version, kind, out);
        put_message(ENVELOPE_MESSAGE, out, |out| {
            written = self.write_message(item, out)
        });
        out.extend_from_slice(ENVELOPE_END);
        written
    }

    /// Appends a member of a list or a row of a table.
    pub(super) fn write_json_item<'a>(
        &self,
        item: &'a Item,
        transcoder: &mut Transcoder<'a>,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        let Form::Table(api_version, embedded) = self.format.form else {
            return self.write_json(item, false, transcoder, out);
        };
        let object = self.tree(item)?;
        let mut row = self.served.resource.rules.row(&object);
        let text = match embedded {
            Embedded::Nothing => Vec::new(),
            Embedded::Metadata => pintle_schema::json::to_vec(
                PartialObjectMetadata::SCHEMA,
                &partial(api_version, object.metadata()),
            ),
            Embedded::Object => pintle_schema::json::to_vec(self.served.resource.schema(), &object),
        };
        if !text.is_empty() {
            row.set("object", Value::Raw(String::from_utf8_lossy(&text).into()));
        }
        pintle_schema::json::write(TableRow::SCHEMA, &row, out);
        Ok(())
    }

    /// Built-in objects in a list have no type of their own.
    fn write_json<'a>(
        &self,
        item: &'a Item,
        stands_alone: bool,
        transcoder: &mut Transcoder<'a>,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        let resource = &self.served.resource;
        match self.raw(item) {
            Some((Raw::Protobuf(schema, message), object, revision)) => {
                let mut digits = itoa::Buffer::new();
                let resource_version = digits.format(revision);
                let (api_version, kind) = if stands_alone {
                    (resource.api_version.as_str(), resource.kind.as_str())
                } else {
                    ("", "")
                };
                let stamp = Stamp {
                    api_version,
                    kind,
                    resource_version,
                };
                return transcoder
                    .write(schema, message, stamp, out)
                    .map_err(|error| self.unreadable(object, error));
            }
            Some((Raw::CustomJson(text), _, revision))
                if let Some(at) = self.start_of_metadata(text) =>
            {
                out.reserve(text.len() + 48);
                out.extend_from_slice(&text[..at]);
                out.extend_from_slice(br#""resourceVersion":""#);
                json::write_int(revision as i64, out);
                out.extend_from_slice(b"\",");
                out.extend_from_slice(&text[at..]);
                return Ok(());
            }
            _ => {}
        }
        let (schema, mut object) = self.shown(item)?;
        if !stands_alone && !resource.is_custom && self.format.form == Form::Whole {
            object.remove("apiVersion");
            object.remove("kind");
        }
        self.format.style.write(schema, &object, out);
        Ok(())
    }

    /// Where the first field of a custom object's metadata is, if the object is in this version and has no field that sorts before it.
    fn start_of_metadata(&self, text: &[u8]) -> Option<usize> {
        let resource = &self.served.resource;
        let opening = [
            r#"{"apiVersion":""#,
            &resource.api_version,
            r#"","kind":""#,
            &resource.kind,
            r#"","metadata":{"#,
        ];
        let rest = opening
            .iter()
            .try_fold(text, |rest, part| rest.strip_prefix(part.as_bytes()))?;
        rest.starts_with(b"\"").then_some(text.len() - rest.len())
    }

    /// Appends an object's protobuf message.
    pub(super) fn write_message(&self, item: &Item, out: &mut Vec<u8>) -> Result<(), Status> {
        if self.spliced(item, |message| message.write(out))?.is_none() {
            let (schema, object) = self.shown(item)?;
            protobuf::encode(schema, &object, out);
        }
        Ok(())
    }

    /// Hands `take` an object's protobuf message, if its stored bytes will do.
    pub(super) fn spliced<T>(
        &self,
        item: &Item,
        take: impl FnOnce(WithVersion<'_>) -> T,
    ) -> Result<Option<T>, Status> {
        let Some((Raw::Protobuf(_, message), object, revision)) = self.raw(item) else {
            return Ok(None);
        };

        WithVersion::new(message, itoa::Buffer::new().format(revision))
            .map(|message| Some(take(message)))
            .map_err(|error| self.unreadable(object, error.into()))
    }

    /// An object's stored bytes, if they are what the reply is to show.
    fn raw<'a>(&self, item: &'a Item) -> Option<(Raw<'a>, &'a Object, Revision)> {
        let (object, revision) = self.as_stored(item)?;
        Some((self.served.table.as_ref()?.raw(object)?, object, revision))
    }

    /// The stored object, unless the reply shows it in another form or version.
    pub(super) fn as_stored<'a>(&self, item: &'a Item) -> Option<(&'a Arc<Object>, Revision)> {
        let (Item::Stored(object, revision), served) = (item, &self.served) else {
            return None;
        };
        let fits = self.format.form == Form::Whole
            && object.revision() > served.current_since
            && served.resource.is_storage_version();
        fits.then_some((object, *revision))
    }

    /// The whole object or its metadata, as the form says, with the schema for that.
    fn shown(&self, item: &Item) -> Result<(&Schema, Value), Status> {
        let (Form::Metadata(api_version) | Form::MetadataList(api_version)) = self.format.form
        else {
            return Ok((self.served.resource.schema(), self.tree(item)?));
        };
        let mut shown = match item {
            Item::Stored(object, _) if self.served.resource.is_storage_version() => partial(
                api_version,
                &self.served.table()?.decode_field(object, &["metadata"])?,
            ),
            _ => partial(api_version, self.tree(item)?.metadata()),
        };
        if let Item::Stored(_, revision) = item {
            shown
                .metadata_mut()
                .set("resourceVersion", format_str!("{revision}"));
        }
        Ok((PartialObjectMetadata::SCHEMA, shown))
    }

    fn tree(&self, item: &Item) -> Result<Value, Status> {
        match item {
            Item::Stored(object, revision) => Ok(with_version(
                self.served.read_without_io(object)?,
                object,
                *revision,
            )),
            Item::Tree(object) => Ok(object.clone()),
        }
    }

    fn unreadable(&self, object: &Object, error: DecodeError) -> Status {
        let prefix = self
            .served
            .table
            .as_ref()
            .map_or("", |table| table.collection().prefix());
        Status::internal(format_args!(
            "the stored object {prefix}{} cannot be decoded: {error}",
            object.key()
        ))
    }
}

fn with_version(mut tree: Value, stored: &Object, revision: Revision) -> Value {
    if revision != stored.revision() {
        tree.metadata_mut()
            .set("resourceVersion", format_str!("{revision}"));
    }
    tree
}

fn partial(api_version: &str, metadata: &Value) -> Value {
    value!({"apiVersion": api_version, "kind": "PartialObjectMetadata", "metadata": metadata})
}
