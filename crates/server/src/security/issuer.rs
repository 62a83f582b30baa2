//! What others need to verify this server's tokens: the OpenID discovery document and the keys.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use http::HeaderValue;
use http::header::CACHE_CONTROL;
use pintle_request::BoxFuture;
use pintle_value::{Status, json};

use crate::call::Call;
use crate::reply::{self, Response};
use crate::routes::PathHandler;
use crate::setup::Setup;

const DISCOVERY: &str = "/.well-known/openid-configuration";
const KEYS: &str = "/openid/v1/jwks";

pub(super) fn install(setup: &mut Setup) {
    setup.handle_path(DISCOVERY, Issuer);
    setup.handle_path(KEYS, Issuer);
}

struct Issuer;

impl PathHandler for Issuer {
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async { Ok(document(call).unwrap_or_else(reply::page_not_found)) })
    }
}

fn document(call: &Call) -> Option<Response> {
    let core = &call.core;
    let accounts = call.core.security.auth.authenticator.service_accounts();
    let address = match core.options.serving.external_hostname.as_str() {
        "" => SocketAddr::new(core.advertised, core.address.port()).to_string(),
        host => with_port(host, core.address.port()),
    };
    let (content_type, document) = match call.info.path.trim_end_matches('/') {
        DISCOVERY => ("application/json", accounts.discovery(&address)?),
        KEYS => ("application/jwk-set+json", accounts.key_set()?),
        _ => return None,
    };
    let mut response = reply::with_body(200, content_type, Bytes::from(json::to_vec(&document)));
    response.headers_mut().insert(
        CACHE_CONTROL,
        HeaderValue::from_static("public, max-age=3600"),
    );
    Some(response)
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
