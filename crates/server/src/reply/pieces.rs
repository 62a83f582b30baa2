//! The members of a list, written a piece at a time as the client takes them.

use std::ops::Range;
use std::sync::Arc;
use std::vec::IntoIter;

use bytes::Bytes;
use pintle_registry::Object;
use pintle_schema::protobuf::wire::{put_bytes, put_header};
use pintle_schema::protobuf::{ENVELOPE_END, Transcoder};
use pintle_value::Status;

use super::{GZIP_FROM_BYTES, Item, Renderer, Rope};

/// A list that fits one piece is sent whole, and is not compressed.
pub(super) const PIECE_BYTES: usize = GZIP_FROM_BYTES;
/// Fewer bytes than this are cheaper to copy than to refer to.
const SHARED_FROM_BYTES: usize = 1024;
const LIST_ITEMS: u32 = 2;

/// A member of a protobuf list.
pub(super) enum Message {
    Stored(Arc<Object>),
    Encoded(Box<[u8]>),
}

pub(super) enum Members {
    Json(IntoIter<Item>),
    Protobuf(IntoIter<Message>),
}

/// What is left of a list.
pub(super) struct Pieces {
    pub renderer: Renderer,
    /// What comes before the first member.
    pub head: Vec<u8>,
    pub members: Members,
    pub is_done: bool,
}

impl Pieces {
    pub fn render(&mut self, enough: usize) -> Result<Rope, Status> {
        let head = std::mem::take(&mut self.head);
        let (piece, left) = match &mut self.members {
            Members::Json(items) => (
                json_piece(&self.renderer, head, items, enough)?,
                items.len(),
            ),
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
        (!self.is_done).then(|| {
            self.render(PIECE_BYTES)
                .inspect_err(|_| self.is_done = true)
        })
    }
}

fn json_piece(
    renderer: &Renderer,
    mut out: Vec<u8>,
    items: &mut IntoIter<Item>,
    enough: usize,
) -> Result<Rope, Status> {
    out.reserve(
        items
            .len()
            .saturating_mul(4096)
            .min(PIECE_BYTES + (32 << 10)),
    );
    let (mut transcoder, mut written) = (Transcoder::for_list(renderer.format.style), 0);
    while out.len() < enough
        && let Some(item) = items.as_slice().get(written)
    {
        renderer.write_json_item(item, &mut transcoder, &mut out)?;
        written += 1;
        out.extend((written < items.len()).then_some(b','));
    }
    items.by_ref().take(written).for_each(drop);
    if items.len() == 0 {
        out.extend_from_slice(b"]}");
    }
    Ok(out.into())
}

/// Only the few bytes up to each object's version are copied. The rest is sent from where it is stored.
fn protobuf_piece(
    renderer: &Renderer,
    mut copied: Vec<u8>,
    messages: &mut IntoIter<Message>,
) -> Result<Rope, Status> {
    // Each tail, with how much of what is copied comes before it.
    let (mut tails, mut tail_bytes) = (Vec::new(), 0);
    while copied.len() + tail_bytes < PIECE_BYTES
        && let Some(message) = messages.next()
    {
        match message {
            Message::Encoded(message) => put_bytes(LIST_ITEMS, message, &mut copied),
            Message::Stored(object) => match begin_stored(renderer, object, &mut copied)? {
                tail if tail.range.len() < SHARED_FROM_BYTES => {
                    copied.extend_from_slice(tail.as_ref())
                }
                tail => {
                    tail_bytes += tail.range.len();
                    tails.push((copied.len(), tail));
                }
            },
        }
    }
    if messages.len() == 0 {
        copied.extend_from_slice(ENVELOPE_END);
    }
    let (copied, mut piece, mut from) = (Bytes::from(copied), Rope::default(), 0);
    for (to, tail) in tails {
        piece.push(copied.slice(from..to));
        piece.push(Bytes::from_owner(tail));
        from = to;
    }
    piece.push(copied.slice(from..));
    Ok(piece)
}

/// Appends a stored object as a member, as far as its version.
fn begin_stored(
    renderer: &Renderer,
    object: Arc<Object>,
    out: &mut Vec<u8>,
) -> Result<Tail, Status> {
    let range = renderer.spliced(&Item::from(object.clone()), |message| {
        put_header(LIST_ITEMS, message.size(), out);
        let tail = message.write_head(out);
        let start = tail.as_ptr().addr() - object.data().as_ptr().addr();
        start..start + tail.len()
    })?;
    let range =
        range.ok_or_else(|| Status::internal("a listed object is not as it was measured"))?;
    Ok(Tail { object, range })
}

/// Part of an object's stored bytes.
struct Tail {
    object: Arc<Object>,
    range: Range<usize>,
}

impl AsRef<[u8]> for Tail {
    fn as_ref(&self) -> &[u8] {
        &self.object.data()[self.range.clone()]
    }
}
