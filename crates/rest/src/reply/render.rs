//! Writes one object in a format, straight from its stored bytes where that is possible.

use std::sync::Arc;

use bytes::Bytes;
use pintle_api::Type;
use pintle_api::meta_v1::{PartialObjectMetadata, TableRow};
use pintle_directory::{Item, Reuse, Served};
use pintle_registry::{Object, Raw, Revision};
use pintle_resource::Media;
use pintle_schema::protobuf::wire::{Reader, put_message};
use pintle_schema::protobuf::{self, ENVELOPE_END, ENVELOPE_MESSAGE, Excerpts, Stamp, Transcoder};
use pintle_schema::{DecodeError, Schema};
use pintle_tasks::offload_if;
use pintle_value::{Status, Value, format_str, json, value};

use super::format::{Embedded, Form, Format};
use super::responses::{self, Response};

/// Laying out a larger object for people takes milliseconds.
const COSTLY_BYTES: usize = 32 << 10;

/// A list's metadata.
pub(crate) struct ListMeta(pub(super) Value);

impl ListMeta {
    /// For a complete list.
    pub fn at(resource_version: &str) -> ListMeta {
        let mut metadata = Value::object();
        metadata.set_or_remove("resourceVersion", resource_version);
        ListMeta(metadata)
    }

    /// For a page that others follow.
    pub fn continued(mut self, token: String, remaining: Option<usize>) -> ListMeta {
        self.0.set("continue", token);
        self.0.set_or_remove("remainingItemCount", remaining);
        self
    }
}

/// What rendering keeps from one member of a list to the next.
pub(crate) struct Workspace {
    pub(super) transcoder: Transcoder<'static>,
    /// Where a stored object's bytes are put together.
    pub(super) room: Vec<u8>,
    /// What a table's columns read, from the first row on.
    excerpts: Excerpts<'static>,
}

/// Renders one resource's objects in one format.
#[derive(Clone)]
pub(crate) struct Renderer {
    pub served: Arc<Served>,
    pub format: Format,
}

impl Renderer {
    /// A reply with one object.
    pub async fn reply(&self, code: u16, item: Item, reuse: Reuse) -> Result<Response, Status> {
        let (mut items, mut out) = ([item], Vec::new());
        self.served.convert(&mut items, reuse).await?;
        self.write(&items[0], true, &mut out)?;
        self.finish(code, out).await
    }

    pub(super) async fn finish(&self, code: u16, out: Vec<u8>) -> Result<Response, Status> {
        let format = self.format;
        let is_costly = format.is_for_people() && out.len() > COSTLY_BYTES;
        let body = offload_if(is_costly, || format.finish(out)).await?;
        Ok(responses::whole(
            format,
            code,
            format.media.content_type(),
            body.into(),
        ))
    }

    /// A reply with an object that is not stored, such as a Scale or a review.
    pub async fn reply_tree(&self, code: u16, object: Value) -> Result<Response, Status> {
        self.reply(code, Item::Tree(object), Reuse::Never).await
    }

    /// For rendering this many objects.
    pub fn workspace(&self, count: usize) -> Workspace {
        let count = if self.format.media == Media::Protobuf {
            1
        } else {
            count
        };
        Workspace {
            transcoder: Transcoder::for_list(self.format.style, count),
            room: Vec::new(),
            excerpts: Excerpts::default(),
        }
    }

    /// Whether a piece of a list can take many milliseconds. A custom resource's columns can be any work.
    pub(super) fn is_costly(&self) -> bool {
        let is_custom_table = matches!(self.format.form, Form::Table(..))
            && !self.served.resource.dialect.has_go_types;
        self.format.media == Media::Yaml || is_custom_table
    }

    pub(super) fn list_type(&self) -> (&str, &str) {
        match self.format.form {
            Form::Whole => (
                &self.served.resource.api_version,
                &self.served.resource.list_kind,
            ),
            Form::Table(api_version, _) => (api_version, "Table"),
            Form::Metadata(api_version) | Form::MetadataList(api_version) => {
                (api_version, "PartialObjectMetadataList")
            }
        }
    }

    /// Appends a list or a table up to the bracket that its members follow.
    pub(super) fn begin_json_list(
        &self,
        metadata: &ListMeta,
        with_columns: bool,
        out: &mut Vec<u8>,
    ) {
        let (api_version, kind) = self.list_type();
        begin_typed(api_version, kind, out);
        out.extend_from_slice(br#","metadata":"#);
        if !self.served.resource.dialect.has_go_types && self.format.form == Form::Whole {
            // A custom list has its `continue` even when that is empty.
            let mut metadata = metadata.0.clone();
            metadata.set("continue", Value::from(metadata["continue"].text()));
            json::write(&metadata, out);
        } else {
            pintle_schema::json::write(pintle_api::meta_v1::ListMeta::SCHEMA, &metadata.0, out);
        }
        if !matches!(self.format.form, Form::Table(..)) {
            return out.extend_from_slice(br#","items":["#);
        }
        out.extend_from_slice(br#","columnDefinitions":"#);
        json::write(&with_columns.then(|| self.columns()).into(), out);
        out.extend_from_slice(br#","rows":["#);
    }

    fn columns(&self) -> Value {
        let columns = self.served.resource.rules.columns().into_iter();
        columns
            .map(|column| {
                value!({
                    "name": column.name, "type": column.cell_type, "format": column.format,
                    "description": column.description, "priority": column.priority,
                })
            })
            .collect()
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
                let object = self.served.tree(item)?;
                self.begin_json_list(&ListMeta::at(object.resource_version()), with_columns, out);
                self.write_json_item(&Item::Tree(object), &mut self.workspace(1), out)?;
                out.extend_from_slice(b"]}");
                return Ok(());
            }
        };
        let Workspace {
            transcoder, room, ..
        } = &mut self.workspace(1);
        if self.format.media != Media::Protobuf {
            let data = data_of(item, room);
            return self.write_json(self.format.form, item, data, true, transcoder, out);
        }
        let mut written = Ok(());
        protobuf::begin_envelope(api_version, kind, out);
        put_message(ENVELOPE_MESSAGE, out, |out| {
            written = self.write_message(item, room, out)
        });
        out.extend_from_slice(ENVELOPE_END);
        written
    }

    /// Objects that each stand alone between `before` and `after`, written as cheaply as a list's
    /// members. `None` unless the format is the JSON of whole objects.
    pub fn write_each(
        &self,
        items: &[Item],
        workspace: &mut Workspace,
        before: &str,
        after: &str,
    ) -> Option<Result<Vec<Bytes>, Status>> {
        if self.format.media != Media::Json || self.format.form != Form::Whole {
            return None;
        }
        let mut out = Vec::with_capacity(2 * items.iter().map(stored_size).sum::<usize>());
        let mut ranges = Vec::with_capacity(items.len());
        for item in items {
            let start = out.len();
            out.extend_from_slice(before.as_bytes());
            if let Err(status) = self.write_read_json(item, true, workspace, &mut out) {
                return Some(Err(status));
            }
            out.extend_from_slice(after.as_bytes());
            ranges.push(start..out.len());
        }
        let out = Bytes::from(out);
        Some(Ok(ranges
            .into_iter()
            .map(|range| out.slice(range))
            .collect()))
    }

    /// Appends a member of a list or a row of a table.
    pub(super) fn write_json_item(
        &self,
        item: &Item,
        workspace: &mut Workspace,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        let Form::Table(api_version, embedded) = self.format.form else {
            return self.write_read_json(item, false, workspace, out);
        };
        let Workspace {
            transcoder,
            room,
            excerpts,
        } = workspace;
        let data = data_of(item, room);
        let (rules, stored) = (
            &self.served.resource.rules,
            self.raw(Form::Whole, item, data),
        );
        let object = match (stored, rules.row_parts()) {
            (Some((Raw::Protobuf(schema, message), object, _)), parts @ [_, ..]) => {
                let unreadable = |error| self.unreadable(object, error);
                if excerpts.is_empty() {
                    *excerpts = Excerpts::new(schema, parts).map_err(unreadable)?;
                }
                excerpts.decode(message).map_err(unreadable)?
            }
            _ => self.served.tree(item)?,
        };
        // The row ends with its object, which is null so far.
        pintle_schema::json::write(TableRow::SCHEMA, &rules.row(&object), out);
        let form = match embedded {
            Embedded::Nothing => return Ok(()),
            Embedded::Metadata => Form::Metadata(api_version),
            Embedded::Object => Form::Whole,
        };
        out.truncate(out.len() - "null}".len());
        match stored {
            Some((Raw::Protobuf(..), ..)) => {
                self.write_json(form, item, data, true, transcoder, out)?
            }
            _ => self.write_json(form, &Item::Tree(object), &[], true, transcoder, out)?,
        }
        out.push(b'}');
        Ok(())
    }

    /// Built-in objects in a list have no type of their own.
    pub(super) fn write_json(
        &self,
        form: Form,
        item: &Item,
        data: &[u8],
        stands_alone: bool,
        transcoder: &mut Transcoder<'static>,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        let resource = &self.served.resource;
        let custom = match (self.raw(form, item, data), item) {
            (Some((Raw::Protobuf(schema, message), object, revision)), _) => {
                let (api_version, kind) = match form {
                    Form::Metadata(version) | Form::MetadataList(version) => {
                        (version, "PartialObjectMetadata")
                    }
                    _ if stands_alone => (resource.api_version.as_str(), resource.kind.as_str()),
                    _ => ("", ""),
                };
                let mut digits = itoa::Buffer::new();
                let stamp = Stamp {
                    api_version,
                    kind,
                    resource_version: digits.format(revision),
                };
                return transcoder
                    .write(schema, message, stamp, out)
                    .map_err(|error| self.unreadable(object, error));
            }
            (Some((Raw::CustomJson(text), _, revision)), _) => Some((text, revision)),
            (_, Item::Converted(text, revision)) if form == Form::Whole => {
                Some((&text[..], *revision))
            }
            _ => None,
        };
        if let Some((text, revision)) = custom
            && let Some(at) = self.start_of_metadata(text)
        {
            out.reserve(text.len() + 48);
            out.extend_from_slice(&text[..at]);
            out.extend_from_slice(br#""resourceVersion":""#);
            json::write_int(revision as i64, out);
            out.extend_from_slice(b"\",");
            out.extend_from_slice(&text[at..]);
            return Ok(());
        }
        let (schema, mut object) = self.shown(form, item)?;
        if !stands_alone && !resource.dialect.states_own_type && form == Form::Whole {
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

    /// The stored object and the revision to show, if it needs no conversion.
    pub(super) fn as_stored<'i>(
        &self,
        form: Form,
        item: &'i Item,
    ) -> Option<(&'i Object, Revision)> {
        let (Item::Stored(object, revision), served) = (item, &self.served) else {
            return None;
        };
        let is_as_stored = !matches!(form, Form::Table(..))
            && served.resource.is_storage_version()
            && served.is_current(object);
        is_as_stored.then_some((object, *revision))
    }

    /// The stored bytes that the reply is to show, if it shows any as they are.
    pub(super) fn raw<'a, 'i>(
        &self,
        form: Form,
        item: &'i Item,
        data: &'a [u8],
    ) -> Option<(Raw<'a>, &'i Object, Revision)> {
        let (object, revision) = self.as_stored(form, item)?;
        let raw = match (self.served.table.as_ref()?.raw(object, data)?, form) {
            (raw, Form::Whole) => raw,
            // Metadata is the first field of every kind, and the only one of a PartialObjectMetadata.
            (Raw::Protobuf(_, message), _) => {
                let mut reader = Reader(message);
                reader.record().ok()?.filter(|first| first.number == 1)?;
                let metadata = &message[..message.len() - reader.0.len()];
                Raw::Protobuf(PartialObjectMetadata::SCHEMA, metadata)
            }
            (Raw::CustomJson(_), _) => return None,
        };
        Some((raw, object, revision))
    }

    /// The whole object or its metadata, as the form says, with the schema for that.
    pub(super) fn shown(&self, form: Form, item: &Item) -> Result<(&Schema, Value), Status> {
        let (Form::Metadata(api_version) | Form::MetadataList(api_version)) = form else {
            return Ok((self.served.resource.schema(), self.served.tree(item)?));
        };
        let mut shown = match item {
            Item::Stored(object, _) if self.served.resource.is_storage_version() => partial(
                api_version,
                &self.served.table()?.decode_field(object, &["metadata"])?,
            ),
            _ => partial(api_version, self.served.tree(item)?.metadata()),
        };
        if let Item::Stored(_, revision) = item {
            shown
                .metadata_mut()
                .set("resourceVersion", format_str!("{revision}"));
        }
        Ok((PartialObjectMetadata::SCHEMA, shown))
    }

    pub(super) fn unreadable(&self, object: &Object, error: DecodeError) -> Status {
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

/// Appends the start of an object, up to the end of its type.
pub(super) fn begin_typed(api_version: &str, kind: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"kind":"#);
    json::write_str(kind, out);
    out.extend_from_slice(br#","apiVersion":"#);
    json::write_str(api_version, out);
}

/// An item's stored bytes; none if it has none.
pub(super) fn data_of<'a>(item: &'a Item, room: &'a mut Vec<u8>) -> &'a [u8] {
    match item {
        Item::Stored(object, _) => object.data_in(room),
        _ => &[],
    }
}

/// The length of those.
pub(super) fn stored_size(item: &Item) -> usize {
    match item {
        Item::Stored(object, _) => object.size(),
        _ => 0,
    }
}

fn partial(api_version: &str, metadata: &Value) -> Value {
    value!({"apiVersion": api_version, "kind": "PartialObjectMetadata", "metadata": metadata})
}
