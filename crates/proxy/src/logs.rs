//! Sends a log over a WebSocket, as consoles in a browser ask for it.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::{SinkExt, StreamExt};
use http::Request;
use http::header::SEC_WEBSOCKET_PROTOCOL;
use http_body_util::BodyExt;
use pintle_net::Body;
use pintle_value::Status;
use tokio_tungstenite::tungstenite::Message;

use crate::relay::{Relayed, header_items};
use crate::websocket::{accept, goodbye};

const BINARY: &str = "binary.k8s.io";
const BASE64: &str = "base64.binary.k8s.io";

/// Accepts the client's WebSocket. The first message is empty, and each later one a piece of the log.
pub(crate) fn over_websocket(mut request: Request<Body>, mut log: Body) -> Result<Relayed, Status> {
    let offered = Vec::from_iter(header_items(request.headers(), SEC_WEBSOCKET_PROTOCOL));
    let protocol = offered
        .iter()
        .find_map(|name| [BINARY, BASE64].into_iter().find(|known| known == name));
    if protocol.is_none() && !offered.is_empty() {
        let why = format_args!("a log's WebSocket protocol must be {BINARY} or {BASE64}");
        return Err(Status::new(403, "Forbidden", why));
    }
    let message = move |piece: bytes::Bytes| match protocol {
        Some(BASE64) => Message::text(BASE64_STANDARD.encode(piece)),
        _ => Message::Binary(piece),
    };
    Ok(accept(&mut request, protocol, move |socket| async move {
        let (mut to_client, mut from_client) = socket.split();
        let sending = async {
            to_client
                .send(message(Default::default()))
                .await
                .map_err(io::Error::other)?;
            while let Some(frame) = log.frame().await {
                // A log that is cut short ends without a goodbye.
                let piece = frame
                    .map_err(io::Error::other)?
                    .into_data()
                    .unwrap_or_default();
                if !piece.is_empty() {
                    to_client
                        .send(message(piece))
                        .await
                        .map_err(io::Error::other)?;
                }
            }
            to_client.send(goodbye()).await.map_err(io::Error::other)
        };
        // Reading answers pings, and notices when the client leaves.
        let reading = async { while let Some(Ok(_)) = from_client.next().await {} };
        tokio::select! {
            outcome = sending => outcome,
            () = reading => Ok(()),
        }
    }))
}
