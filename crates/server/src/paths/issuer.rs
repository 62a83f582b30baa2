//! What others need to verify this server's tokens: the OpenID discovery document and the keys.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use http::header::CACHE_CONTROL;
use pintle_auth::Auth;
use pintle_rest::reply::{self, Response};
use pintle_value::json;

pub(super) const DISCOVERY: &str = "/.well-known/openid-configuration";
pub(super) const KEYS: &str = "/openid/v1/jwks";

pub(crate) struct Issuer {
    auth: Arc<Auth>,
    /// The host and port at which others reach this server.
    address: String,
}

impl Issuer {
    pub fn new(auth: Arc<Auth>, external_hostname: &str, advertised: SocketAddr) -> Issuer {
        let address = match external_hostname {
            "" => advertised.to_string(),
            host => with_port(host, advertised.port()),
        };
        Issuer { auth, address }
    }

    pub(super) async fn serve(&self, path: &str) -> Option<Response> {
        let path = path.trim_end_matches('/');
        [DISCOVERY, KEYS].contains(&path).then_some(())?;
        let documents = self
            .auth
            .authenticator
            .service_accounts()
            .documents(&self.address)
            .await?;
        let (content_type, document) = match path {
            DISCOVERY => ("application/json", documents.discovery),
            _ => ("application/jwk-set+json", documents.key_set),
        };
        let mut response =
            reply::with_body(200, content_type, Bytes::from(json::to_vec(&document)));
        response.headers_mut().insert(
            CACHE_CONTROL,
            HeaderValue::try_from(format!("public, max-age={}", documents.max_age.as_secs()))
                .ok()?,
        );
        Some(response)
    }
}

/// `--external-hostname` may have a port of its own, as a load balancer's does.
fn with_port(host: &str, port: u16) -> String {
    match host.parse::<IpAddr>() {
        Ok(address) => SocketAddr::new(address, port).to_string(),
        Err(_) if host.contains(':') && !host.ends_with(']') => host.into(),
        Err(_) => format!("{host}:{port}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_external_host_gets_one_port() {
        for (host, expected) in [
            ("example.com", "example.com:6443"),
            ("example.com:443", "example.com:443"),
            ("2001:db8::1", "[2001:db8::1]:6443"),
            ("[2001:db8::1]:443", "[2001:db8::1]:443"),
        ] {
            assert_eq!(super::with_port(host, 6443), expected);
        }
    }
}
