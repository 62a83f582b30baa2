//! Posts reviews to the URL or Service of a WebhookClientConfig.

use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pintle_net::{
    CallError, CallStage, Client, ClientOptions, Endpoint, JsonShape, Kubeconfig, Trust,
    check_fields, clean_path, decode_base64,
};
use pintle_value::{Value, json};

use crate::services::{Services, host_name, service_port};

/// Webhooks and their gateways tell kube-apiserver's calls by this.
const AGENT: &str = "kube-apiserver-admission";
const LONGEST_QUOTE: usize = 200;
const ESCAPED_IN_PATHS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const ENVELOPE: JsonShape = JsonShape::Object(&[
    ("apiVersion", JsonShape::Text),
    ("kind", JsonShape::Text),
    ("request", JsonShape::Object(&[])),
    ("response", JsonShape::Object(&[])),
]);

/// The kubeconfig whose users, named after hosts, say how the server proves itself to webhooks.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    kubeconfig: Option<Arc<Kubeconfig>>,
    /// Whether the current context's user serves for hosts that have none of their own.
    has_fallback: bool,
}

impl Credentials {
    /// Reads a WebhookAdmissionConfiguration.
    pub fn from_settings(settings: &Value) -> Result<Self, String> {
        check_fields(settings, "", &["apiVersion", "kind", "kubeConfigFile"])?;
        match settings["kubeConfigFile"]
            .as_str()
            .filter(|path| !path.is_empty())
            .map(Path::new)
        {
            Some(path) if path.is_relative() => Err(format!(
                "kubeConfigFile {} must be an absolute path",
                path.display()
            )),
            Some(path) => Kubeconfig::read(path)
                .map(|kubeconfig| Self {
                    kubeconfig: Some(kubeconfig.into()),
                    has_fallback: true,
                })
                .map_err(|error| error.to_string()),
            None => Ok(Self::default()),
        }
    }

    /// For conversion webhooks, which no flag configures: the first file of `KUBECONFIG`. Its current
    /// user is left out, since on a workstation that is someone's key to another cluster.
    pub fn from_environment() -> Self {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let path = std::env::split_paths(&listed).find(|path| path.is_file());
        let read = |path: std::path::PathBuf| {
            let warn = |error: &_| tracing::warn!(%error, "conversion webhooks are called without the credentials of KUBECONFIG");
            Kubeconfig::read(&path).inspect_err(warn).ok()
        };
        Self {
            kubeconfig: path.and_then(read).map(Arc::new),
            has_fallback: false,
        }
    }

    fn for_host(&self, host: &str, port: u16) -> Result<ClientOptions, String> {
        let Some(kubeconfig) = &self.kubeconfig else {
            return Ok(ClientOptions::default());
        };
        for name in user_names(host, port)
            .iter()
            .map(String::as_str)
            .chain(kubeconfig.current_user().filter(|_| self.has_fallback))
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

    /// The URL that is called, which for a Service has its name.
    fn url(&self) -> String {
        let service = &self.config["service"];
        let (origin, path) = match self.config["url"].as_str() {
            Some(url) => {
                let end = url
                    .match_indices('/')
                    .nth(2)
                    .map_or(url.len(), |(at, _)| at);
                (url[..end].into(), &url[end..])
            }
            None => (
                format!("https://{}:{}", host_name(service), service_port(service)),
                service["path"].text(),
            ),
        };
        // envtest writes URLs with a doubled slash.
        let path = clean_path(path);
        let path = utf8_percent_encode(&path, ESCAPED_IN_PATHS);
        format!("{origin}{path}?timeout={}s", self.timeout.as_secs())
    }

    /// A failure in the form that programs such as cert-manager's start-up check take apart.
    pub fn explain(&self, error: &CallError) -> String {
        let CallError {
            stage,
            address,
            detail,
        } = error;
        format!("Post {:?}: {detail} [{stage}, {address}]", self.url())
    }

    /// The URL or the Service's name, for errors.
    fn address(&self) -> String {
        self.config["url"]
            .as_str()
            .map_or_else(|| host_name(&self.config["service"]), Into::into)
    }

    fn plan_route(&self) -> Result<Route, String> {
        let (named, path) = Endpoint::from_url(&self.url())?;
        let is_service = self.config["url"].as_str().is_none();
        let mut options = self.credentials.for_host(&named.host, named.port)?;
        options
            .headers
            .insert(USER_AGENT, HeaderValue::from_static(AGENT));
        let bundle = decode_base64(&self.config["caBundle"]).ok_or("caBundle is not base64")?;
        let is_local = named.host == "localhost"
            || named
                .host
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback());
        let egress = self.services.egress();
        let client = Client::new(ClientOptions {
            trust: Trust::from_bundle(&bundle).map_err(|problem| format!("caBundle: {problem}"))?,
            tunnel: if is_service {
                &egress.cluster
            } else {
                &egress.control_plane
            }
            .clone(),
            // Behind a load balancer, one HTTP/2 connection would send every call to the same pod.
            http1_only: !is_local,
            ..options
        });
        Ok(Route {
            client,
            endpoint: (!is_service).then_some(named),
            path,
        })
    }

    pub fn bad_reply(&self, problem: impl std::fmt::Display) -> CallError {
        CallError::new(CallStage::Reply, self.address(), problem)
    }

    /// Posts a review, and returns the `response` of the one that comes back, which must have this shape.
    pub async fn call(&self, review: &Value, response: &JsonShape) -> Result<Value, CallError> {
        let route = self
            .route
            .get_or_init(|| self.plan_route())
            .as_ref()
            .map_err(|problem| CallError::new(CallStage::Tls, self.address(), problem))?;
        let service = &self.config["service"];
        let endpoint = match &route.endpoint {
            Some(endpoint) => endpoint.clone(),
            None => (self.services.resolve(service)?)
                .standing_for(&host_name(service), service_port(service)),
        };
        let body = json::to_vec(review).into();
        let posted = route
            .client
            .post_json(&endpoint, route.path.clone(), body, self.timeout);
        let reply = posted.await.map_err(|error| self.diagnose(error))?;
        if !reply.is_success() {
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
        let answer = json::parse_reply(&reply.body)
            .map_err(|error| self.bad_reply(format_args!("it is not JSON: {error}")))?;
        response_to(review, &answer, response)
            .cloned()
            .map_err(|problem| self.bad_reply(problem))
    }

    /// A cluster IP that refuses or never answers usually has nothing behind it.
    fn diagnose(&self, error: CallError) -> CallError {
        let could_be_empty = matches!(error.stage, CallStage::Connect | CallStage::Timeout);
        match self
            .config
            .get("service")
            .filter(|_| could_be_empty)
            .and_then(|service| self.services.obstacle(service))
        {
            Some((_, obstacle)) => CallError::new(
                CallStage::Endpoints,
                error.address,
                format_args!("{obstacle}: {}", error.detail),
            ),
            None => error,
        }
    }
}

/// The response in a webhook's answer. v1 must repeat the review's type and uid. v1beta1 may leave
/// its type out, but not give another.
pub(crate) fn response_to<'a>(
    review: &Value,
    answer: &'a Value,
    shape: &JsonShape,
) -> Result<&'a Value, String> {
    ENVELOPE.check(answer)?;
    let (response, is_strict) = (&answer["response"], review.api_version().ends_with("/v1"));
    if response.is_null() {
        return Err("webhook response was absent".into());
    }
    shape
        .check(response)
        .map_err(|problem| format!("in its response, {problem}"))?;
    for (field, sent, got) in [
        ("apiVersion", review, answer),
        ("kind", review, answer),
        ("uid", &review["request"], response),
    ] {
        let is_checked = is_strict || (field != "uid" && !got[field].is_zero());
        if is_checked && sent[field] != got[field] {
            return Err(format!(
                "its {field} is {}, not {}",
                got[field], sent[field]
            ));
        }
    }
    Ok(response)
}
