//! What reaches a collector.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span as Exported;
use pintle_peers::Listen;
use pintle_peers::grpc::{Requests, failure, reply};
use tokio::sync::mpsc;

use super::*;

const PARENT: &str = "00-11111111111111111111111111111111-2222222222222222-01";

fn tracer(port: u16, rate: u32) -> Tracer {
    let file = tempfile::NamedTempFile::new().unwrap();
    let head = "apiVersion: apiserver.config.k8s.io/v1\nkind: TracingConfiguration";
    std::fs::write(
        &file,
        format!("{head}\nendpoint: 127.0.0.1:{port}\nsamplingRatePerMillion: {rate}"),
    )
    .unwrap();
    let options = TracingOptions {
        tracing_config_file: Some(file.path().into()),
    };
    Tracer::new(
        &options,
        Features::default(),
        &Egress::default(),
        "one".into(),
    )
    .unwrap()
    .unwrap()
}

/// Runs a request with one step, and returns the `traceparent` for its webhooks.
fn request(tracer: &Tracer, group: &str) -> String {
    let request = http::Request::get("/apis/apps/v1/namespaces/a/deployments/b/scale")
        .header("traceparent", PARENT);
    let (head, ()) = request.body(()).unwrap().into_parts();
    let (notes, began) = (Notes::default(), Instant::now());
    let traced = Traced {
        head: &head,
        info: &RequestInfo::parse(&head.method, &head.uri),
        user: &User::new("ann", &[group]),
        peer: ([127, 0, 0, 1], 1).into(),
        audit_id: "id",
        began,
    };
    let trace = tracer.begin(traced, &notes);
    notes.spent("sync", began);
    let passed_on = trace.headers["traceparent"].to_str().unwrap().into();
    trace.finish(200, &notes);
    passed_on
}

/// A collector that refuses its first `refusals` calls.
async fn collector(refusals: usize) -> (pintle_peers::Peer, mpsc::Receiver<Vec<Exported>>) {
    let (calls, (sender, received)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel(8));
    let listen = Listen {
        http2_streams: Some(10),
        ..Listen::default()
    };
    let peer = listen.serve(move |question| {
        let (is_refused, sender) = (
            calls.fetch_add(1, Ordering::Relaxed) < refusals,
            sender.clone(),
        );
        async move {
            let batch: ExportTraceServiceRequest = Requests::from(question).next().await.unwrap();
            if is_refused {
                return failure(14, "starting");
            }
            sender
                .send(batch.resource_spans[0].scope_spans[0].spans.clone())
                .await
                .unwrap();
            reply(())
        }
    });
    (peer.await, received)
}

#[tokio::test]
async fn only_privileged_callers_choose_to_be_traced() {
    let (peer, mut received) = collector(0).await;
    let tracer = tracer(peer.port, 0);
    let strangers = request(&tracer, "others");
    assert!(
        strangers.ends_with("-00") && strangers[..35] != PARENT[..35],
        "{strangers}"
    );
    let monitors = request(&tracer, MONITORING);
    assert!(
        monitors.ends_with("-01") && monitors[..35] == PARENT[..35] && monitors != PARENT,
        "{monitors}"
    );
    tracer.flush().await;

    let spans = received.recv().await.unwrap();
    let names = Vec::from_iter(spans.iter().map(|span| span.name.as_str()));
    assert_eq!(
        names,
        [
            "authentication",
            "sync",
            "GET /apis/apps/v1/namespaces/{:namespace}/deployments/{:name}/scale"
        ]
    );
    assert_eq!(spans[1].parent_span_id, spans[2].span_id);
    assert_eq!(spans[2].parent_span_id, [0x22; 8]);
    assert_eq!(spans[2].status.as_ref().map_or(0, |status| status.code), 0);
}

#[tokio::test]
async fn a_batch_is_sent_again_to_a_collector_that_was_not_ready() {
    let (peer, mut received) = collector(1).await;
    let tracer = tracer(peer.port, 1_000_000);
    request(&tracer, "others");
    tracer.provider.force_flush().unwrap();
    let spans = received.recv().await.unwrap();
    assert!(spans[2].parent_span_id.is_empty() && spans[2].links[0].trace_id == [0x11; 16]);

    peer.stop().await;
    request(&tracer, "others");
    tracer.flush().await;
}
