//! The transport under a test server's `kube::Client`s. It is the server's own HTTP client, so
//! that `kube` needs no TLS feature and rustls no process-wide provider.

use std::pin::Pin;
use std::task::{Context, Poll};

use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::BodyExt;
use pintle_local::Admin;
use pintle_net::{Body, CallError};

use crate::error::Error;

/// Sends requests as the administrator, or as someone whom they impersonate.
#[derive(Clone)]
pub(crate) struct Connector {
    pub admin: Admin,
    impersonation: HeaderMap,
}

impl Connector {
    pub fn new(admin: Admin) -> Connector {
        Connector {
            admin,
            impersonation: HeaderMap::new(),
        }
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
            admin: Admin { client, endpoint },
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
