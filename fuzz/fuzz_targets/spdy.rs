//! Any bytes from a kubelet are frames or an error, and data that is sent reads back whole.

#![no_main]

use futures_util::FutureExt;

#[path = "../../crates/proxy/src/spdy.rs"]
mod spdy;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let exchange = async {
        let mut received = bytes;
        while let Ok(Some(_)) = spdy::read_frame(&mut received).await {}

        let mut sent = Vec::new();
        let mut writer = spdy::Writer::new(&mut sent);
        let stream = writer.open("stdin").await?;
        writer.send(stream, bytes).await?;
        writer.ping(1).await?;
        writer.finish(stream).await?;
        writer.close().await?;
        let (mut received, mut whole) = (&sent[..], Vec::new());
        while let Some(frame) = spdy::read_frame(&mut received).await? {
            if let spdy::Frame::Data { data, .. } = frame {
                whole.extend(data);
            }
        }
        std::io::Result::Ok(whole)
    };
    // Reading and writing memory never waits.
    assert_eq!(exchange.now_or_never().unwrap().unwrap(), bytes);
});
