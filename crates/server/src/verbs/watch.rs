//! Watches.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use pintle_api::{Type, meta_v1};
use pintle_metrics::Counter;
use pintle_registry::{Event, Object, Revision, Watch};
use pintle_schema::protobuf::wire::{put_bytes, put_message};
use pintle_value::{Status, Str, Value, format_str, value};
use tokio::time::{Instant, Sleep};

use super::late_selection::LateSelection;
use super::list_options::{Freshness, ListOptions};
use super::websocket;
use crate::call::Call;
use crate::reply::{self, Body, Form, Format, Item, Media, Renderer, Response};
use crate::shutdown::WatchLease;

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
/// How long before a watch times out it gets its last bookmark.
const LAST_BOOKMARK_LEAD: Duration = Duration::from_secs(2);
/// How many objects of the initial state are rendered at once.
const INITIAL_BATCH: usize = 32;
const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";

pub(super) async fn watch(call: &Call, renderer: Renderer) -> Result<Response, Status> {
    let is_protobuf = renderer.format.media == Media::Protobuf;
    let stream = Stream::open(call, renderer).await?;
    if let Some(handshake) = websocket::Handshake::of(call) {
        return Ok(handshake.serve(call, stream, is_protobuf));
    }
    let frames = futures_util::stream::unfold(stream, |mut stream| async {
        let frames = stream.next().await?;
        let joined = if let [only] = frames.as_slice() {
            only.clone()
        } else {
            frames.concat().into()
        };
        Some((Ok(joined), stream))
    });
    let content_type = if is_protobuf {
        "application/vnd.kubernetes.protobuf;stream=watch"
    } else {
        "application/json"
    };
    Ok(reply::with_body(
        200,
        content_type,
        Body::from_stream(frames),
    ))
}

/// The events of one watch, each framed: a line of JSON, or protobuf after four bytes of length.
pub(super) struct Stream {
    renderer: Renderer,
    /// Names the format, under which other watchers share an event's encoding.
    format_name: Str,
    watch: Watch,
    late_selection: Option<LateSelection>,
    initial: std::vec::IntoIter<Arc<Object>>,
    /// The revision of the initial state, until the bookmark that ends it has been sent.
    initial_end: Option<Revision>,
    needs_columns: bool,
    allows_bookmarks: bool,
    deadline: Instant,
    alarm: Pin<Box<Sleep>>,
    lease: WatchLease,
    has_ended: bool,
    sent: Arc<Counter>,
}

impl Stream {
    async fn open(call: &Call, renderer: Renderer) -> Result<Box<Stream>, Status> {
        let (served, core) = (&renderer.served, &call.core);
        let (options, table) = (ListOptions::read(call, served)?, served.table()?);
        if let Form::MetadataList(_) = renderer.format.form {
            return Err(Status::new(
                406,
                "NotAcceptable",
                "a watch sends single objects, not PartialObjectMetadataList",
            ));
        }
        let (initial, revision) = match (options.sends_initial_events, options.freshness) {
            (None | Some(false), Freshness::NotOlderThan(revision)) => (Vec::new(), revision),
            (wanted, freshness) => {
                freshness.reach(table).await?;
                let snapshot = table.snapshot();
                let count = if wanted == Some(false) { 0 } else { usize::MAX };
                (
                    snapshot
                        .select(&options.selection, "")
                        .take(count)
                        .cloned()
                        .collect(),
                    snapshot.revision(),
                )
            }
        };
        let initial = match &options.late_selection {
            Some(late) => late.objects(served, initial).await?,
            None => initial,
        };
        // Spread out, so that clients which began together do not all come back together.
        let lifetime = options.timeout.unwrap_or_else(|| {
            Duration::from_secs(core.options.serving.min_request_timeout.max(1).into())
                .mul_f64(1.0 + fastrand::f64())
        });
        let Format { media, form, .. } = renderer.format;
        let mut stream = Box::new(Stream {
            format_name: format_str!("{media:?}{form:?}{}", served.resource.api_version),
            watch: table.watch(options.selection, revision),
            late_selection: options.late_selection,
            initial: initial.into_iter(),
            initial_end: (options.sends_initial_events == Some(true) && options.allows_bookmarks)
                .then_some(revision),
            needs_columns: matches!(form, Form::Table(..)),
            allows_bookmarks: options.allows_bookmarks,
            deadline: Instant::now() + lifetime,
            alarm: Box::pin(tokio::time::sleep(lifetime)),
            lease: core.watches.register(),
            has_ended: false,
            sent: core.observer.watch_events(&served.resource),
            renderer,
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
    pub async fn next(&mut self) -> Option<Vec<Bytes>> {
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
        self.sent.add(frames.len() as f64);
        (!frames.is_empty()).then_some(frames)
    }

    /// No frames means that the watch is over.
    async fn advance(&mut self) -> Result<Vec<Bytes>, Status> {
        if self.initial.len() > 0 {
            tokio::task::yield_now().await;
            let mut items: Vec<Item> = self
                .initial
                .by_ref()
                .take(INITIAL_BATCH)
                .map(Item::from)
                .collect();
            self.renderer.convert(&mut items).await?;
            return items
                .iter()
                .map(|item| self.own_frame("ADDED", item))
                .collect();
        }
        if let Some(revision) = self.initial_end.take() {
            self.initial = Default::default();
            return self.bookmark(revision, true);
        }
        loop {
            let events = tokio::select! {
                biased;
                _ = &mut self.lease.ended => return Ok(Vec::new()),
                () = &mut self.alarm => None,
                events = self.watch.next() => Some(events),
            };
            return match events {
                Some(Ok(events)) => match self.render(&events).await? {
                    frames if frames.is_empty() => continue,
                    frames => Ok(frames),
                },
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
        // A table's cells change with time, and a converted object may differ between calls.
        if self.renderer.served.converter.is_some()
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
            self.renderer.convert(&mut items).await?;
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
