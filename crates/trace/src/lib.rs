//! OpenTelemetry traces: a span for each sampled request, and one inside it for each of its steps.

mod config;
mod export;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};

use http::header::USER_AGENT;
use http::request::Parts;
use http::{HeaderMap, HeaderName};
use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry::trace::{
    Link, Span, SpanKind, Status, TraceContextExt, Tracer as _, TracerProvider,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};
use parking_lot::Mutex;
use pintle_net::grpc::Channel;
use pintle_net::{Client, ClientOptions, ConfigError, Egress, read_config};
use pintle_release::{Features, Gate};
use pintle_request::{Notes, RequestInfo, User};
use tokio::task::JoinHandle;

pub use self::config::TracingOptions;
use self::config::{Config, FLAG};
use self::export::Exporter;

const PROPAGATED: [&str; 3] = ["traceparent", "tracestate", "baggage"];
const MONITORING: &str = "system:monitoring";
/// Shutdown waits this long for the last spans.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Decides which requests are traced, and sends their spans to a collector.
pub struct Tracer {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    propagator: TextMapCompositePropagator,
    sending: Mutex<Option<JoinHandle<()>>>,
}

/// A request whose sender is known.
#[derive(Clone, Copy)]
pub struct Traced<'a> {
    /// Its method, URL and headers.
    pub head: &'a Parts,
    /// What they ask for.
    pub info: &'a RequestInfo,
    /// Who sent it, before any impersonation.
    pub user: &'a User,
    /// Where its connection comes from.
    pub peer: SocketAddr,
    /// Its `Audit-ID`.
    pub audit_id: &'a str,
    /// When it came.
    pub began: Instant,
}

/// One request's span. If it is dropped unfinished, the span ends as that of an abandoned request.
pub struct Trace {
    tracer: SdkTracer,
    context: Context,
    /// The headers that pass the trace on to webhooks.
    pub headers: HeaderMap,
}

impl Tracer {
    /// `None` unless the options name a configuration. It needs a tokio runtime, and connects only
    /// when it has spans. `instance` tells this server from its peers.
    pub fn new(
        options: &TracingOptions,
        features: Features,
        egress: &Egress,
        instance: String,
    ) -> Result<Option<Self>, ConfigError> {
        let Some(path) = &options.tracing_config_file else {
            return Ok(None);
        };
        if !features.has(Gate::APIServerTracing) {
            return Err(ConfigError(format!(
                "{FLAG} needs the feature gate APIServerTracing"
            )));
        }
        let parse = |config| Config::parse(&config, |name| std::env::var(name).ok());
        let config = read_config(path)
            .and_then(|config| parse(config).map_err(|problem| ConfigError::in_file(path, problem)))
            .map_err(|error| ConfigError(format!("{FLAG}: {error}")))?;
        let client = Client::new(ClientOptions {
            http2_only: true,
            headers: config.headers,
            tunnel: egress.control_plane.clone(),
            ..ClientOptions::default()
        });
        let resource = Resource::builder_empty()
            .with_service_name("apiserver")
            .with_attribute(KeyValue::new("service.instance.id", instance))
            .build();
        let (exporter, sending) =
            Exporter::start(Channel::new(client, config.collector), &resource);
        let provider = SdkTracerProvider::builder()
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(
                config.share,
            ))))
            .with_resource(resource)
            .with_batch_exporter(exporter)
            .build();
        Ok(Some(Self {
            tracer: provider.tracer("pintle"),
            provider,
            propagator: TextMapCompositePropagator::new(vec![
                Box::new(TraceContextPropagator::new()),
                Box::new(BaggagePropagator::new()),
            ]),
            sending: Mutex::new(Some(sending)),
        }))
    }

    /// Opens a request's span, and has its notes keep their steps if it is sampled.
    pub fn begin(&self, request: Traced<'_>, notes: &Notes) -> Trace {
        let header = |name: &str| request.head.headers.get(name)?.to_str().ok();
        let carried = PROPAGATED
            .into_iter()
            .filter_map(|name| Some((name.into(), header(name)?.into())));
        let callers = self.propagator.extract_with_context(
            &Context::new(),
            &HashMap::<String, String>::from_iter(carried),
        );
        let mut builder = self
            .tracer
            .span_builder(name_of(request))
            .with_kind(SpanKind::Server)
            .with_start_time(wall(request.began));
        // A parent decides on sampling, so a stranger's trace is only linked to.
        let parent = if request.user.is_in(User::MASTERS) || request.user.is_in(MONITORING) {
            callers
        } else {
            let theirs =
                Some(callers.span().span_context().clone()).filter(|theirs| theirs.is_valid());
            builder = builder.with_links(theirs.map(Link::with_context).into_iter().collect());
            Context::new()
        };
        let mut span = self.tracer.build_with_context(builder, &parent);
        if span.is_recording() {
            let target = request
                .head
                .uri
                .path_and_query()
                .map_or("/", |target| target.as_str());
            span.set_attributes([
                KeyValue::new("http.request.method", request.head.method.to_string()),
                KeyValue::new("http.target", target.to_owned()),
                KeyValue::new("network.peer.address", request.peer.ip().to_string()),
                KeyValue::new(
                    "user_agent.original",
                    header(USER_AGENT.as_str()).unwrap_or_default().to_owned(),
                ),
                KeyValue::new("audit-id", request.audit_id.to_owned()),
            ]);
            notes.keep_timeline();
            notes.spent("authentication", request.began);
        }
        let (context, mut carried) = (parent.with_span(span), HashMap::new());
        self.propagator.inject_context(&context, &mut carried);
        let header = |(name, text): (String, String)| {
            Some((HeaderName::try_from(name).ok()?, text.try_into().ok()?))
        };
        Trace {
            tracer: self.tracer.clone(),
            headers: carried
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .filter_map(header)
                .collect(),
            context,
        }
    }

    /// Sends the spans that wait for a batch, and takes no more.
    pub async fn flush(&self) {
        let (provider, sending) = (self.provider.clone(), self.sending.lock().take());
        let flushed = async {
            let _already = tokio::task::spawn_blocking(move || provider.shutdown()).await;
            sending?.await.ok()
        };
        if tokio::time::timeout(FLUSH_TIMEOUT, flushed).await.is_err() {
            tracing::warn!("the last traces could not be sent in time ({FLAG})");
        }
    }
}

impl Trace {
    /// Whether anything is kept of it.
    pub fn is_sampled(&self) -> bool {
        self.context.span().is_recording()
    }

    /// Ends the span, once the reply has been sent.
    pub fn finish(self, code: u16, notes: &Notes) {
        for (step, began, time) in notes.take_timeline() {
            let start = wall(began);
            let builder = self
                .tracer
                .span_builder(step.to_string())
                .with_start_time(start);
            self.tracer
                .build_with_context(builder, &self.context)
                .end_with_timestamp(start + time);
        }
        let span = self.context.span();
        span.set_attribute(KeyValue::new("http.response.status_code", i64::from(code)));
        if code >= 500 {
            span.set_status(Status::error(""));
        }
        span.end();
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.context
            .span()
            .set_status(Status::error("the client went away"));
    }
}

fn wall(moment: Instant) -> SystemTime {
    SystemTime::now() - moment.elapsed()
}

/// The method and the route, without the names of namespaces and objects, as kube-apiserver has it.
fn name_of(Traced { head, info, .. }: Traced<'_>) -> String {
    if !info.is_resource() {
        return head.method.to_string();
    }
    let given = |text: &str, shown| if text.is_empty() { "" } else { shown };
    let parts = [
        if info.group.is_empty() { "api" } else { "apis" },
        &info.group,
        &info.version,
        given(&info.namespace, "namespaces/{:namespace}"),
        &info.resource,
        given(&info.name, "{:name}"),
        &info.subresource,
    ];
    let route = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
    format!("{} /{}", head.method, route.join("/"))
}
