//! As much of a SPDY/3.1 client as exec and attach need.
//!
//! Kubelets ignore flow control, and nothing in their header blocks matters here. So there are no
//! windows, incoming blocks are never inflated, and outgoing ones are zlib without compression.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = 1;
const SYN_REPLY: u32 = 2;
const RST_STREAM: u32 = 3;
const PING: u32 = 6;
const FIN: u32 = 1 << 24;
const LARGEST_DATA: usize = 32 * 1024;

#[derive(Debug, PartialEq)]
pub(crate) enum Frame {
    Data {
        stream: u32,
        data: Vec<u8>,
        last: bool,
    },
    /// A stream was accepted.
    Reply,
    Reset {
        stream: u32,
    },
    Ping(u32),
    Other,
}

/// The next frame; `None` at the end of the connection.
pub(crate) async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Frame>> {
    let first = match from.read_u32().await {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        word => word?,
    };
    let second = from.read_u32().await?;
    let mut data = vec![0; (second & (FIN - 1)) as usize];
    from.read_exact(&mut data).await?;
    let subject = data
        .first_chunk()
        .map_or(0, |word| u32::from_be_bytes(*word));
    Ok(Some(match first ^ CONTROL {
        _ if first >> 31 == 0 => Frame::Data {
            stream: first,
            data,
            last: second & FIN != 0,
        },
        SYN_REPLY => Frame::Reply,
        RST_STREAM => Frame::Reset { stream: subject },
        PING => Frame::Ping(subject),
        _ => Frame::Other,
    }))
}

pub(crate) struct Writer<W> {
    to: W,
    opened: u32,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub fn new(to: W) -> Self {
        Self { to, opened: 0 }
    }

    async fn frame(&mut self, first: u32, flags: u32, payload: &[u8]) -> io::Result<()> {
        self.to
            .write_all(
                &[
                    &first.to_be_bytes(),
                    &(flags | payload.len() as u32).to_be_bytes(),
                    payload,
                ]
                .concat(),
            )
            .await?;
        self.to.flush().await
    }

    /// Opens a stream of this `streamtype`, and returns its number.
    pub async fn open(&mut self, stream_type: &str) -> io::Result<u32> {
        let stream = self.opened * 2 + 1;
        let text = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
        let headers = [
            1u32.to_be_bytes().to_vec(),
            text("streamtype"),
            text(stream_type),
        ]
        .concat();
        // All of a connection's header blocks form one zlib stream, and an empty block flushes it.
        let stored = |data: &[u8]| {
            [
                &[0][..],
                &(data.len() as u16).to_le_bytes(),
                &(!(data.len() as u16)).to_le_bytes(),
                data,
            ]
            .concat()
        };
        let zlib_header: &[u8] = if self.opened == 0 { &[0x78, 0x01] } else { &[] };
        self.opened += 1;
        self.frame(
            CONTROL | SYN_STREAM,
            0,
            &[
                &stream.to_be_bytes()[..],
                &[0; 6],
                zlib_header,
                &stored(&headers),
                &stored(&[]),
            ]
            .concat(),
        )
        .await?;
        Ok(stream)
    }

    pub async fn send(&mut self, stream: u32, data: &[u8]) -> io::Result<()> {
        for chunk in data.chunks(LARGEST_DATA) {
            self.frame(stream, 0, chunk).await?;
        }
        Ok(())
    }

    pub async fn finish(&mut self, stream: u32) -> io::Result<()> {
        self.frame(stream, FIN, &[]).await
    }

    /// Sends a ping, or the echo of one. A client's own have odd numbers.
    pub async fn ping(&mut self, number: u32) -> io::Result<()> {
        self.frame(CONTROL | PING, 0, &number.to_be_bytes()).await
    }

    pub async fn close(&mut self) -> io::Result<()> {
        self.to.shutdown().await
    }
}
