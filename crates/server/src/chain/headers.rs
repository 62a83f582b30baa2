//! The headers that every reply gets.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, CACHE_CONTROL, ORIGIN,
    STRICT_TRANSPORT_SECURITY, WARNING,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use pintle_rest::Call;
use pintle_value::go_regex;

use crate::options::ServingOptions;

pub(crate) const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

/// Past this many characters of warnings in all, each is cut to [`CUT_WARNING_CHARS`] and the last are dropped.
const MAX_WARNING_CHARS: usize = 4096;
const CUT_WARNING_CHARS: usize = 256;

/// The headers that flags ask for.
pub(crate) struct ReplyHeaders {
    allowed_origins: Vec<go_regex::Regex>,
    transport_security: Option<HeaderValue>,
}

impl ReplyHeaders {
    pub fn new(options: &ServingOptions) -> Result<ReplyHeaders, String> {
        let origin = |pattern: &String| {
            go_regex::compile(pattern)
                .map_err(|error| format!("--cors-allowed-origins: {pattern:?}: {error}"))
        };
        let directives = &options.strict_transport_security_directives;
        let is_known = |directive: &&String| {
            directive.starts_with("max-age=")
                || ["includeSubDomains", "preload"].contains(&directive.as_str())
        };
        if let Some(unknown) = directives.iter().find(|directive| !is_known(directive)) {
            return Err(format!(
                "--strict-transport-security-directives: {unknown:?} is not max-age=N, \
                 includeSubDomains or preload"
            ));
        }
        let transport_security = (!directives.is_empty())
            .then(|| HeaderValue::try_from(directives.join("; ")))
            .transpose();
        Ok(ReplyHeaders {
            allowed_origins: options
                .cors_allowed_origins
                .iter()
                .map(origin)
                .collect::<Result<_, _>>()?,
            transport_security: transport_security
                .map_err(|error| format!("--strict-transport-security-directives: {error}"))?,
        })
    }

    fn allowed_origin<'a>(&self, call: &'a Call) -> Option<&'a HeaderValue> {
        self.allowed_origins
            .iter()
            .any(|pattern| pattern.is_match(call.header(ORIGIN)))
            .then(|| call.head.headers.get(ORIGIN))?
    }

    /// Whether this is a browser asking, without credentials, if a page may call the API, and it may.
    pub fn is_allowed_preflight(&self, call: &Call) -> bool {
        call.head.method == Method::OPTIONS && self.allowed_origin(call).is_some()
    }

    pub fn add(&self, call: &Call, headers: &mut HeaderMap) {
        headers
            .entry(CACHE_CONTROL)
            .or_insert(HeaderValue::from_static("no-cache, private"));
        if let Ok(mut id) = HeaderValue::try_from(call.audit_id.as_str()) {
            // It never repeats, and would push the headers that do out of HTTP/2's table.
            id.set_sensitive(true);
            headers.insert(AUDIT_ID, id);
        }
        headers.extend(
            self.transport_security
                .clone()
                .map(|value| (STRICT_TRANSPORT_SECURITY, value)),
        );
        if let Some(origin) = self.allowed_origin(call) {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            for (name, value) in [
                (
                    ACCESS_CONTROL_ALLOW_METHODS,
                    "POST, GET, OPTIONS, PUT, DELETE, PATCH",
                ),
                (
                    ACCESS_CONTROL_ALLOW_HEADERS,
                    "Content-Type, Content-Length, Accept-Encoding, X-CSRF-Token, Authorization, \
                     X-Requested-With, If-Modified-Since",
                ),
                (ACCESS_CONTROL_EXPOSE_HEADERS, "Date"),
                (ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"),
            ] {
                headers.insert(name, HeaderValue::from_static(value));
            }
        }
        for warning in warning_headers(&call.notes.take_warnings()) {
            headers.append(WARNING, warning);
        }
    }
}

/// A warning with control characters is left out, so that nobody's text can end a header or drive a terminal.
fn warning_headers(warnings: &[String]) -> Vec<HeaderValue> {
    let is_too_much = warnings
        .iter()
        .map(|warning| warning.chars().count())
        .sum::<usize>()
        > MAX_WARNING_CHARS;
    let longest = if is_too_much {
        CUT_WARNING_CHARS
    } else {
        MAX_WARNING_CHARS
    };
    let mut room = MAX_WARNING_CHARS;
    let printable = warnings
        .iter()
        .filter(|warning| !warning.contains(char::is_control));
    printable
        .map_while(|warning| {
            let text: String = warning.chars().take(longest).collect();
            (room > 0).then(|| room = room.saturating_sub(text.chars().count()))?;
            HeaderValue::try_from(format!(
                "299 - \"{}\"",
                text.replace('\\', r"\\").replace('"', "\\\"")
            ))
            .ok()
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_quoted_and_bounded() {
        assert_eq!(
            warning_headers(&[r#"a "b" \"#.into(), "x\r\nSet-Cookie: y".into()]),
            [r#"299 - "a \"b\" \\""#]
        );
        let many = warning_headers(&vec!["w".repeat(1000); 100]);
        assert_eq!((many.len(), many[0].len()), (16, 256 + 8));
    }
}
