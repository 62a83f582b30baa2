//! What a method and a URL ask for.

use http::{Method, Uri};
use percent_encoding::percent_decode_str;
use pintle_value::selector::FieldSelector;
use pintle_value::{GroupResource, Str, names};

use crate::{Access, Query, RouteShape, Verb, route};

/// A request's meaning, read from its method and URL alone. Authorization, flow control, audit and
/// routing all use this one reading, so they cannot disagree.
#[derive(Clone, Debug, Default)]
pub struct RequestInfo {
    /// The decoded path.
    pub path: String,
    /// The decoded query.
    pub query: Query,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete`, `deletecollection` or `proxy`;
    /// for a path that is not a resource, the method in lower case.
    pub verb: Str,
    /// The API group.
    pub group: Str,
    /// The API version.
    pub version: Str,
    /// The plural name; empty if the path is not a resource's.
    pub resource: Str,
    /// The subresource.
    pub subresource: Str,
    /// The namespace. A request for a Namespace has its name here too.
    pub namespace: Str,
    /// The name from the path or, in a list or watch, from an exact `metadata.name` selector.
    pub name: Str,
    /// Whether the path names one object.
    pub names_object: bool,
    /// Whether the path has a `namespaces/NAME/` before the resource.
    pub is_under_namespace: bool,
    /// The path after the subresource, from its slash on; proxies forward it.
    pub remainder: String,
    /// What the path points to.
    pub shape: RouteShape,
    /// What to run, if the table of routes has the method, the shape and `verb` together.
    pub route: Option<Verb>,
}

impl RequestInfo {
    /// Reads a request line.
    pub fn parse(method: &Method, uri: &Uri) -> RequestInfo {
        RequestInfo::of_target(method, uri.path(), uri.query().unwrap_or(""))
    }

    /// The same, from the path and the query as they were sent.
    pub fn of_target(method: &Method, path: &str, query: &str) -> RequestInfo {
        let path = match path.contains('%') {
            true => percent_decode_str(path).decode_utf8_lossy().into_owned(),
            false => path.to_owned(),
        };
        let mut info = RequestInfo {
            query: Query::parse(query),
            ..RequestInfo::default()
        };
        if info.read_resource(method, &path).is_none() {
            info = RequestInfo {
                verb: Str::from(method.as_str()).to_ascii_lowercase(),
                query: info.query,
                ..RequestInfo::default()
            };
        }
        info.path = path;
        info
    }

    fn read_resource(&mut self, method: &Method, path: &str) -> Option<()> {
        let mut parts = path.trim_matches('/').split('/').peekable();
        let is_named_group = match parts.next()? {
            "api" => false,
            "apis" => true,
            _ => return None,
        };
        if is_named_group {
            self.group = parts.next()?.into();
        }
        self.version = parts.next()?.into();
        let legacy_verb = parts.next_if(|part| matches!(*part, "watch" | "proxy"));
        let mut resource = parts.next().filter(|resource| !resource.is_empty())?;
        let mut name = parts.next();
        if let ("namespaces", Some(namespace)) = (resource, name) {
            self.namespace = namespace.into();
            if let Some(inner) = parts.next_if(|part| !matches!(*part, "status" | "finalize")) {
                (resource, name, self.is_under_namespace) = (inner, parts.next(), true);
            }
        }
        if resource.is_empty() {
            return None;
        }
        (self.resource, self.name, self.names_object) =
            (resource.into(), name.unwrap_or("").into(), name.is_some());
        if legacy_verb != Some("proxy") {
            self.subresource = parts.next().unwrap_or("").into();
        }
        self.remainder = parts.flat_map(|part| ["/", part]).collect();
        if !self.subresource.is_empty() && path.ends_with('/') {
            self.remainder.push('/');
        }
        let has_tail = !self.remainder.trim_start_matches('/').is_empty();
        self.shape = match (legacy_verb, name, self.subresource.as_str(), has_tail) {
            _ if is_named_group && self.group.is_empty() => RouteShape::Unserved,
            (_, Some(""), ..) | (_, _, "", true) => RouteShape::Unserved,
            (Some("watch"), _, "", false) => RouteShape::Watched,
            (Some(_), ..) => RouteShape::Unserved,
            (None, None, ..) => RouteShape::Collection,
            (None, Some(_), "", false) => RouteShape::Object,
            (None, Some(_), _, false) => RouteShape::Subresource,
            (None, Some(_), _, true) => RouteShape::Below,
        };
        self.verb = legacy_verb.unwrap_or_else(|| self.verb_of(method)).into();
        self.route = route::find(method.as_str(), self.shape, &self.verb);
        if self.name.is_empty()
            && legacy_verb.is_none()
            && matches!(self.verb.as_str(), "list" | "watch")
        {
            self.name = self.selected_name().unwrap_or_default();
        }
        Some(())
    }

    fn verb_of(&self, method: &Method) -> &'static str {
        match (method, self.name.is_empty()) {
            (&Method::GET | &Method::HEAD, false) => "get",
            (&Method::GET | &Method::HEAD, true) if self.query.flag("watch") == Some(true) => {
                "watch"
            }
            (&Method::GET | &Method::HEAD, true) => "list",
            (&Method::POST, _) => "create",
            (&Method::PUT, _) => "update",
            (&Method::PATCH, _) => "patch",
            (&Method::DELETE, false) => "delete",
            (&Method::DELETE, true) => "deletecollection",
            _ => "",
        }
    }

    fn selected_name(&self) -> Option<Str> {
        let selector = FieldSelector::parse(self.query.get("fieldSelector")?).ok()?;
        selector
            .exact("metadata.name")
            .filter(|name| names::path_segment(name).is_ok())
            .map(Str::from)
    }

    /// Whether the path is a resource's.
    pub fn is_resource(&self) -> bool {
        !self.resource.is_empty()
    }

    /// The group and plural name.
    pub fn group_resource(&self) -> GroupResource<'_> {
        GroupResource::new(&self.group, &self.resource)
    }

    /// Whether the request changes nothing.
    pub fn is_read_only(&self) -> bool {
        matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    /// Whether the request may stay open for as long as the client likes, and so has no deadline and holds no seat.
    pub fn is_long_running(&self) -> bool {
        matches!(self.verb.as_str(), "watch" | "proxy")
            || matches!(
                self.subresource.as_str(),
                "attach" | "exec" | "proxy" | "log" | "portforward"
            )
    }

    /// The question for the authorizer.
    pub fn access(&self) -> Access<'_> {
        // As in Kubernetes, the selectors of a path under `/watch/` earn no access.
        let selects = self.shape == RouteShape::Collection
            && matches!(self.verb.as_str(), "list" | "watch" | "deletecollection");
        let selector = |name: &str| if selects { self.query.text(name) } else { "" };
        Access {
            verb: &self.verb,
            group: &self.group,
            version: &self.version,
            resource: &self.resource,
            subresource: &self.subresource,
            namespace: &self.namespace,
            name: &self.name,
            path: &self.path,
            label_selector: selector("labelSelector"),
            field_selector: selector("fieldSelector"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_request_lines() {
        for (line, expected) in [
            ("GET /healthz", "get||||||"),
            ("GET /apis/apps/v1", "get||||||"),
            ("GET /api/v1/pods?watch=1", "watch||pods||||"),
            ("GET /api/v1/watch/namespaces/a/pods/b", "watch||pods||a|b|"),
            (
                "GET /api/v1/nodes?fieldSelector=metadata.name%3Dn",
                "list||nodes|||n|",
            ),
            (
                "PUT /api/v1/namespaces/a/finalize",
                "update||namespaces|finalize|a|a|",
            ),
            (
                "DELETE /apis/apps/v1/namespaces/a/deployments",
                "deletecollection|apps|deployments||a||",
            ),
            (
                "POST /api/v1/namespaces/a/pods/b/proxy/x/y/",
                "create||pods|proxy|a|b|/x/y/",
            ),
        ] {
            let (method, uri) = line.split_once(' ').unwrap();
            let info = RequestInfo::parse(&method.parse().unwrap(), &uri.parse().unwrap());
            let parts = [
                &*info.verb,
                &info.group,
                &info.resource,
                &info.subresource,
                &info.namespace,
                &info.name,
                &info.remainder,
            ];
            assert_eq!(parts.join("|"), expected, "{line}");
        }
    }
}
