//! Watches over WebSocket: one message for each event.

use std::pin::pin;

use bytes::Bytes;
use futures_util::{SinkExt, Stream, StreamExt};
use http::HeaderValue;
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use pintle_tasks::Tasks;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::reply::{Body, Response};
use crate::request::Handshake;

/// A watcher has nothing to say, so it gets little room to say it in.
const MAX_INCOMING_BYTES: usize = 4096;

/// Accepts the switch, and then sends each frame of `batches`.
pub(super) fn serve(
    handshake: Handshake,
    batches: impl Stream<Item = Vec<Bytes>> + Send + 'static,
    is_protobuf: bool,
    tasks: &Tasks,
) -> Response {
    let mut response = Response::new(Body::default());
    *response.status_mut() = http::StatusCode::SWITCHING_PROTOCOLS;
    let headers = response.headers_mut();
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    headers.insert(SEC_WEBSOCKET_ACCEPT, handshake.accept);
    headers.extend(
        handshake
            .protocol
            .map(|name| (SEC_WEBSOCKET_PROTOCOL, name)),
    );
    // A shutdown waits for its close frame.
    tasks.spawn_awaited(async move {
        if let Err(error) = pump(handshake.upgrade, batches, is_protobuf).await {
            tracing::debug!("a watch over WebSocket ended: {error}");
        }
    });
    response
}

async fn pump(
    upgrade: OnUpgrade,
    batches: impl Stream<Item = Vec<Bytes>>,
    is_protobuf: bool,
) -> Result<(), Error> {
    let mut batches = pin!(batches);
    let connection = TokioIo::new(upgrade.await.map_err(std::io::Error::other)?);
    let limit = Some(MAX_INCOMING_BYTES);
    let config = WebSocketConfig::default()
        .read_buffer_size(MAX_INCOMING_BYTES)
        .max_message_size(limit)
        .max_frame_size(limit);
    let (mut outgoing, mut incoming) =
        WebSocketStream::from_raw_socket(connection, Role::Server, Some(config))
            .await
            .split();
    let message = |frame: Bytes| {
        Ok::<_, Error>(if is_protobuf {
            Message::Binary(frame.slice(4..))
        } else {
            Message::Text(frame.try_into()?)
        })
    };
    let sending = async {
        while let Some(frames) = batches.next().await {
            for frame in frames {
                outgoing.feed(message(frame)?).await?;
            }
            outgoing.flush().await?;
        }
        outgoing.close().await
    };
    // Reading answers pings, and notices when the client leaves.
    let reading = async { while let Some(Ok(_)) = incoming.next().await {} };
    tokio::select! {
        outcome = sending => outcome,
        () = reading => Ok(()),
    }
}
