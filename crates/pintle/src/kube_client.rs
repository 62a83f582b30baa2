//! The transport under a test server's `kube::Client`s. It is the server's own HTTP client, so
//! that `kube` needs no TLS feature and rustls no process-wide provider.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use http_body_util::BodyExt;
use pintle_net::{Body, CallError, Client, ClientOptions, Endpoint, Identity, Reloaded, Trust};
use pintle_value::{Value, json};

use crate::Error;
use pintle_local::Local;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const INSTALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Sends requests to one server, with its administrator's certificate.
#[derive(Clone)]
pub(crate) struct Connector {
    client: Client,
    endpoint: Endpoint,
    impersonation: HeaderMap,
}

impl Connector {
    pub fn new(local: &Local) -> Result<Connector, Error> {
        let identity = Identity::from_pem(
            local.admin.certificate.as_bytes(),
            local.admin.key.as_bytes(),
        )
        .map_err(Error::new)?;
        let trust = Trust::from_bundle(local.root_ca.as_bytes()).map_err(Error::new)?;
        // A connection for each open watch, so that a stream which a test leaves unread holds up no other.
        let options = ClientOptions {
            trust,
            identity: Some(Reloaded::fixed(identity)),
            http1_only: true,
            ..ClientOptions::default()
        };
        let endpoint = Endpoint::https(&local.address.ip().to_string(), local.address.port());
        Ok(Connector {
            client: Client::new(options),
            endpoint,
            impersonation: HeaderMap::new(),
        })
    }

    pub fn impersonating(&self, user: &str, groups: &[&str]) -> Result<Connector, Error> {
        let mut impersonation = HeaderMap::new();
        for (header, name) in groups
            .iter()
            .map(|group| ("impersonate-group", *group))
            .chain([("impersonate-user", user)])
        {
            let value = HeaderValue::try_from(name)
                .ok()
                .filter(|value| !value.is_empty());
            impersonation.append(
                header,
                value.ok_or_else(|| {
                    Error::new(format_args!(
                        "{name:?} cannot be the name of a user or a group"
                    ))
                })?,
            );
        }
        Ok(Connector {
            impersonation,
            ..self.clone()
        })
    }

    /// Creates a CRD, and waits until its kind is served.
    pub async fn install(&self, definition: &Value) -> Result<(), Error> {
        let path = Uri::from_static(DEFINITIONS);
        let body = json::to_vec(definition).into();
        let reply = self
            .client
            .post_json(&self.endpoint, path, body, INSTALL_TIMEOUT)
            .await
            .map_err(Error::new)?;
        let answer = json::parse(&reply.body).unwrap_or_default();
        if !reply.status.is_success() {
            return Err(Error::new(answer["message"].text()));
        }
        tokio::time::timeout(INSTALL_TIMEOUT, self.established(answer.name()))
            .await
            .map_err(Error::new)?
    }

    async fn established(&self, name: &str) -> Result<(), Error> {
        let path = format!("{DEFINITIONS}?watch=1&fieldSelector=metadata.name%3D{name}");
        let request = Request::get(path)
            .body(pintle_net::full(""))
            .map_err(Error::new)?;
        let reply = self.client.send(&self.endpoint, request).await;
        let mut events = reply.map_err(Error::new)?.into_body();
        let mut unread = Vec::new();
        while let Some(frame) = events.frame().await {
            unread.extend(frame.map_err(Error::new)?.into_data().unwrap_or_default());
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = unread.drain(..=end).collect();
                let event = json::parse(&line).map_err(Error::new)?;
                if let Some(verdict) = verdict(&event["object"]) {
                    return verdict;
                }
            }
        }
        Err(Error::new("it was never established"))
    }
}

/// `None` until the server has judged the CRD's names.
fn verdict(definition: &Value) -> Option<Result<(), Error>> {
    let conditions = definition["status"]["conditions"].items();
    let names = conditions
        .iter()
        .find(|condition| condition["type"] == "NamesAccepted")?;
    // The write that accepts the names also establishes it.
    Some(match names["status"].text() {
        "True" => Ok(()),
        _ => Err(Error::new(names["message"].text())),
    })
}

impl tower_service::Service<Request<kube::client::Body>> for Connector {
    type Response = Response<Body>;
    type Error = CallError;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, CallError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), CallError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<kube::client::Body>) -> Self::Future {
        let Connector {
            client,
            endpoint,
            impersonation,
        } = self.clone();
        let mut request = request.map(|body| body.map_err(Into::into).boxed_unsync());
        request.headers_mut().extend(impersonation);
        Box::pin(async move {
            Ok(client
                .send(&endpoint, request)
                .await?
                .map(|body| body.map_err(Into::into).boxed_unsync()))
        })
    }
}
