//! The members of a list, written a piece at a time as the client takes them.

use std::sync::Arc;
use std::vec::IntoIter;

use pintle_directory::Item;
use pintle_registry::Object;
use pintle_resource::Media;
use pintle_schema::protobuf::ENVELOPE_END;
use pintle_schema::protobuf::wire::put_bytes;
use pintle_value::{Status, json, value, yaml};

use super::body::PIECE_BYTES;
use super::format::Format;
use super::render::{Renderer, Workspace, stored_size};
use super::rope::Rope;
use super::splice::Splice;

const LIST_ITEMS: u32 = 2;

/// A member of a protobuf list.
pub(super) enum Message {
    Stored(Arc<Object>, Splice),
    Encoded(Box<[u8]>),
    Later(Item),
}

enum Members {
    /// With what comes after the last.
    Json(IntoIter<Item>, Vec<u8>, Workspace),
    Protobuf(IntoIter<Message>),
}

/// What is left of a list.
pub(super) struct Pieces {
    renderer: Renderer,
    /// What comes before the first member.
    head: Vec<u8>,
    members: Members,
    is_done: bool,
}

impl Pieces {
    /// `head` is compact JSON, up to the bracket that the members follow.
    pub fn json(renderer: Renderer, mut head: Vec<u8>, items: Vec<Item>) -> Pieces {
        let (format, workspace) = (renderer.format, renderer.workspace(items.len()));
        head.extend_from_slice(b"]}");
        let mut head = format.finish(head);
        // The members' place is the last empty list: only YAML has fields after it, and none that holds one.
        let at = head.windows(2).rposition(|pair| pair == b"[]").unwrap_or(0);
        let mut tail = head.split_off(at + 1);
        match format.media {
            _ if items.is_empty() => {}
            Media::Yaml => {
                head.splice(at - 1.., *b"\n");
                tail.drain(..2);
            }
            _ if format.is_pretty => drop(tail.splice(..0, *b"\n  ")),
            _ => {}
        }
        Pieces {
            members: Members::Json(items.into_iter(), tail, workspace),
            renderer,
            head,
            is_done: false,
        }
    }

    pub fn protobuf(renderer: Renderer, head: Vec<u8>, messages: Vec<Message>) -> Pieces {
        Pieces {
            renderer,
            head,
            members: Members::Protobuf(messages.into_iter()),
            is_done: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    pub fn render(&mut self) -> Result<Rope, Status> {
        let head = std::mem::take(&mut self.head);
        let (piece, left) = match &mut self.members {
            Members::Json(items, tail, workspace) => {
                let piece = json_piece(&self.renderer, workspace, head, items, tail)?;
                (piece, items.len())
            }
            Members::Protobuf(messages) => (
                protobuf_piece(&self.renderer, head, messages)?,
                messages.len(),
            ),
        };
        self.is_done = left == 0;
        Ok(piece)
    }
}

impl Iterator for Pieces {
    type Item = Result<Rope, Status>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_done).then(|| self.render().inspect_err(|_| self.is_done = true))
    }
}

fn json_piece(
    renderer: &Renderer,
    workspace: &mut Workspace,
    mut out: Vec<u8>,
    items: &mut IntoIter<Item>,
    tail: &[u8],
) -> Result<Rope, Status> {
    let format = renderer.format;
    out.reserve(
        items
            .len()
            .saturating_mul(4096)
            .min(PIECE_BYTES + (32 << 10)),
    );
    // A row of a table may be short, however much work its object was.
    let mut read = 0;
    while out.len() < PIECE_BYTES
        && read < 2 * PIECE_BYTES
        && let Some(item) = items.next()
    {
        if format.is_for_people() {
            let mut compact = Vec::new();
            renderer.write_json_item(&item, workspace, &mut compact)?;
            lay_out(format, &compact, &mut out);
        } else {
            renderer.write_json_item(&item, workspace, &mut out)?;
        }
        read += stored_size(&item).max(1024);
        out.extend((items.len() > 0 && format.media == Media::Json).then_some(b','));
    }
    if items.len() == 0 {
        out.extend_from_slice(tail);
    }
    Ok(out.into())
}

/// Appends a member as it stands in an indented list or in YAML.
fn lay_out(format: Format, compact: &[u8], out: &mut Vec<u8>) {
    if format.media == Media::Json {
        for line in json::indent(compact).split(|byte| *byte == b'\n') {
            out.extend_from_slice(b"\n    ");
            out.extend_from_slice(line);
        }
    } else if let Ok(member) = json::parse(compact) {
        let list = yaml::to_string(&value!({"items": [member]}));
        out.extend_from_slice(list.trim_start_matches("items:\n").as_bytes());
    } else {
        // A row of a table nests deeper than its object, which may be at the limit. JSON is YAML too.
        out.extend([b"- ", compact, b"\n"].concat());
    }
}

fn protobuf_piece(
    renderer: &Renderer,
    mut out: Vec<u8>,
    messages: &mut IntoIter<Message>,
) -> Result<Rope, Status> {
    out.reserve(
        messages
            .len()
            .saturating_mul(4096)
            .min(PIECE_BYTES + (32 << 10)),
    );
    let mut room = Vec::new();
    while out.len() < PIECE_BYTES
        && let Some(message) = messages.next()
    {
        match message {
            Message::Encoded(message) => put_bytes(LIST_ITEMS, message, &mut out),
            Message::Later(item) => {
                let mut message = Vec::new();
                renderer.write_message(&item, &mut room, &mut message)?;
                put_bytes(LIST_ITEMS, message, &mut out);
            }
            Message::Stored(object, splice) => splice.write(&object, Some(LIST_ITEMS), &mut out),
        }
    }
    if messages.len() == 0 {
        out.extend_from_slice(ENVELOPE_END);
    }
    Ok(out.into())
}
