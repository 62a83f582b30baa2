//! Keeps the redirects and links of a proxied page under the proxy's path.

use std::io::Read;

use flate2::read::GzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Response};
use pintle_net::Body;
use pintle_value::Status;

use crate::relay::read_up_to;

const LARGEST_PAGE: usize = 16 << 20;
const LINK_ATTRIBUTES: &[&str] = &[
    "action",
    "background",
    "cite",
    "codebase",
    "data",
    "formaction",
    "href",
    "icon",
    "longdesc",
    "manifest",
    "poster",
    "src",
    "usemap",
];

pub(crate) struct Links<'a> {
    /// The proxy's path, without a final slash.
    pub prefix: &'a str,
    /// The host and port by which the target knows itself.
    pub host: &'a str,
}

impl Links<'_> {
    /// The link as the client must follow it, if that differs.
    fn rebase(&self, link: &str) -> Option<String> {
        let own = ["http://", "https://", "//"]
            .iter()
            .find_map(|scheme| link.strip_prefix(scheme)?.strip_prefix(self.host));
        let path = own.unwrap_or(link);
        (path.starts_with('/') && !path.starts_with("//")).then(|| {
            if path.starts_with(self.prefix) {
                path.into()
            } else {
                format!("{}{path}", self.prefix)
            }
        })
    }

    pub async fn rewrite(&self, mut response: Response<Body>) -> Result<Response<Body>, Status> {
        let headers = response.headers_mut();
        let header = |name| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or("")
        };
        let location = self
            .rebase(header(LOCATION))
            .and_then(|location| HeaderValue::try_from(location).ok());
        let is_page = header(CONTENT_TYPE).starts_with("text/html");
        let is_zipped = header(CONTENT_ENCODING) == "gzip";
        let is_readable = is_zipped || header(CONTENT_ENCODING).is_empty();
        if let Some(location) = location {
            headers.insert(LOCATION, location);
        }
        if !is_page || !is_readable {
            return Ok(response);
        }
        let (mut parts, body) = response.into_parts();
        let unreadable = |error: &dyn std::fmt::Display| {
            Status::unavailable(format_args!(
                "error reading the page to rewrite its links: {error}"
            ))
        };
        let mut page = read_up_to(body, LARGEST_PAGE)
            .await
            .map_err(|error| unreadable(&error))?;
        if is_zipped && (1..=LARGEST_PAGE).contains(&page.len()) {
            let zipped = std::mem::take(&mut page);
            GzDecoder::new(&zipped[..])
                .take(LARGEST_PAGE as u64 + 1)
                .read_to_end(&mut page)
                .map_err(|error| unreadable(&error))?;
        }
        if page.len() > LARGEST_PAGE {
            return Err(unreadable(&format_args!(
                "it has more than {LARGEST_PAGE} bytes"
            )));
        }
        parts.headers.remove(CONTENT_ENCODING);
        parts.headers.remove(CONTENT_LENGTH);
        Ok(Response::from_parts(
            parts,
            pintle_net::full(self.rewrite_html(&page)),
        ))
    }

    /// Rewrites the link attributes of tags, and leaves text, comments and scripts as they are.
    pub fn rewrite_html(&self, mut page: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(page.len());
        while !page.is_empty() {
            out.extend(take_until(&mut page, starts_markup));
            if page.starts_with(b"<!--") {
                out.extend(take_until(&mut page, |rest| rest.starts_with(b"-->")));
                continue;
            }
            let tag = take_until(&mut page, |rest| {
                rest[0].is_ascii_whitespace() || rest[0] == b'>'
            });
            out.extend(tag);
            self.rewrite_attributes(&mut page, &mut out);
            if tag.eq_ignore_ascii_case(b"<script") {
                out.extend(take_until(&mut page, |rest| {
                    rest.get(..8)
                        .is_some_and(|end| end.eq_ignore_ascii_case(b"</script"))
                }));
            }
        }
        out
    }

    fn rewrite_attributes(&self, page: &mut &[u8], out: &mut Vec<u8>) {
        loop {
            let before = take_until(page, |rest| b"=>".contains(&rest[0]));
            out.extend(before);
            if page.first() != Some(&b'=') {
                return;
            }
            let quote = page.get(1).copied().filter(|byte| b"\"'".contains(byte));
            out.extend(
                page.split_off(..1 + usize::from(quote.is_some()))
                    .unwrap_or_default(),
            );
            let value = take_until(page, |rest| {
                quote.map_or(rest[0].is_ascii_whitespace() || rest[0] == b'>', |quote| {
                    rest[0] == quote
                })
            });
            let name = before
                .trim_ascii_end()
                .rsplit(u8::is_ascii_whitespace)
                .next()
                .unwrap_or_default();
            let is_link = LINK_ATTRIBUTES
                .iter()
                .any(|link| name.eq_ignore_ascii_case(link.as_bytes()));
            let rebased = str::from_utf8(value)
                .ok()
                .filter(|_| is_link)
                .and_then(|link| self.rebase(link));
            out.extend(rebased.as_ref().map_or(value, String::as_bytes));
        }
    }
}

fn starts_markup(rest: &[u8]) -> bool {
    matches!(rest, [b'<', next, ..] if next.is_ascii_alphabetic() || *next == b'!')
}

/// Takes bytes until `stop` holds for the rest, which is never empty.
fn take_until<'p>(page: &mut &'p [u8], stop: impl Fn(&[u8]) -> bool) -> &'p [u8] {
    let length = (0..page.len())
        .find(|at| stop(&page[*at..]))
        .unwrap_or(page.len());
    page.split_off(..length).unwrap_or_default()
}
