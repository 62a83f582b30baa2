//! An HTTP proxy.

use std::sync::Arc;

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use crate::messages::{Question, answer};
use crate::peer::{Listen, Peer};

/// Answers CONNECT by dialling one port of loopback, whatever address it is asked for. It refuses
/// the host `refused.test`, and answers any other method itself, with "forwarded".
pub struct ConnectProxy {
    /// The server.
    pub peer: Peer,
    asked: Arc<Mutex<Vec<String>>>,
}

impl ConnectProxy {
    /// Starts a proxy that leads to `port`.
    pub async fn start(listen: Listen<'_>, port: u16) -> Self {
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let record = asked.clone();
        let serving = listen.serve(move |question: Question| {
            let shown =
                ["proxy-authorization", "x-peer-client"].map(|name| question.headers().get(name));
            let shown = shown
                .into_iter()
                .flatten()
                .map(|text| format!(" {}", text.to_str().unwrap()));
            record
                .lock()
                .push(question.uri().to_string() + &shown.collect::<String>());
            async move {
                if question.method() != "CONNECT" {
                    return answer(200, &[], "forwarded");
                }
                if question.uri().host() == Some("refused.test") {
                    return answer(503, &[], "");
                }
                let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                tokio::spawn(async move {
                    let mut near = TokioIo::new(hyper::upgrade::on(question).await.unwrap());
                    tokio::io::copy_bidirectional(&mut near, &mut far).await
                });
                answer(200, &[], "")
            }
        });
        Self {
            peer: serving.await,
            asked,
        }
    }

    /// The targets so far, each with the credentials that came with it.
    pub fn asked(&self) -> Vec<String> {
        self.asked.lock().clone()
    }
}
