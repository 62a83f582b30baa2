//! gRPC calls.

use futures_util::stream;
use hyper::body::Frame;
use pintle_peers::grpc::{Requests, failure, replies, reply};
use pintle_peers::streamed;

use super::*;
use crate::grpc::{Channel, Code};

async fn echo(question: Question) -> Answer {
    let (method, mut requests) = (question.uri().path().to_owned(), Requests::from(question));
    match method.as_str() {
        "/Once" => reply(requests.next::<String>().await.unwrap()),
        "/Each" => replies(stream::unfold(requests, |mut requests| async {
            Some((requests.next::<String>().await?, requests))
        })),
        "/Cut" => streamed(stream::iter([Frame::data(Bytes::from_static(&[0; 5]))])),
        _ => failure(9, "not%20now"),
    }
}

#[tokio::test]
async fn calls_and_streams_succeed_only_with_a_good_status() {
    let folder = tempfile::tempdir().unwrap();
    let (socket, word) = (folder.path().join("socket"), String::from("word"));
    let channel = Channel::local(Endpoint::unix(&socket));
    let call = async |channel: &Channel, method| {
        let reply = channel.unary::<String>(method, &word, &[]).await;
        reply.map_err(|error| (error.code, error.was_sent, error.message))
    };
    assert!(matches!(
        call(&channel, "/Once").await,
        Err((Code::UNAVAILABLE, false, _))
    ));

    let listen = Listen {
        socket: Some(&socket),
        http2_streams: Some(10),
        ..Listen::default()
    };
    let _peer = listen.serve(echo).await;
    assert_eq!(call(&channel, "/Once").await, Ok(word.clone()));
    assert_eq!(
        call(&channel, "/Other").await,
        Err((Code(9), true, "not now".into()))
    );
    assert!(matches!(
        call(&channel, "/Cut").await,
        Err((Code::UNAVAILABLE, true, _))
    ));
    let limited = channel.clone().with_reply_limit(5);
    assert!(matches!(
        call(&limited, "/Once").await,
        Err((Code::RESOURCE_EXHAUSTED, true, _))
    ));

    let (sender, mut replies) = channel.stream("/Each", &word, &[]).await.unwrap();
    assert_eq!(replies.next().await, Ok(Some(word.clone())));
    sender.send(&word.repeat(100_000)).await.unwrap();
    assert_eq!(replies.next().await, Ok(Some(word.repeat(100_000))));
    drop(sender);
    assert_eq!(replies.next::<String>().await, Ok(None));
}
