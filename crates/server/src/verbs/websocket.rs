//! Watches over WebSocket: one message for each event.

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http::HeaderValue;
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::watch::Stream;
use crate::call::Call;
use crate::reply::{Body, Response};

/// A watcher has nothing to say, so it gets little room to say it in.
const MAX_INCOMING_BYTES: usize = 4096;

/// A request to switch to WebSocket.
pub(super) struct Handshake {
    upgrade: OnUpgrade,
    accept: HeaderValue,
}

impl Handshake {
    pub fn of(call: &Call) -> Option<Handshake> {
        let key = call
            .head
            .headers
            .get(SEC_WEBSOCKET_KEY)
            .filter(|_| call.header(UPGRADE).eq_ignore_ascii_case("websocket"))?;
        Some(Handshake {
            upgrade: call.upgrade()?,
            accept: derive_accept_key(key.as_bytes()).try_into().ok()?,
        })
    }

    pub fn serve(self, call: &Call, stream: Box<Stream>, is_protobuf: bool) -> Response {
        let mut response = Response::new(Body::default());
        *response.status_mut() = http::StatusCode::SWITCHING_PROTOCOLS;
        let headers = response.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(SEC_WEBSOCKET_ACCEPT, self.accept);
        // A browser insists that one of its protocols is chosen, though none changes what is sent.
        let mut offered = call
            .header(SEC_WEBSOCKET_PROTOCOL)
            .split(',')
            .map(str::trim);
        if let Some(protocol) = offered
            .find(|name| !name.is_empty() && !name.starts_with("base64url.bearer."))
            .and_then(|name| name.try_into().ok())
        {
            headers.insert(SEC_WEBSOCKET_PROTOCOL, protocol);
        }
        // Tracked, so that a shutdown waits for its close frame.
        call.core.spawn(call.core.tasks.track_future(async move {
            if let Err(error) = pump(self.upgrade, stream, is_protobuf).await {
                tracing::debug!("a watch over WebSocket ended: {error}");
            }
        }));
        response
    }
}

async fn pump(upgrade: OnUpgrade, mut stream: Box<Stream>, is_protobuf: bool) -> Result<(), Error> {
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
        while let Some(frames) = stream.next().await {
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
