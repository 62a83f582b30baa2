//! Posts reviews to the URL or Service of a WebhookClientConfig.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{Request, Uri};
use pintle_net::{
    CallError, Client, ClientOptions, Endpoint, Kubeconfig, Stage, Trust, check_fields,
};
use pintle_value::{Value, json};

use crate::services::{Services, host_name, service_port};

const JSON: &str = "application/json";
const LONGEST_QUOTE: usize = 200;

/// The kubeconfig whose users, named after hosts, say how the server proves itself to webhooks.
#[derive(Clone, Default)]
pub(crate) struct Credentials(Option<Arc<Kubeconfig>>);

impl Credentials {
    /// Reads a WebhookAdmissionConfiguration.
    pub fn from_settings(settings: &Value) -> Result<Self, String> {
        check_fields(settings, "", &["apiVersion", "kind", "kubeConfigFile"])?;
        match settings["kubeConfigFile"].as_str().map(Path::new) {
            Some(path) if path.is_relative() => Err(format!(
                "kubeConfigFile {} must be an absolute path",
                path.display()
            )),
            Some(path) => Kubeconfig::read(path)
                .map(|kubeconfig| Self(Some(kubeconfig.into())))
                .map_err(|error| error.to_string()),
            None => Ok(Self(None)),
        }
    }

    fn for_host(&self, host: &str, port: u16) -> Result<ClientOptions, String> {
        let Some(kubeconfig) = &self.0 else {
            return Ok(ClientOptions::default());
        };
        for name in user_names(host, port)
            .iter()
            .map(String::as_str)
            .chain(kubeconfig.current_user())
        {
            if let Some(options) = kubeconfig.user(name).map_err(|error| error.to_string())? {
                return Ok(options);
            }
        }
        Ok(ClientOptions::default())
    }
}

/// The names that a host's user may have, from the most exact.
pub(crate) fn user_names(host: &str, port: u16) -> Vec<String> {
    let spellings = [
        Some(format!("{host}:{port}")),
        (port == 443).then(|| host.into()),
    ]
    .into_iter()
    .flatten();
    let widened = |name: String| {
        let wildcards: Vec<_> = name
            .match_indices('.')
            .map(|(at, _)| format!("*{}", name.split_at(at).1))
            .collect();
        [name].into_iter().chain(wildcards)
    };
    spellings.flat_map(widened).chain(["*".into()]).collect()
}

/// The path with its empty and dot segments resolved. envtest writes URLs with a doubled slash.
pub(crate) fn clean_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path
        .split('/')
        .filter(|segment| !matches!(*segment, "" | "."))
    {
        if segment == ".." {
            segments.pop();
        } else {
            segments.push(segment);
        }
    }
    format!(
        "/{}{}",
        segments.join("/"),
        if path.ends_with('/') && !segments.is_empty() {
            "/"
        } else {
            ""
        }
    )
}

pub(crate) struct Caller {
    config: Value,
    services: Services,
    credentials: Credentials,
    timeout: Duration,
    /// Made by the first call.
    route: OnceLock<Result<Route, String>>,
}

struct Route {
    client: Client,
    /// `None` for a Service, which is resolved for each call.
    endpoint: Option<Endpoint>,
    path: Uri,
}

impl Caller {
    pub fn new(
        config: &Value,
        services: Services,
        credentials: Credentials,
        timeout: Duration,
    ) -> Self {
        Self {
            config: config.clone(),
            services,
            credentials,
            timeout,
            route: OnceLock::new(),
        }
    }

    /// The URL or the Service's name, for errors.
    pub fn address(&self) -> String {
        self.config["url"]
            .as_str()
            .map_or_else(|| host_name(&self.config["service"]), Into::into)
    }

    fn plan_route(&self) -> Result<Route, String> {
        let service = &self.config["service"];
        let url = self.config["url"]
            .as_str()
            .map(Endpoint::from_url)
            .transpose()?;
        let (options, path) = match &url {
            Some((endpoint, uri)) => (
                self.credentials.for_host(&endpoint.host, endpoint.port)?,
                uri.path(),
            ),
            None => (
                self.credentials
                    .for_host(&host_name(service), service_port(service))?,
                service["path"].text(),
            ),
        };
        let path = Uri::try_from(format!(
            "{}?timeout={}s",
            clean_path(path),
            self.timeout.as_secs()
        ))
        .map_err(|error| error.to_string())?;
        let trust = Trust::from_bundle(
            &BASE64_STANDARD
                .decode(self.config["caBundle"].text())
                .unwrap_or_default(),
        )
        .map_err(|problem| format!("caBundle: {problem}"))?;
        // Behind a cluster IP, one HTTP/2 connection would send every call to the same pod.
        let client = Client::new(ClientOptions {
            trust,
            http1_only: url.is_none(),
            ..options
        });
        Ok(Route {
            client,
            endpoint: url.map(|(endpoint, _)| endpoint),
            path,
        })
    }

    pub fn bad_reply(&self, problem: impl std::fmt::Display) -> CallError {
        CallError::new(Stage::Reply, self.address(), problem)
    }

    /// Posts a review, and returns the one that comes back.
    pub async fn call(&self, review: &Value) -> Result<Value, CallError> {
        let route = self
            .route
            .get_or_init(|| self.plan_route())
            .as_ref()
            .map_err(|problem| CallError::new(Stage::Tls, self.address(), problem))?;
        let endpoint = route
            .endpoint
            .clone()
            .map_or_else(|| self.services.resolve(&self.config["service"]), Ok)?;
        let mut request = Request::post(route.path.clone())
            .header(CONTENT_TYPE, JSON)
            .header(ACCEPT, JSON);
        if route.endpoint.is_none() {
            // The Service's own name and port, wherever the call is routed.
            let service = &self.config["service"];
            request = request.header(
                HOST,
                format!("{}:{}", host_name(service), service_port(service)),
            );
        }
        let request = request
            .body(json::to_vec(review).into())
            .map_err(|error| CallError::new(Stage::Request, self.address(), error))?;
        let posted = route.client.call(&endpoint, request, self.timeout).await;
        let reply = posted.map_err(|error| self.diagnose(error))?;
        if !reply.status.is_success() {
            let said: String = String::from_utf8_lossy(&reply.body)
                .chars()
                .take(LONGEST_QUOTE)
                .collect();
            return Err(self.bad_reply(format_args!(
                "it answered {}: {:?}",
                reply.status,
                said.trim()
            )));
        }
        json::parse(&reply.body)
            .map_err(|error| self.bad_reply(format_args!("it is not JSON: {error}")))
    }

    /// A cluster IP that refuses or never answers usually has nothing behind it.
    fn diagnose(&self, error: CallError) -> CallError {
        let could_be_empty = matches!(error.stage, Stage::Connect | Stage::Timeout);
        match self
            .config
            .get("service")
            .filter(|_| could_be_empty)
            .and_then(|service| self.services.obstacle(service))
        {
            Some((_, obstacle)) => CallError::new(
                Stage::Endpoints,
                error.address,
                format_args!("{obstacle}: {}", error.detail),
            ),
            None => error,
        }
    }
}
