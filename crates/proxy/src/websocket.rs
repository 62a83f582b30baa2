//! Serves WebSocket clients from a kubelet that speaks SPDY.

use std::io;

use futures_util::{SinkExt, StreamExt};
use http::header::{SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL};
use http::{HeaderMap, HeaderValue, Method, Request};
use pintle_net::{Body, CallError, Client, Endpoint};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, handshake::derive_accept_key};

use crate::pace::Pace;
use crate::relay::{
    ClientConnection, Connection, Handshake, Relayed, ask_to_upgrade, both_ways, handshake,
    header_items, switch, upgrade_of,
};

const BUFFER: usize = 32 * 1024;
const LARGEST_MESSAGE: usize = 4 << 20;

/// A WebSocket subprotocol that kubelets do not speak, and the SPDY protocol that stands in for it.
#[derive(Clone, Copy)]
pub(crate) struct Translation {
    websocket: &'static str,
    spdy: &'static str,
}

pub(crate) const COMMAND: Translation = Translation {
    websocket: "v5.channel.k8s.io",
    spdy: "v4.channel.k8s.io",
};
pub(crate) const PORT_FORWARD: Translation = Translation {
    websocket: "SPDY/3.1+portforward.k8s.io",
    spdy: "portforward.k8s.io",
};

impl Translation {
    pub fn is_wanted(self, headers: &HeaderMap) -> bool {
        is_websocket(headers)
            && header_items(headers, SEC_WEBSOCKET_PROTOCOL)
                .any(|offered| offered == self.websocket)
    }

    /// Opens SPDY to the kubelet, accepts the client's WebSocket, and gives both to `session`.
    pub async fn serve<F>(
        self,
        client: &Client,
        to: &Endpoint,
        mut request: Request<Body>,
        pace: Pace,
        session: impl FnOnce(WebSocketStream<ClientConnection>, Connection) -> F + Send + 'static,
    ) -> Result<Relayed, CallError>
    where
        F: Future<Output = io::Result<()>> + Send,
    {
        let mut outgoing = Request::new(pintle_net::full(""));
        (*outgoing.method_mut(), *outgoing.uri_mut()) = (Method::POST, request.uri().clone());
        ask_to_upgrade(outgoing.headers_mut(), HeaderValue::from_static("SPDY/3.1"));
        outgoing.headers_mut().insert(
            "x-stream-protocol-version",
            HeaderValue::from_static(self.spdy),
        );
        Ok(match handshake(client, to, outgoing, pace).await? {
            Handshake::Refused(response) => response.into(),
            Handshake::Accepted(_, kubelet) => {
                accept(&mut request, Some(self.websocket), |socket| {
                    session(socket, kubelet)
                })
            }
        })
    }
}

pub(crate) fn is_websocket(headers: &HeaderMap) -> bool {
    upgrade_of(headers)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
        && headers.contains_key(SEC_WEBSOCKET_KEY)
}

/// Accepts a client's WebSocket, and gives it to `session`.
pub(crate) fn accept<F>(
    request: &mut Request<Body>,
    protocol: Option<&'static str>,
    session: impl FnOnce(WebSocketStream<ClientConnection>) -> F + Send + 'static,
) -> Relayed
where
    F: Future<Output = io::Result<()>> + Send,
{
    let mut accepted = HeaderMap::new();
    ask_to_upgrade(&mut accepted, HeaderValue::from_static("websocket"));
    accepted.extend(protocol.map(|name| (SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name))));
    let key = request.headers().get(SEC_WEBSOCKET_KEY);
    let key = key.and_then(|key| HeaderValue::try_from(derive_accept_key(key.as_bytes())).ok());
    accepted.extend(key.map(|key| (SEC_WEBSOCKET_ACCEPT, key)));
    switch(hyper::upgrade::on(request), accepted, |connection| async {
        let config = WebSocketConfig::default()
            .read_buffer_size(BUFFER)
            .max_message_size(Some(LARGEST_MESSAGE))
            .max_frame_size(Some(LARGEST_MESSAGE));
        session(WebSocketStream::from_raw_socket(connection, Role::Server, Some(config)).await)
            .await
    })
}

pub(crate) fn goodbye() -> Message {
    Message::Close(Some(CloseFrame {
        code: CloseCode::Normal,
        reason: "".into(),
    }))
}

/// Carries a connection's bytes in binary messages.
pub(crate) async fn tunnel(
    socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    kubelet: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let (mut to_client, mut from_client) = socket.split();
    let (mut from_kubelet, mut to_kubelet) = tokio::io::split(kubelet);
    let upstream = async {
        while let Some(Ok(message)) = from_client.next().await {
            if let Message::Binary(data) = message {
                to_kubelet.write_all(&data).await?;
                to_kubelet.flush().await?;
            }
        }
        to_kubelet.shutdown().await
    };
    let downstream = async {
        let mut buffer = vec![0; BUFFER];
        while let length @ 1.. = from_kubelet.read(&mut buffer).await? {
            to_client
                .send(Message::binary(buffer[..length].to_vec()))
                .await
                .map_err(io::Error::other)?;
        }
        to_client.send(goodbye()).await.map_err(io::Error::other)
    };
    both_ways(upstream, downstream).await
}
