//! The paths of a resource, and what each method does there.

use pintle_resource::{Media, Resource, Routing, Subresource};
use pintle_value::{Value, value};

use crate::builtin::capitalized;
use crate::operations::{DELETE, FORCE, Operation, PRETTY, SELECT, WATCH, WRITE};
use crate::{Document, group_version_kind};

const JSON_AND_YAML: &[&str] = &["application/json", "application/yaml"];
const WATCH_STREAMS: [&str; 2] = [
    "application/json;stream=watch",
    "application/vnd.kubernetes.protobuf;stream=watch",
];
const PROXY_METHODS: &[&str] = &["delete", "get", "head", "options", "patch", "post", "put"];

/// A group as operations name it: `core`, `rbacAuthorization`, `exampleCom`.
fn group_tag(group: &str) -> String {
    let mut words = group
        .strip_suffix(".k8s.io")
        .unwrap_or(group)
        .split(['.', '-']);
    match words.next() {
        Some(first) if !first.is_empty() => words
            .map(capitalized)
            .fold(first.into(), |tag, word| tag + &word),
        _ => "core".into(),
    }
}

fn root(resource: &Resource) -> String {
    format!(
        "/{}/{}",
        if resource.group.is_empty() {
            "api"
        } else {
            "apis"
        },
        resource.api_version
    )
}

/// What the operations at one path are about.
#[derive(Clone)]
struct Target<'a> {
    resource: &'a Resource,
    /// The end of each operation's id, such as `NamespacedPodStatus`.
    noun: String,
    kind: Value,
    object: Value,
    list: Value,
}

impl Document {
    pub(crate) fn add_discovery_paths(&mut self, resource: &Resource) {
        let root = root(resource);
        let tag = group_tag(&resource.group);
        let group = capitalized(&tag);
        let version = capitalized(&resource.version);
        let mut documents = vec![(
            format!("{root}/"),
            format!("get{group}{version}APIResources"),
            "APIResourceList",
            format!("{tag}_{}", resource.version),
        )];
        match resource.group.as_str() {
            _ if self.is_v3() => {}
            "" => documents.push((
                "/api/".into(),
                "getCoreAPIVersions".into(),
                "APIVersions",
                tag,
            )),
            name => documents.extend([
                (
                    format!("/apis/{name}/"),
                    format!("get{group}APIGroup"),
                    "APIGroup",
                    tag,
                ),
                (
                    "/apis/".into(),
                    "getAPIVersions".into(),
                    "APIGroupList",
                    "apis".into(),
                ),
            ]),
        }
        for (path, id, kind, tag) in documents {
            let reply = self.define_meta(kind);
            let description = format!("get the {kind}");
            let operation = Operation {
                id,
                tag,
                description,
                reply,
                consumes: JSON_AND_YAML.to_vec(),
                produces: JSON_AND_YAML.into(),
                codes: &[200],
                ..Operation::default()
            };
            self.set_path(path, &value!({"get": (self.render(operation))}));
        }
    }

    pub(crate) fn add_resource_paths(&mut self, resource: &Resource, object: &Value, list: &Value) {
        let root = root(resource);
        let plural = &resource.plural;
        let (scope, prefix) = if resource.is_namespaced {
            ("Namespaced", "/namespaces/{namespace}")
        } else {
            ("", "")
        };
        let kind = group_version_kind(&resource.api_version, &resource.kind);
        let target = Target {
            resource,
            noun: format!("{scope}{}", resource.kind),
            kind,
            object: object.clone(),
            list: list.clone(),
        };
        let served = |verbs: &[&'static str]| {
            verbs
                .iter()
                .copied()
                .filter(|verb| resource.verbs.contains(verb))
                .collect::<Vec<_>>()
        };
        // The paths under /watch are deprecated, and were never published for custom resources.
        let is_registered = resource.dialect.routing == Routing::ByPath;
        let watch = served(if is_registered { &["watch"] } else { &[] });

        let item = format!("{root}{prefix}/{plural}/{{name}}");
        self.add_path(
            format!("{root}{prefix}/{plural}"),
            &target,
            &served(&["list", "create", "deletecollection"]),
        );
        self.add_path(
            item.clone(),
            &target,
            &served(&["get", "update", "patch", "delete"]),
        );
        self.add_path(
            format!("{root}/watch{prefix}/{plural}/{{name}}"),
            &target,
            &watch,
        );
        self.add_path(
            format!("{root}/watch{prefix}/{plural}"),
            &Target {
                noun: format!("{}List", target.noun),
                ..target.clone()
            },
            &watch,
        );
        if resource.is_namespaced {
            let everywhere = |list| Target {
                noun: format!("{}{list}ForAllNamespaces", resource.kind),
                ..target.clone()
            };
            self.add_path(
                format!("{root}/{plural}"),
                &everywhere(""),
                &served(&["list"]),
            );
            self.add_path(
                format!("{root}/watch/{plural}"),
                &everywhere("List"),
                &watch,
            );
        }
        for subresource in &resource.subresources {
            self.add_subresource(format!("{item}/{}", subresource.name), &target, subresource);
        }
    }

    fn add_subresource(&mut self, path: String, parent: &Target<'_>, subresource: &Subresource) {
        let mut target = Target {
            noun: format!("{}{}", parent.noun, capitalized(subresource.name)),
            ..parent.clone()
        };
        match subresource.exchanges {
            _ if subresource.name == "log" => {
                self.add_stream(path, &target, "PodLogOptions", &["get"])
            }
            Some((api_version, options)) if options.ends_with("Options") => {
                target.kind = group_version_kind(api_version, options);
                if subresource.name != "proxy" {
                    return self.add_stream(path, &target, options, &["get", "post"]);
                }
                self.add_stream(
                    format!("{path}/{{path}}"),
                    &Target {
                        noun: format!("{}WithPath", target.noun),
                        ..target.clone()
                    },
                    options,
                    PROXY_METHODS,
                );
                self.add_stream(path, &target, options, PROXY_METHODS);
            }
            Some((api_version, kind)) => {
                target.object = self.define_kind(api_version, kind);
                if target.resource.dialect.routing == Routing::ByPath {
                    target.kind = group_version_kind(api_version, kind);
                }
                self.add_path(path, &target, subresource.verbs);
            }
            None => self.add_path(path, &target, subresource.verbs),
        }
    }

    fn path_parameters(&self, path: &str) -> Vec<Value> {
        let known = [
            ("name", "The object's name."),
            ("namespace", "The namespace."),
            ("path", "The path to ask for."),
        ];
        let present = known
            .into_iter()
            .filter(|(name, _)| path.contains(&format!("{{{name}}}")));
        present
            .map(|(name, description)| self.parameter("path", name, "string", description))
            .collect()
    }

    fn add_path(&mut self, path: String, target: &Target<'_>, verbs: &[&str]) {
        if verbs.is_empty() {
            return;
        }
        let mut parameters = self.path_parameters(&path);
        parameters.extend(self.queries(&[&[PRETTY]]));
        let mut item = value!({"parameters": parameters});
        for verb in verbs {
            let (method, operation) = self.operation(target, verb, path.contains("{name}"));
            item.set(method, self.render(operation));
        }
        self.set_path(path, &item);
    }

    fn operation(
        &mut self,
        target: &Target<'_>,
        verb: &str,
        is_named: bool,
    ) -> (&'static str, Operation) {
        let resource = target.resource;
        let object = || target.object.clone();
        let (method, word, action, codes, queries): (_, _, _, &[u16], &[_]) = match verb {
            "list" => ("get", "list", "list", &[200], &[SELECT, WATCH]),
            "watch" => (
                "get",
                "watch",
                if is_named { "watch" } else { "watchlist" },
                &[200],
                &[SELECT, WATCH],
            ),
            "create" => ("post", "create", "post", &[200, 201, 202], &[WRITE]),
            "update" => ("put", "replace", "put", &[200, 201], &[WRITE]),
            "patch" => ("patch", "patch", "patch", &[200, 201], &[WRITE, &[FORCE]]),
            "delete" => ("delete", "delete", "delete", &[200, 202], &[DELETE]),
            "deletecollection" => (
                "delete",
                "delete",
                "deletecollection",
                &[200],
                &[DELETE, SELECT],
            ),
            _ => ("get", "read", "get", &[200], &[]),
        };
        let (body, reply) = match verb {
            "list" => (Value::Null, target.list.clone()),
            "watch" => (Value::Null, self.define_meta("WatchEvent")),
            "create" | "update" => (object(), object()),
            "patch" => (self.define_meta("Patch"), object()),
            "delete" if resource.returns_deleted_object => {
                (self.define_meta("DeleteOptions"), object())
            }
            "deletecollection" if resource.dialect.routing == Routing::ByVerb => {
                (Value::Null, self.define_meta("Status"))
            }
            "delete" | "deletecollection" => (
                self.define_meta("DeleteOptions"),
                self.define_meta("Status"),
            ),
            _ => (Value::Null, object()),
        };
        let dialect = resource.dialect;
        let media: Vec<&str> = dialect
            .media
            .iter()
            .map(|media| media.content_type())
            .collect();
        let mut produces = media.clone();
        if dialect.media.contains(&Media::Protobuf) && matches!(verb, "list" | "watch") {
            produces.extend(WATCH_STREAMS);
        }
        let consumes = match (verb, dialect.routing) {
            ("patch", _) => dialect
                .patch_types
                .iter()
                .map(|patch| patch.content_type())
                .collect(),
            (_, Routing::ByVerb) => media,
            (_, Routing::ByPath) => vec!["*/*"],
        };
        let infix = if verb == "deletecollection" {
            "Collection"
        } else {
            ""
        };
        (
            method,
            Operation {
                action,
                parameters: self.queries(queries),
                body,
                consumes,
                produces,
                codes,
                reply,
                ..named(target, word, infix)
            },
        )
    }

    /// A subresource that answers with a stream of bytes. Its query parameters are the fields of `options`.
    fn add_stream(&mut self, path: String, target: &Target<'_>, options: &str, methods: &[&str]) {
        let mut parameters = self.path_parameters(&path);
        let fields = pintle_api::schema_of("v1", options)
            .and_then(|schema| schema.as_struct())
            .map_or(&[][..], |options| &options.fields);
        let release = self.features.release();
        for field in fields.iter().filter(|field| {
            release.is_in(&field.releases)
                && !matches!(&*field.name, "apiVersion" | "kind" | "sinceTime")
        }) {
            let kind = self.describe(field.schema.items().unwrap_or(&field.schema));
            parameters.push(self.parameter(
                "query",
                &field.name,
                kind["type"].text(),
                &format!("The {} of the {options}.", field.name),
            ));
        }
        let mut item = value!({"parameters": (parameters.into_iter().collect::<Value>())});
        for method in methods {
            let (action, produces, base) = match options {
                "PodLogOptions" => ("get", "text/plain", named(target, "read", "")),
                _ => (
                    "connect",
                    "*/*",
                    named(target, "connect", &capitalized(method)),
                ),
            };
            let operation = Operation {
                action,
                consumes: vec!["*/*"],
                produces: vec![produces],
                codes: &[200],
                reply: value!({"type": "string"}),
                ..base
            };
            item.set(method, self.render(operation));
        }
        self.set_path(path, &item);
    }
}

/// An operation with its names, by which generated clients call it: `deleteAppsV1CollectionNamespacedDeployment`.
fn named(target: &Target<'_>, word: &str, infix: &str) -> Operation {
    let tag = group_tag(&target.resource.group);
    let version = &target.resource.version;
    Operation {
        id: format!(
            "{word}{}{}{infix}{}",
            capitalized(&tag),
            version.split('-').map(capitalized).collect::<String>(),
            target.noun
        ),
        description: format!("{word} {infix}{}", target.noun),
        tag: format!("{tag}_{version}"),
        kind: target.kind.clone(),
        ..Operation::default()
    }
}
