//! Writes lists and tables, a piece at a time.

use bytes::Bytes;
use pintle_api::{Type, meta_v1};
use pintle_schema::protobuf::wire::{field_size, put_header, put_message};
use pintle_schema::protobuf::{self, ENVELOPE_END, ENVELOPE_MESSAGE};
use pintle_value::{Status, Value, json, value};

use super::{Form, GZIP_FROM_BYTES, Item, Media, Renderer, Response};
use crate::call::Call;

/// A list that fits one piece is sent whole, and is not compressed.
const PIECE_BYTES: usize = GZIP_FROM_BYTES;

const LIST_METADATA: u32 = 1;
const LIST_ITEMS: u32 = 2;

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
            Media::Protobuf => self.begin_protobuf_list(&metadata, items, &mut head)?,
            _ => {
                self.begin_json_list(&metadata, true, &mut head);
                items.into_iter().map(Member::Item).collect()
            }
        };
        let mut pieces = Pieces {
            renderer: self,
            members: members.into_iter(),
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
            return Ok(super::bytes(call, 200, content_type, format.finish(first)));
        }
        Ok(super::chunks(
            call,
            200,
            content_type,
            std::iter::once(Ok(first.into())).chain(pieces),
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
    ) -> Result<Vec<Member>, Status> {
        let mut opening = Vec::new();
        put_message(LIST_METADATA, &mut opening, |out| {
            protobuf::encode(meta_v1::ListMeta::SCHEMA, &metadata.0, out)
        });
        let (mut members, mut length) = (Vec::with_capacity(items.len()), opening.len());
        for item in items {
            let (size, member) = match self.spliced(&item, |message| message.size())? {
                Some(size) => (size, Member::Measured(item, size)),
                None => {
                    let mut message = Vec::new();
                    self.write_message(&item, &mut message)?;
                    (message.len(), Member::Encoded(message.into()))
                }
            };
            length += field_size(size);
            members.push(member);
        }
        let (api_version, kind) = self.list_type();
        protobuf::begin_envelope(api_version, kind, out);
        put_header(ENVELOPE_MESSAGE, length, out);
        out.append(&mut opening);
        Ok(members)
    }
}

enum Member {
    /// For JSON.
    Item(Item),
    /// For protobuf, with the size of its message.
    Measured(Item, usize),
    /// A protobuf message.
    Encoded(Box<[u8]>),
}

/// What is left of a list.
struct Pieces {
    renderer: Renderer,
    head: Vec<u8>,
    members: std::vec::IntoIter<Member>,
    is_done: bool,
}

impl Pieces {
    fn render(&mut self, enough: usize) -> Result<Vec<u8>, Status> {
        let mut out = std::mem::take(&mut self.head);
        out.reserve(
            self.members
                .len()
                .saturating_mul(4096)
                .min(PIECE_BYTES + (32 << 10)),
        );
        while out.len() < enough
            && let Some(member) = self.members.next()
        {
            match member {
                Member::Item(item) => {
                    self.renderer.write_json_item(&item, &mut out)?;
                    out.extend((self.members.len() > 0).then_some(b','));
                }
                Member::Measured(item, size) => {
                    put_header(LIST_ITEMS, size, &mut out);
                    self.renderer.write_message(&item, &mut out)?;
                }
                Member::Encoded(message) => {
                    protobuf::wire::put_bytes(LIST_ITEMS, message, &mut out)
                }
            }
        }
        self.is_done = self.members.len() == 0;
        if self.is_done {
            out.extend_from_slice(if self.renderer.format.media == Media::Protobuf {
                ENVELOPE_END
            } else {
                b"]}"
            });
        }
        Ok(out)
    }
}

impl Iterator for Pieces {
    type Item = Result<Bytes, Status>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_done).then(|| {
            self.render(PIECE_BYTES)
                .map(Bytes::from)
                .inspect_err(|_| self.is_done = true)
        })
    }
}
