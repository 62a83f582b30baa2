//! Sends batches of spans to the collector, by OTLP over gRPC.
//!
//! The SDK's thread makes the batches and only queues them, so a collector that is slow or away
//! holds up neither a request nor a shutdown. What does not fit the queue is dropped.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use pintle_net::grpc::{Channel, Code};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::config::FLAG;

const METHOD: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const QUEUED_BATCHES: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses before a batch is sent again.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_secs(2),
    Duration::from_secs(10),
];

#[derive(Debug)]
pub(crate) struct Exporter {
    queue: mpsc::Sender<ExportTraceServiceRequest>,
    resource: ResourceAttributesWithSchema,
}

impl Exporter {
    /// Also returns its task, which ends when the exporter is gone and the queue is empty.
    pub fn start(channel: Channel, resource: &Resource) -> (Self, JoinHandle<()>) {
        let (queue, batches) = mpsc::channel(QUEUED_BATCHES);
        let resource = resource.into();
        (
            Self { queue, resource },
            tokio::spawn(send_all(channel, batches)),
        )
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let resource_spans = group_spans_by_resource_and_scope(batch, &self.resource);
        let queued = self
            .queue
            .try_send(ExportTraceServiceRequest { resource_spans });
        queued.map_err(|error| OTelSdkError::InternalFailure(error.to_string()))
    }
}

/// The first of a run of failures is logged, and so is its end.
async fn send_all(channel: Channel, mut batches: mpsc::Receiver<ExportTraceServiceRequest>) {
    let (collector, mut is_failing) = (channel.endpoint(), false);
    while let Some(batch) = batches.recv().await {
        let mut pauses = PAUSES.into_iter();
        loop {
            let call = channel.unary::<ExportTraceServiceResponse>(METHOD, &batch, &[]);
            let (error, may_pass) = match timeout(TIMEOUT, call).await {
                Ok(Ok(_)) => {
                    if std::mem::take(&mut is_failing) {
                        tracing::info!("the collector at {collector} takes traces again");
                    }
                    break;
                }
                Ok(Err(error)) => (
                    error.message,
                    [Code::UNAVAILABLE, Code::DEADLINE_EXCEEDED].contains(&error.code),
                ),
                Err(_) => (format!("no answer within {TIMEOUT:?}"), true),
            };
            if !std::mem::replace(&mut is_failing, true) {
                tracing::warn!(error, "traces cannot be sent to {collector} ({FLAG})");
            }
            match pauses.next().filter(|_| may_pass && !batches.is_closed()) {
                Some(pause) => sleep(pause).await,
                None => break,
            }
        }
    }
}
