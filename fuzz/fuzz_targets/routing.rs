//! Whatever the method and the URL, what would run is what the authorizers are asked about.

#![no_main]

use http::{Method, Uri};
use pintle_request::{RequestInfo, RouteShape, Verb};

const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "WATCH",
];
/// The bytes above 127 stand for these.
const WORDS: [&str; 16] = [
    "/api/v1",
    "/apis/apps/v1",
    "/watch",
    "/proxy",
    "/namespaces",
    "/pods",
    "/nodes",
    "/a",
    "/status",
    "/finalize",
    "/exec",
    "/",
    "%2F",
    "?watch=1",
    "?fieldSelector=metadata.name%3Db",
    "&watch=true",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((method, target)) = input.split_first() else {
        return;
    };
    let method = METHODS[usize::from(*method) % METHODS.len()];
    let spell = |byte: &u8| match byte.is_ascii() {
        true => char::from(*byte).to_string(),
        false => WORDS[usize::from(*byte) % WORDS.len()].into(),
    };
    let Ok(uri) = Uri::try_from(String::from_iter(target.iter().map(spell))) else {
        return;
    };
    let info = RequestInfo::parse(&Method::try_from(method).unwrap(), &uri);
    let (Some(verb), asked) = (info.route, info.access()) else {
        return;
    };

    assert!(info.is_resource() && info.shape != RouteShape::Unserved);
    assert_eq!(
        (
            asked.verb,
            asked.group,
            asked.resource,
            asked.subresource,
            asked.namespace,
            asked.name
        ),
        (
            verb.as_str(),
            &*info.group,
            &*info.resource,
            &*info.subresource,
            &*info.namespace,
            &*info.name
        )
    );
    let is_read = matches!(verb, Verb::Get | Verb::List | Verb::Watch);
    assert_eq!(is_read, matches!(method, "GET" | "HEAD"));
    if !info.subresource.is_empty() {
        assert!(
            !info.name.is_empty()
                && !matches!(verb, Verb::List | Verb::Watch | Verb::DeleteCollection)
        );
    }
});
