//! Every method and shape of path by which a resource is served, and the verb that it stands for.

use RouteShape::{Below, Collection, Object, Subresource, Watched};

/// What a resource's path points to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RouteShape {
    /// Nothing that is served: a path outside the API, under `/proxy/`, or with an empty name.
    #[default]
    Unserved,
    /// `RESOURCE`
    Collection,
    /// `RESOURCE/NAME`
    Object,
    /// `RESOURCE/NAME/SUBRESOURCE`
    Subresource,
    /// `RESOURCE/NAME/SUBRESOURCE/...`, which only proxies have.
    Below,
    /// `watch/RESOURCE` or `watch/RESOURCE/NAME`
    Watched,
}

/// What is done to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are Kubernetes' verbs")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    /// `OPTIONS` through a proxy. It has no name, so only a rule for every verb allows it.
    Options,
}

impl Verb {
    /// Its name in roles and in discovery.
    pub fn as_str(self) -> &'static str {
        match self {
            Verb::Get => "get",
            Verb::List => "list",
            Verb::Watch => "watch",
            Verb::Create => "create",
            Verb::Update => "update",
            Verb::Patch => "patch",
            Verb::Delete => "delete",
            Verb::DeleteCollection => "deletecollection",
            Verb::Options => "",
        }
    }
}

/// A request that has no line here runs nothing.
const ROUTES: &[(&str, &[RouteShape], Verb)] = &[
    ("GET", &[Object, Subresource, Below], Verb::Get),
    ("GET", &[Collection], Verb::List),
    ("GET", &[Collection, Watched], Verb::Watch),
    ("POST", &[Collection, Subresource, Below], Verb::Create),
    ("PUT", &[Object, Subresource, Below], Verb::Update),
    ("PATCH", &[Object, Subresource, Below], Verb::Patch),
    ("DELETE", &[Object, Subresource, Below], Verb::Delete),
    ("DELETE", &[Collection], Verb::DeleteCollection),
    ("HEAD", &[Object, Subresource, Below], Verb::Get),
    ("HEAD", &[Collection], Verb::List),
    ("OPTIONS", &[Subresource, Below], Verb::Options),
];

/// The verb to run. It is looked up by the name that authorizers are asked about, so it is never another.
pub(crate) fn find(method: &str, shape: RouteShape, authorized: &str) -> Option<Verb> {
    let line = ROUTES.iter().find(|(own, shapes, verb)| {
        *own == method && shapes.contains(&shape) && verb.as_str() == authorized
    });
    line.map(|(.., verb)| *verb)
}
