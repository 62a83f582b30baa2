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
use crate::local::Local;

const CREATE_TIMEOUT: Duration = Duration::from_secs(60);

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

    pub async fn create(&self, collection: &'static str, object: &Value) -> Result<(), Error> {
        let (path, body) = (Uri::from_static(collection), json::to_vec(object).into());
        let reply = self
            .client
            .post_json(&self.endpoint, path, body, CREATE_TIMEOUT)
            .await
            .map_err(Error::new)?;
        if reply.status.is_success() {
            Ok(())
        } else {
            Err(Error::new(
                json::parse(&reply.body).unwrap_or_default()["message"].text(),
            ))
        }
    }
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
