//! Credentials and identities in request headers.

use std::collections::BTreeMap;

use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use pintle_value::Str;

use crate::jose;

/// Browsers cannot set headers on a WebSocket, so they offer the token as a subprotocol.
const WEBSOCKET_PREFIX: &str = "base64url.bearer.authorization.k8s.io.";

/// Removes and returns the bearer token. One that is malformed comes back empty, which nothing accepts.
pub(crate) fn take_token(headers: &mut HeaderMap) -> Option<String> {
    let from_header = headers.remove(AUTHORIZATION).and_then(|header| {
        let text = String::from_utf8_lossy(header.as_bytes());
        let mut words = text.trim().split(' ');
        words
            .next()
            .filter(|scheme| scheme.eq_ignore_ascii_case("bearer"))?;
        words
            .next()
            .filter(|token| !token.is_empty())
            .map(String::from)
    });
    let from_protocols = take_websocket_token(headers);
    from_header.or(from_protocols)
}

fn take_websocket_token(headers: &mut HeaderMap) -> Option<String> {
    headers
        .get(UPGRADE)
        .filter(|upgrade| upgrade.as_bytes().eq_ignore_ascii_case(b"websocket"))?;
    let offered: Vec<_> = header_texts(headers, SEC_WEBSOCKET_PROTOCOL.as_str()).collect();
    let offered = offered
        .iter()
        .flat_map(|line| line.split(','))
        .map(str::trim);
    let (tokens, others): (Vec<_>, Vec<_>) =
        offered.partition(|protocol| protocol.starts_with(WEBSOCKET_PREFIX));
    let token = jose::decode(tokens.first()?.strip_prefix(WEBSOCKET_PREFIX)?)
        .and_then(|bytes| String::from_utf8(bytes).ok());
    headers.insert(
        SEC_WEBSOCKET_PROTOCOL,
        HeaderValue::try_from(others.join(",")).unwrap_or(HeaderValue::from_static("")),
    );
    // The reply must name a protocol, and that must not be the token.
    Some(
        token
            .filter(|_| tokens.len() == 1 && !others.is_empty())
            .unwrap_or_default(),
    )
}

/// All the values of one header.
pub(crate) fn header_texts<'a>(
    headers: &'a HeaderMap,
    name: &str,
) -> impl Iterator<Item = Str> + use<'a> {
    headers
        .get_all(name)
        .into_iter()
        .map(|value| Str::from_utf8_lossy(value.as_bytes()))
}

/// Collects the headers under a lower-case prefix, keyed by the percent-decoded rest of their names.
pub(crate) fn prefixed_headers(
    headers: &HeaderMap,
    prefix: &str,
    extra: &mut BTreeMap<Str, Vec<Str>>,
) {
    for (name, value) in headers {
        if let Some(key) = name.as_str().strip_prefix(prefix) {
            let key = percent_decode_str(key).decode_utf8_lossy();
            extra
                .entry(key.into())
                .or_default()
                .push(Str::from_utf8_lossy(value.as_bytes()));
        }
    }
}

/// Removes the headers under a lower-case prefix.
pub(crate) fn remove_prefixed(headers: &mut HeaderMap, prefix: &str) {
    let names: Vec<_> = headers
        .keys()
        .filter(|name| name.as_str().starts_with(prefix))
        .cloned()
        .collect();
    for name in names {
        headers.remove(name);
    }
}
