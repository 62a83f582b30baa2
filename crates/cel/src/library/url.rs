//! The functions of URLs.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Str};
use crate::runtime::{Map, Outcome, failure};
use crate::scalars::url::{Url, has_valid_escapes, is_made_of, split_port};

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "url",
        "(string) url",
        on!(_ =>
            [Str(text)] => url(text)?,
        ),
    )
    .costs(Price::Reads(0)),
    function(
        "isURL",
        "(string) bool",
        on!(_ =>
            [Str(text)] => Bool(Url::parse_request(text).is_ok()),
        ),
    ),
    function(
        "getScheme",
        "url.() string",
        on!(_ => [Val::Url(url)] => Val::text(&*url.scheme)),
    ),
    function(
        "getHost",
        "url.() string",
        on!(_ => [Val::Url(url)] => Val::text(&*url.host)),
    ),
    function(
        "getHostname",
        "url.() string",
        on!(_ =>
            [Val::Url(url)] => Val::text(split_port(&url.host).0.trim_matches(['[', ']'])),
        ),
    ),
    function(
        "getPort",
        "url.() string",
        on!(_ =>
            [Val::Url(url)] => Val::text(split_port(&url.host).1),
        ),
    ),
    function(
        "getEscapedPath",
        "url.() string",
        on!(_ =>
            [Val::Url(url)] => Val::text(escaped(&url.path)),
        ),
    ),
    function(
        "getQuery",
        "url.() map<string, list<string>>",
        on!(_ =>
            [Val::Url(url)] => query(&url.query)?,
        ),
    ),
];

fn url<'a>(text: &str) -> Outcome<'a> {
    let url = Url::parse_request(text).map_err(|why| {
        failure(format_args!(
            "URL parse error during conversion from string: parse {text:?}: {why}"
        ))
    })?;
    Ok(Val::Url(url.into()))
}

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

/// The path as written if that is a valid encoding, and otherwise encoded afresh.
fn escaped(path: &str) -> String {
    if is_made_of(path, "-_.~$&+,/:;=@!'()*[]%") {
        return path.into();
    }
    percent_encode(
        &percent_decode_str(path).collect::<Vec<_>>(),
        ESCAPED_IN_PATHS,
    )
    .to_string()
}

fn query<'a>(query: &str) -> Outcome<'a> {
    let decoded = |text: &str| {
        percent_decode_str(&text.replace('+', " "))
            .decode_utf8_lossy()
            .into_owned()
    };
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for pair in query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.contains(';') && has_valid_escapes(pair))
    {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        values
            .entry(decoded(key))
            .or_default()
            .push(Val::text(decoded(value)));
    }
    Map::built(
        values
            .into_iter()
            .map(|(key, values)| (Val::text(key), Val::list(values)))
            .collect(),
    )
    .map(Val::Map)
}
