//! Watches.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use pintle_api::{Type, meta_v1};
use pintle_directory::{Item, Reuse};
use pintle_registry::{Event, Object, Revision, Watch};
use pintle_resource::Media;
use pintle_schema::protobuf::wire::{put_bytes, put_message};
use pintle_tasks::offload_if;
use pintle_value::{Status, Str, Value, format_str, value};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::late_selection::{LateSelection, selections};
use super::list::is_costly;
use super::open_watches::{Registration, Watches};
use super::websocket;
use crate::reply::{self, Body, Form, Format, Renderer, Response, Rope, Workspace};
use crate::request::{Freshness, Handshake, ListOptions, Target};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
/// How long before a watch times out it gets its last bookmark.
const LAST_BOOKMARK_LEAD: Duration = Duration::from_secs(2);
/// How many stored bytes are rendered at once, unless one object has more. A client that does not
/// read makes the server hold about this much.
const BATCH_BYTES: usize = 128 << 10;
const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";

/// An extension of the reply of a watch that begins with a list. It is cancelled when that has been sent.
#[derive(Clone)]
pub struct InitialEvents(pub CancellationToken);

pub(crate) async fn watch(
    target: Target<'_>,
    options: ListOptions,
    handshake: Option<Handshake>,
    watches: &Watches,
) -> Result<Response, Status> {
    let is_protobuf = target.renderer.format.media == Media::Protobuf;
    let mut stream = Stream::open(target, options, watches).await?;
    let initial = (!stream.initial.is_empty()).then(CancellationToken::new);
    stream.initial_guard = initial.clone().map(CancellationToken::drop_guard);
    let batches = futures_util::stream::unfold(stream, |mut stream| async {
        Some((stream.next().await?, stream))
    });
    let mut response = match handshake {
        Some(handshake) => websocket::serve(handshake, batches, is_protobuf, &watches.tasks),
        None => {
            let content_type = if is_protobuf {
                "application/vnd.kubernetes.protobuf;stream=watch"
            } else {
                "application/json"
            };
            let ropes = batches.map(|frames| Ok(Rope::from_iter(frames)));
            reply::with_body(200, content_type, Body::from_stream(ropes))
        }
    };
    if let Some(initial) = initial {
        response.extensions_mut().insert(InitialEvents(initial));
    }
    Ok(response)
}

/// The events of one watch, each framed: a line of JSON, or protobuf after four bytes of length.
struct Stream {
    renderer: Renderer,
    /// Names the format, under which other watchers share an event's encoding.
    format_name: Str,
    watch: Watch,
    late_selection: Option<LateSelection>,
    initial: VecDeque<Arc<Object>>,
    /// For as long as there are those.
    workspace: Option<Box<Workspace>>,
    initial_guard: Option<DropGuard>,
    /// The revision of the initial state, until the bookmark that ends it has been sent.
    initial_end: Option<Revision>,
    /// What the store has handed out and is yet to be sent.
    unsent: VecDeque<Event>,
    needs_columns: bool,
    allows_bookmarks: bool,
    deadline: Instant,
    alarm: Pin<Box<Sleep>>,
    registration: Registration,
    has_ended: bool,
}

/// Takes as many from the front as are rendered at once.
fn batch<T>(queue: &mut VecDeque<T>, object: impl Fn(&T) -> &Object) -> Vec<T> {
    let mut bytes = 0;
    let fitting = queue.iter().take_while(|member| {
        bytes += object(member).size();
        bytes <= BATCH_BYTES
    });
    match fitting.count().max(1) {
        count if count < queue.len() => queue.drain(..count).collect(),
        _ => std::mem::take(queue).into(),
    }
}

impl Stream {
    async fn open(
        target: Target<'_>,
        options: ListOptions,
        watches: &Watches,
    ) -> Result<Box<Stream>, Status> {
        let (served, table) = (target.served, target.served.table()?);
        let (selection, late_selection) = selections(&target, &options)?;
        let Format { media, form, .. } = target.renderer.format;
        if let Form::MetadataList(_) = form {
            return Err(Status::new(
                406,
                "NotAcceptable",
                "a watch sends single objects, not PartialObjectMetadataList",
            ));
        }
        let (initial, revision) = match (options.sends_initial_events, options.freshness) {
            (None | Some(false), Freshness::NotOlderThan(revision)) => (Vec::new(), revision),
            (Some(false), freshness) => {
                freshness.reach(table).await?;
                (Vec::new(), table.collection().revision())
            }
            (_, freshness) => {
                table.collection().prepare_to_select(&selection).await;
                freshness.reach(table).await?;
                let snapshot = table.snapshot();
                let select = || snapshot.select(&selection, "").cloned().collect();
                let initial =
                    offload_if(is_costly(table, &snapshot, &selection, None), select).await?;
                (initial, snapshot.revision())
            }
        };
        let initial = match &late_selection {
            Some(late) => late.objects(served, initial).await?,
            None => initial,
        };
        let lifetime = options.timeout.unwrap_or_else(|| watches.lifetime());
        let mut stream = Box::new(Stream {
            format_name: format_str!("{media:?}{form:?}{}", served.resource.api_version),
            watch: table.watch(selection, revision),
            late_selection,
            initial: initial.into(),
            workspace: None,
            initial_guard: None,
            initial_end: (options.sends_initial_events == Some(true) && options.allows_bookmarks)
                .then_some(revision),
            unsent: VecDeque::new(),
            needs_columns: matches!(form, Form::Table(..)),
            allows_bookmarks: options.allows_bookmarks,
            deadline: Instant::now() + lifetime,
            alarm: Box::pin(tokio::time::sleep(lifetime)),
            registration: watches.register(&served.resource),
            has_ended: false,
            renderer: target.renderer,
        });
        stream.set_alarm();
        Ok(stream)
    }

    fn set_alarm(&mut self) {
        let (now, last_bookmark) = (
            Instant::now(),
            self.deadline.checked_sub(LAST_BOOKMARK_LEAD),
        );
        let next_bookmark = last_bookmark
            .filter(|last| self.allows_bookmarks && *last > now)
            .map(|last| last.min(now + BOOKMARK_INTERVAL));
        self.alarm
            .as_mut()
            .reset(next_bookmark.unwrap_or(self.deadline));
    }

    /// The next frames, or `None` at the end.
    async fn next(&mut self) -> Option<Vec<Bytes>> {
        if self.has_ended {
            return None;
        }
        let frames = self.advance().await.unwrap_or_else(|status| {
            self.has_ended = true;
            let status = Format {
                is_pretty: false,
                ..self.renderer.format
            }
            .encode(meta_v1::Status::SCHEMA, &status.to_value());
            let status = if self.renderer.format.media == Media::Protobuf {
                &status[..]
            } else {
                status.trim_ascii_end()
            };
            let frame = self.frame("ERROR", |out| {
                out.extend_from_slice(status);
                Ok(())
            });
            frame.into_iter().collect()
        });
        self.has_ended |= frames.is_empty();
        self.registration.sent.add(frames.len() as f64);
        (!frames.is_empty()).then_some(frames)
    }

    /// No frames means that the watch is over.
    async fn advance(&mut self) -> Result<Vec<Bytes>, Status> {
        if !self.initial.is_empty() {
            tokio::task::yield_now().await;
            let count = self.initial.len();
            let objects = batch(&mut self.initial, |object| object);
            let mut items: Vec<Item> = objects.into_iter().map(Item::from).collect();
            self.renderer
                .served
                .convert(&mut items, Reuse::Kept)
                .await?;
            let workspace = self
                .workspace
                .get_or_insert_with(|| Box::new(self.renderer.workspace(count)));
            if let Some(frames) =
                self.renderer
                    .write_each(&items, workspace, r#"{"type":"ADDED","object":"#, "}\n")
            {
                return frames;
            }
            return items
                .iter()
                .map(|item| self.own_frame("ADDED", item))
                .collect();
        }
        (self.initial_guard, self.workspace) = (None, None);
        if let Some(revision) = self.initial_end.take() {
            return self.bookmark(revision, true);
        }
        loop {
            if !self.unsent.is_empty() {
                let events = batch(&mut self.unsent, |event| event.object());
                match self.render(&events).await? {
                    frames if frames.is_empty() => continue,
                    frames => return Ok(frames),
                }
            }
            let events = tokio::select! {
                biased;
                end = &mut self.registration.ended => return match end {
                    Ok(()) => Err(Status::expired(format_args!("too old resource version: {}", self.watch.progress()))),
                    Err(_) => Ok(Vec::new()),
                },
                () = &mut self.alarm => None,
                events = self.watch.next() => Some(events),
            };
            return match events {
                Some(Ok(events)) => {
                    self.unsent = events.into();
                    continue;
                }
                Some(Err(pintle_store::Error::Closed)) => Ok(Vec::new()),
                Some(Err(error)) => Err(self.renderer.served.table()?.status(error, "")),
                None if self.alarm.deadline() < self.deadline => {
                    self.set_alarm();
                    self.bookmark(self.watch.progress(), false)
                }
                None => Ok(Vec::new()),
            };
        }
    }

    async fn render(&mut self, events: &[Event]) -> Result<Vec<Bytes>, Status> {
        let item_of = |event: &Event| Item::Stored(event.object().clone(), event.revision());
        // A table's cells change with time, and a webhook's conversions are shared in another way.
        if self.renderer.served.conversions.is_some()
            || matches!(self.renderer.format.form, Form::Table(..))
        {
            let (kinds, mut items): (Vec<_>, Vec<_>) = match &self.late_selection {
                Some(late) => late
                    .events(&self.renderer.served, events)
                    .await?
                    .into_iter()
                    .unzip(),
                None => events
                    .iter()
                    .map(|event| (event.kind(), item_of(event)))
                    .unzip(),
            };
            self.renderer
                .served
                .convert(&mut items, Reuse::Kept)
                .await?;
            return kinds
                .iter()
                .zip(&items)
                .map(|(kind, item)| self.own_frame(kind.as_str(), item))
                .collect();
        }
        let encode = |event: &Event| {
            self.frame(event.kind().as_str(), |out| {
                self.renderer.write(&item_of(event), false, out)
            })
        };
        events
            .iter()
            .map(|event| event.encoded(&self.format_name, || encode(event)))
            .collect()
    }

    fn bookmark(
        &mut self,
        revision: Revision,
        ends_initial_state: bool,
    ) -> Result<Vec<Bytes>, Status> {
        let resource = &self.renderer.served.resource;
        let mut object: Value = resource.schema().zero();
        object.set("apiVersion", &resource.api_version);
        object.set("kind", &resource.kind);
        object
            .metadata_mut()
            .set("resourceVersion", format_str!("{revision}"));
        if ends_initial_state {
            object
                .metadata_mut()
                .set("annotations", value!({(INITIAL_EVENTS_END): "true"}));
        }
        Ok(vec![self.own_frame("BOOKMARK", &Item::Tree(object))?])
    }

    fn own_frame(&mut self, event_type: &str, item: &Item) -> Result<Bytes, Status> {
        let with_columns = std::mem::take(&mut self.needs_columns);
        self.frame(event_type, |out| {
            self.renderer.write(item, with_columns, out)
        })
    }

    fn frame(
        &self,
        event_type: &str,
        write_object: impl FnOnce(&mut Vec<u8>) -> Result<(), Status>,
    ) -> Result<Bytes, Status> {
        let mut out = Vec::with_capacity(512);
        if self.renderer.format.media == Media::Protobuf {
            let mut written = Ok(());
            out.extend_from_slice(&[0; 4]);
            put_bytes(1, event_type, &mut out);
            put_message(2, &mut out, |out| {
                put_message(1, out, |out| written = write_object(out))
            });
            let length = u32::try_from(out.len() - 4).map_err(Status::internal)?;
            out[..4].copy_from_slice(&length.to_be_bytes());
            written?;
        } else {
            for part in [r#"{"type":""#, event_type, r#"","object":"#] {
                out.extend_from_slice(part.as_bytes());
            }
            write_object(&mut out)?;
            out.extend_from_slice(b"}\n");
        }
        Ok(out.into())
    }
}
