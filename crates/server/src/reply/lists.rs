//! Replies with lists and tables.

use pintle_api::{Type, meta_v1};
use pintle_schema::protobuf::wire::{field_size, put_header, put_message};
use pintle_schema::protobuf::{self, ENVELOPE_MESSAGE};
use pintle_value::{Status, Value, json, value};

use super::pieces::{Members, Message, PIECE_BYTES, Pieces};
use super::{Form, Item, Media, Renderer, Response};
use crate::call::Call;

const LIST_METADATA: u32 = 1;

/// A list's metadata.
pub(crate) struct ListMeta(Value);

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

impl Renderer {
    /// A reply with a list.
    pub async fn reply_list(
        self,
        call: &Call,
        metadata: ListMeta,
        mut items: Vec<Item>,
    ) -> Result<Response, Status> {
        if let Form::Metadata(_) = self.format.form {
            return Err(Status::new(
                406,
                "NotAcceptable",
                "PartialObjectMetadata was requested, but this is a list",
            ));
        }
        self.convert(&mut items).await?;
        let (format, mut head) = (self.format, Vec::new());
        let members = match format.media {
            Media::Protobuf => Members::Protobuf(
                self.begin_protobuf_list(&metadata, items, &mut head)?
                    .into_iter(),
            ),
            _ => {
                self.begin_json_list(&metadata, true, &mut head);
                Members::Json(items.into_iter())
            }
        };
        let mut pieces = Pieces {
            renderer: self,
            members,
            head,
            is_done: false,
        };
        // The first piece is made before the headers go, so that in most lists an error is still a Status.
        let first = pieces.render(if format.is_for_people() {
            usize::MAX
        } else {
            PIECE_BYTES
        })?;
        let content_type = format.media.content_type();
        if pieces.is_done {
            return Ok(super::bytes(
                call,
                200,
                content_type,
                format.finish(first.into_vec()),
            ));
        }
        Ok(super::chunks(
            call,
            200,
            content_type,
            std::iter::once(Ok(first)).chain(pieces),
        ))
    }

    fn list_type(&self) -> (&str, &str) {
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
        out.extend_from_slice(br#"{"kind":"#);
        json::write_str(kind, out);
        out.extend_from_slice(br#","apiVersion":"#);
        json::write_str(api_version, out);
        out.extend_from_slice(br#","metadata":"#);
        if self.served.resource.is_custom && self.format.form == Form::Whole {
            // A custom list has its `continue` even when that is empty.
            let mut metadata = metadata.0.clone();
            metadata.set("continue", Value::from(metadata["continue"].text()));
            json::write(&metadata, out);
        } else {
            pintle_schema::json::write(meta_v1::ListMeta::SCHEMA, &metadata.0, out);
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

    /// Protobuf states a list's length first, so whatever cannot be measured in its stored form is encoded at once.
    fn begin_protobuf_list(
        &self,
        metadata: &ListMeta,
        items: Vec<Item>,
        out: &mut Vec<u8>,
    ) -> Result<Vec<Message>, Status> {
        let mut opening = Vec::new();
        put_message(LIST_METADATA, &mut opening, |out| {
            protobuf::encode(meta_v1::ListMeta::SCHEMA, &metadata.0, out)
        });
        let (mut messages, mut length) = (Vec::with_capacity(items.len()), opening.len());
        for item in items {
            let (size, message) = match (self.spliced_size(&item)?, item) {
                (Some(size), Item::Stored(object, _)) => (size, Message::Stored(object)),
                (_, item) => {
                    let mut message = Vec::new();
                    self.write_message(&item, &mut message)?;
                    (message.len(), Message::Encoded(message.into()))
                }
            };
            length += field_size(size);
            messages.push(message);
        }
        let (api_version, kind) = self.list_type();
        protobuf::begin_envelope(api_version, kind, out);
        put_header(ENVELOPE_MESSAGE, length, out);
        out.append(&mut opening);
        Ok(messages)
    }

    /// The size of an object's message, if its stored bytes and its own revision will do.
    fn spliced_size(&self, item: &Item) -> Result<Option<usize>, Status> {
        let Some((object, _)) = self
            .as_stored(item)
            .filter(|(object, shown)| object.revision() == *shown)
        else {
            return Ok(None);
        };
        if let Some(size) = object.served_size().get() {
            return Ok(Some(*size as usize));
        }
        self.spliced(item, |message| {
            *object.served_size().get_or_init(|| message.size() as u32) as usize
        })
    }
}
