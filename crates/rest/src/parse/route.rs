//! Which of the routes a resource has.

use http::Method;
use pintle_request::{RequestInfo, RouteShape, Verb};
use pintle_resource::{Resource, Routing};
use pintle_value::Status;

use crate::reply::{no_such_method, no_such_resource};

/// The verb to run, which is the one that was authorized; or a 404 for a path, or a 405 for a method,
/// that the row does not have.
pub(crate) fn resolve(
    method: &Method,
    info: &RequestInfo,
    resource: &Resource,
) -> Result<Verb, Status> {
    let by_verb = resource.dialect.routing == Routing::ByVerb;
    let is_proxy = info.subresource == "proxy";
    let spans_namespaces =
        resource.is_namespaced && (!info.is_under_namespace || info.namespace.is_empty());
    let has_path = match info.shape {
        _ if info.is_under_namespace && !resource.is_namespaced => false,
        RouteShape::Unserved => false,
        _ if spans_namespaces => {
            !info.names_object
                && resource.verbs.contains(&"list")
                && (!by_verb || info.is_read_only())
        }
        RouteShape::Below => is_proxy,
        RouteShape::Collection
        | RouteShape::Object
        | RouteShape::Subresource
        | RouteShape::Watched => true,
    };
    if !has_path {
        return Err(no_such_resource());
    }
    let verbs = match resource.subresource(&info.subresource) {
        _ if info.subresource.is_empty() => resource.verbs,
        Some(subresource) => subresource.verbs,
        None if by_verb => return Err(Status::not_found(resource.group_resource(), &info.name)),
        None => return Err(no_such_resource()),
    };
    let is_served = |verb: &Verb| {
        is_proxy
            || verbs.contains(&verb.as_str())
                && (method != Method::HEAD || by_verb)
                && (!spans_namespaces || info.is_read_only())
    };
    info.route.filter(is_served).ok_or_else(|| match by_verb {
        true => Status::method_not_allowed(resource.group_resource(), &info.verb),
        false => no_such_method(),
    })
}

#[cfg(test)]
mod tests {
    use pintle_kinds::{Catalog, KindOptions};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const METHODS: &[&str] = &[
        "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "get",
    ];
    const PREFIXES: &[&str] = &[
        "/api/v1",
        "/api/v1/watch",
        "/api/v1/proxy",
        "/apis//v1",
        "/api/v1/%77atch",
    ];
    const SEGMENTS: &[&str] = &[
        "a",
        "",
        "..",
        "proxy",
        "exec",
        "log",
        "status",
        "watch",
        "a%2Fproxy",
    ];

    fn run(catalog: &Catalog, method: &str, uri: &str) -> (RequestInfo, Result<Verb, u16>) {
        let method: Method = method.parse().unwrap();
        let info = RequestInfo::parse(&method, &uri.parse().unwrap());
        let row = catalog
            .find(&info.group, &info.version, &info.resource)
            .ok_or(404);
        let outcome =
            row.and_then(|row| resolve(&method, &info, row).map_err(|status| status.code));
        (info, outcome)
    }

    #[test]
    fn odd_paths_run_nothing() {
        let catalog = Catalog::new(&KindOptions::default()).unwrap();
        for (method, uri, expected) in [
            ("POST", "/api/v1/nodes/n/proxy/run", Ok(Verb::Create)),
            ("OPTIONS", "/api/v1/nodes/n/proxy", Ok(Verb::Options)),
            ("GET", "/api/v1/watch/nodes/n", Ok(Verb::Watch)),
            ("POST", "/api/v1/watch/nodes/n/proxy/run", Err(404)),
            ("GET", "/api/v1/watch/namespaces/a/pods/b/log", Err(404)),
            ("GET", "/api/v1/proxy/nodes/n/healthz", Err(404)),
            ("GET", "/api/v1/nodes//proxy/healthz", Err(404)),
            ("GET", "/apis//v1/secrets", Err(404)),
            ("DELETE", "/api/v1/watch/nodes/n", Err(405)),
            ("DELETE", "/api/v1/secrets", Err(405)),
            ("CONNECT", "/api/v1/nodes/n/proxy", Err(405)),
        ] {
            assert_eq!(run(&catalog, method, uri).1, expected, "{method} {uri}");
        }
    }

    #[test]
    fn what_runs_is_what_was_authorized() {
        let catalog = Catalog::new(&KindOptions::default()).unwrap();
        let config = Config {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        proptest!(config, |(
            method in select(METHODS),
            prefix in select(PREFIXES),
            scope in select(&["", "/namespaces/a", "/namespaces/"][..]),
            resource in select(&["pods", "nodes", "services", "secrets", "namespaces"][..]),
            rest in prop::collection::vec(select(SEGMENTS), 0..4),
            query in select(&["", "?watch=1", "?fieldSelector=metadata.name%3Da"][..]),
        )| {
            let uri = format!("{prefix}{scope}/{resource}/{}{query}", rest.join("/"));
            let (info, outcome) = run(&catalog, method, &uri);
            let access = info.access();
            match outcome {
                Err(code) => prop_assert!(code == 404 || code == 405),
                Ok(verb) => {
                    prop_assert_eq!(verb.as_str(), access.verb);
                    let methods: &[&str] = match access.verb {
                        "get" | "list" => &["GET", "HEAD"],
                        "watch" => &["GET"],
                        "create" => &["POST"],
                        "update" => &["PUT"],
                        "patch" => &["PATCH"],
                        "delete" | "deletecollection" => &["DELETE"],
                        _ => &["OPTIONS"],
                    };
                    prop_assert!(methods.contains(&method));
                    let is_about_many = ["list", "watch", "deletecollection"].contains(&access.verb);
                    prop_assert!(access.subresource.is_empty() || !is_about_many && !access.name.is_empty());
                    prop_assert!(info.remainder.len() < 2 || access.subresource == "proxy");
                }
            }
        });
    }
}
