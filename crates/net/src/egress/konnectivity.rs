//! Konnectivity's gRPC protocol. One stream carries one connection.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::dial::{Carries, Dialing, Stream};
use crate::endpoint::Endpoint;
use crate::grpc::{Channel, Replies, Sender};

const METHOD: &str = "/ProxyService/Proxy";
const CHUNK: usize = 32 << 10;
/// How long the server has to confirm that a connection is closed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// The types of packet.
pub(crate) const DIAL_REQUEST: i32 = 0;
pub(crate) const DIAL_RESPONSE: i32 = 1;
pub(crate) const CLOSE_REQUEST: i32 = 2;
pub(crate) const CLOSE_RESPONSE: i32 = 3;
pub(crate) const DATA: i32 = 4;

#[derive(Message)]
pub(crate) struct Packet {
    #[prost(int32, tag = 1)]
    pub kind: i32,
    #[prost(message, tag = 2)]
    pub dial_request: Option<DialRequest>,
    #[prost(message, tag = 3)]
    pub dial_response: Option<DialResponse>,
    #[prost(message, tag = 4)]
    pub data: Option<Data>,
    #[prost(message, tag = 5)]
    pub close_request: Option<CloseRequest>,
}

#[derive(Message)]
pub(crate) struct DialRequest {
    #[prost(string, tag = 1)]
    pub protocol: String,
    #[prost(string, tag = 2)]
    pub address: String,
    /// The server matches answers by it, among all its clients' dials.
    #[prost(int64, tag = 3)]
    pub random: i64,
}

#[derive(Message)]
pub(crate) struct DialResponse {
    #[prost(string, tag = 1)]
    pub error: String,
    #[prost(int64, tag = 2)]
    pub connection: i64,
    #[prost(int64, tag = 3)]
    pub random: i64,
}

#[derive(Message)]
pub(crate) struct Data {
    #[prost(int64, tag = 1)]
    pub connection: i64,
    #[prost(bytes = "vec", tag = 3)]
    pub data: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct CloseRequest {
    #[prost(int64, tag = 1)]
    pub connection: i64,
}

pub(super) struct Konnectivity(Channel);

impl Konnectivity {
    pub fn new(server: Endpoint) -> Self {
        Self(Channel::local(server))
    }

    async fn open(&self, address: &str) -> Result<Stream, String> {
        let mut random = [0; 8];
        pintle_crypto::fill_random(&mut random).ok_or("no random bytes are to be had")?;
        let random = i64::from_be_bytes(random) & i64::MAX;
        let request = Packet {
            kind: DIAL_REQUEST,
            dial_request: Some(DialRequest {
                protocol: "tcp".into(),
                address: address.into(),
                random,
            }),
            ..Packet::default()
        };
        let opened = self.0.stream(METHOD, &request, &[]).await;
        let (sender, mut replies) = opened.map_err(|error| error.message)?;
        let answer = replies
            .next::<Packet>()
            .await
            .map_err(|error| error.message)?;
        let answer = answer.filter(|packet| packet.kind == DIAL_RESPONSE);
        let connection = match answer.and_then(|packet| packet.dial_response) {
            Some(response) if !response.error.is_empty() => return Err(response.error),
            Some(response) if response.random == random => response.connection,
            _ => return Err("it gave up the dial".into()),
        };
        let (near, far) = tokio::io::duplex(CHUNK);
        tokio::spawn(carry(far, connection, sender, replies));
        Ok(Box::new(near))
    }
}

/// Passes bytes both ways until either side closes.
async fn carry(local: DuplexStream, connection: i64, sender: Sender, mut replies: Replies) {
    let (mut from_local, mut to_local) = tokio::io::split(local);
    let outward = async {
        let mut chunk = vec![0; CHUNK];
        while let Ok(length @ 1..) = from_local.read(&mut chunk).await {
            let data = chunk[..length].to_vec();
            let packet = Packet {
                kind: DATA,
                data: Some(Data { connection, data }),
                ..Packet::default()
            };
            if sender.send(&packet).await.is_err() {
                return false;
            }
        }
        true
    };
    let mut inward = pin!(async {
        while let Ok(Some(packet)) = replies.next::<Packet>().await
            && packet.kind != CLOSE_RESPONSE
        {
            let Some(Data { data, .. }) = packet.data else {
                continue;
            };
            if to_local.write_all(&data).await.is_err() {
                break;
            }
        }
    });
    // When the server ends the stream, the server also closes what it had dialled for it.
    let was_closed_here = tokio::select! {
        was_closed_here = outward => was_closed_here,
        () = &mut inward => return,
    };
    if !was_closed_here {
        // What has arrived is still owed to the reader, however slow.
        return inward.await;
    }
    let close = Packet {
        kind: CLOSE_REQUEST,
        close_request: Some(CloseRequest { connection }),
        ..Packet::default()
    };
    let closing = async { tokio::join!(sender.send(&close), inward) };
    let _unconfirmed = tokio::time::timeout(CLOSE_TIMEOUT, closing).await;
}

impl Carries for Konnectivity {
    fn dial<'a>(&'a self, address: &'a str) -> Dialing<'a> {
        Box::pin(async move {
            let opened = self.open(address).await;
            opened.map_err(|problem| format!("{self:?} (--egress-selector-config-file): {problem}"))
        })
    }
}

impl fmt::Debug for Konnectivity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the tunnel at {}", self.0.endpoint())
    }
}
