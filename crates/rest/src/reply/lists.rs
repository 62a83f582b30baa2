//! Replies with lists and tables.

use pintle_api::{Type, meta_v1};
use pintle_directory::{Item, Reuse};
use pintle_resource::Media;
use pintle_schema::protobuf::wire::{field_size, put_header, put_message};
use pintle_schema::protobuf::{self, ENVELOPE_MESSAGE};
use pintle_tasks::offload_if;
use pintle_value::Status;

use super::format::Form;
use super::pieces::{Message, Pieces};
use super::render::{ListMeta, Renderer};
use super::responses::{self, Response};

const LIST_METADATA: u32 = 1;
/// Measuring this many objects for the first time takes milliseconds.
const COSTLY_ITEMS: usize = 2000;
/// Of the members that have to be encoded to be measured, this many bytes are kept until they are sent.
const KEPT_BYTES: usize = 4 << 20;

impl Renderer {
    /// A reply with a list.
    pub async fn reply_list(
        self,
        metadata: ListMeta,
        mut items: Vec<Item>,
        reuse: Reuse,
    ) -> Result<Response, Status> {
        if let Form::Metadata(_) = self.format.form {
            return Err(Status::new(
                406,
                "NotAcceptable",
                "PartialObjectMetadata was requested, but this is a list",
            ));
        }
        self.served.convert(&mut items, reuse).await?;
        let (format, is_costly, mut head) = (self.format, self.is_costly(), Vec::new());
        let mut pieces = if format.media == Media::Protobuf {
            let is_long = items.len() > COSTLY_ITEMS;
            let measure = || self.begin_protobuf_list(&metadata, items, &mut head);
            let messages = offload_if(is_long, measure).await??;
            Pieces::protobuf(self, head, messages)
        } else {
            self.begin_json_list(&metadata, true, &mut head);
            Pieces::json(self, head, items)
        };
        // The first piece is made before the headers go, so that in most lists an error is still a Status.
        let first = offload_if(format.media == Media::Yaml, || pieces.render()).await??;
        let content_type = format.media.content_type();
        Ok(if pieces.is_done() {
            responses::whole(format, 200, content_type, first.into_vec().into())
        } else {
            let pieces = std::iter::once(Ok(first)).chain(pieces);
            responses::chunks(format, 200, content_type, pieces, is_costly)
        })
    }

    /// Protobuf states a list's length first, so whatever cannot be measured in its stored form is encoded at once,
    /// and in a long list again when it is sent.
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
        let mut room = Vec::new();
        for item in items {
            let (size, message) = match (self.splice(&item, &mut room)?, item) {
                (Some(splice), Item::Stored(object, _)) => {
                    (splice.size(), Message::Stored(object, splice))
                }
                (_, item) => {
                    let mut message = Vec::new();
                    self.write_message(&item, &mut room, &mut message)?;
                    (
                        message.len(),
                        if length < KEPT_BYTES {
                            Message::Encoded(message.into())
                        } else {
                            Message::Later(item)
                        },
                    )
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
}
