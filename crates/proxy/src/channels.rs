//! Translates exec and attach between WebSocket channels and SPDY streams.
//!
//! A WebSocket message starts with its channel's number. Each channel is one SPDY stream.

use std::io;

use futures_util::{SinkExt, StreamExt};
use pintle_value::{Status, Value, json};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::Mutex;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::relay::both_ways;
use crate::spdy::{Frame, Writer, read_frame};
use crate::websocket::goodbye;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const ERROR: u8 = 3;
const RESIZE: u8 = 4;
/// Followed by the number of a channel on which the client has nothing more to send.
const CLOSE: u8 = 255;
const LARGEST_STATUS: usize = 1 << 20;

/// The channels that a PodExecOptions or PodAttachOptions calls for, and their stream types.
pub(crate) fn wanted_by(options: &Value) -> Vec<(u8, &'static str)> {
    let is_on = |name: &str| options[name].is_true();
    let all = [
        (ERROR, "error", true),
        (STDIN, "stdin", is_on("stdin")),
        (STDOUT, "stdout", is_on("stdout")),
        (STDERR, "stderr", is_on("stderr") && !is_on("tty")),
        (RESIZE, "resize", is_on("tty")),
    ];
    all.into_iter()
        .filter(|(.., wanted)| *wanted)
        .map(|(channel, stream_type, _)| (channel, stream_type))
        .collect()
}

pub(crate) async fn translate(
    socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    kubelet: impl AsyncRead + AsyncWrite + Unpin,
    channels: Vec<(u8, &str)>,
) -> io::Result<()> {
    let (mut to_client, mut from_client) = socket.split();
    let (from_kubelet, to_kubelet) = tokio::io::split(kubelet);
    let mut from_kubelet = BufReader::new(from_kubelet);
    let mut to_kubelet = Writer::new(to_kubelet);
    let mut streams = Vec::new();
    for (channel, stream_type) in channels {
        streams.push((channel, to_kubelet.open(stream_type).await?));
    }
    let stream_of = |channel: u8| {
        streams
            .iter()
            .find(|(own, _)| *own == channel && matches!(channel, STDIN | RESIZE))
            .map(|(_, stream)| *stream)
    };
    // A kubelet drops what arrives for a stream that it has not accepted yet, so input waits for this lock.
    let to_kubelet = Mutex::new(to_kubelet);
    let mut not_ready = Some(to_kubelet.lock().await);

    let upstream = async {
        while let Some(Ok(message)) = from_client.next().await {
            let mut to_kubelet = to_kubelet.lock().await;
            match (&message, &*message.clone().into_data()) {
                (Message::Binary(_) | Message::Text(_), [CLOSE, channel])
                    if let Some(stream) = stream_of(*channel) =>
                {
                    to_kubelet.finish(stream).await?
                }
                (Message::Binary(_) | Message::Text(_), [channel, data @ ..])
                    if let Some(stream) = stream_of(*channel) =>
                {
                    to_kubelet.send(stream, data).await?
                }
                // The client's pings keep the far connection from idling too.
                (Message::Ping(_), _) => to_kubelet.ping(1).await?,
                _ => {}
            }
        }
        to_kubelet.lock().await.close().await
    };
    let downstream = async {
        let mut open: Vec<_> = streams
            .iter()
            .copied()
            .filter(|(channel, _)| matches!(*channel, STDOUT | STDERR | ERROR))
            .collect();
        let mut unaccepted = streams.len();
        let mut status = Vec::new();
        // Some clients take a first, empty message as the sign that the command has started.
        to_client
            .send(Message::binary(vec![
                open.iter()
                    .map(|(channel, _)| *channel)
                    .min()
                    .unwrap_or(ERROR),
            ]))
            .await
            .map_err(io::Error::other)?;
        while !open.is_empty() {
            let (stream, data, last) = match read_frame(&mut from_kubelet).await {
                Ok(None) | Err(_) => break,
                Ok(Some(Frame::Data { stream, data, last })) => (stream, data, last),
                Ok(Some(Frame::Reset { stream })) => (stream, Vec::new(), true),
                Ok(Some(Frame::Reply)) => {
                    unaccepted = unaccepted.saturating_sub(1);
                    not_ready.take_if(|_| unaccepted == 0);
                    continue;
                }
                // Waiting for a writer that is stuck on input would stop the output that frees it.
                Ok(Some(Frame::Ping(number)))
                    if number % 2 == 0
                        && let Ok(mut writer) = to_kubelet.try_lock() =>
                {
                    writer.ping(number).await?;
                    continue;
                }
                Ok(Some(_)) => continue,
            };
            match open.iter().find(|(_, own)| *own == stream) {
                Some((ERROR, _)) if status.len() < LARGEST_STATUS => status.extend(data),
                Some((channel @ (STDOUT | STDERR), _)) if !data.is_empty() => {
                    to_client
                        .send(Message::binary([&[*channel], &data[..]].concat()))
                        .await
                        .map_err(io::Error::other)?;
                }
                _ => {}
            }
            open.retain(|(_, own)| !(last && *own == stream));
        }
        not_ready.take();
        if status.is_empty() {
            let outcome = if open.is_empty() {
                Status::new(200, "", "")
            } else {
                Status::internal("the connection to the kubelet broke")
            };
            status = json::to_vec(&outcome.to_value());
        }
        to_client
            .send(Message::binary([vec![ERROR], status].concat()))
            .await
            .map_err(io::Error::other)?;
        to_client.send(goodbye()).await.map_err(io::Error::other)
    };
    both_ways(upstream, downstream).await
}
