//! From an authorized request for a resource to the code that answers it.

use std::pin::pin;
use std::sync::Arc;

use pintle_auth::Auth;
use pintle_directory::{Directory, Served};
use pintle_kinds::Catalog;
use pintle_metrics::{Counter, Family, Gauge, Metrics};
use pintle_net::{trace_headers, with_trace_headers};
use pintle_pipeline::Pipeline;
use pintle_proxy::Workloads;
use pintle_registry::Registry;
use pintle_request::Verb;
use pintle_resource::Resource;
use pintle_tasks::{Tasks, unless_abandoned};
use pintle_value::Status;

use crate::call::Call;
use crate::reply::{self, Format, Offer, Renderer, Response, no_such_method, no_such_resource};
use crate::request::{Action, Target};
use crate::verbs::{self, Watches};
use crate::{answers, parse, relay};

/// What serves resources. Each verb is given only the parts that it uses.
pub struct ApiParts {
    /// The built-in rows and the gates.
    pub catalog: Arc<Catalog>,
    /// What is served.
    pub directory: Arc<Directory>,
    /// What writes pass.
    pub pipeline: Arc<Pipeline>,
    /// The tables.
    pub registry: Registry,
    /// Answers reviews, and issues tokens.
    pub auth: Arc<Auth>,
    /// Reaches kubelets, pods and Services.
    pub workloads: Workloads,
    /// The open watches.
    pub watches: Watches,
    /// Where work runs that outlasts a reply.
    pub tasks: Tasks,
    /// How many objects of a deletecollection are put to admission at once.
    pub delete_collection_workers: usize,
}

/// Serves every resource.
pub struct Api {
    parts: ApiParts,
    deprecated: Family<Gauge, 5>,
    rerouted: Family<Counter, 4>,
}

/// What answers the requests to a resource or a subresource.
#[derive(Clone, Copy, PartialEq)]
enum Service {
    Verbs,
    Scale,
    Binding,
    Eviction,
    Token,
    Review,
    Components,
    Connect,
}

impl Service {
    fn of(served: &Served, subresource: &str) -> Option<Service> {
        let resource = &served.resource;
        let exchanges = resource
            .subresource(subresource)
            .and_then(|it| it.exchanges);
        Some(
            match (
                resource.group.as_str(),
                resource.plural.as_str(),
                subresource,
            ) {
                ("", _, "log" | "exec" | "attach" | "portforward" | "proxy") => Service::Connect,
                _ if served.table.is_some() && exchanges.is_none() => Service::Verbs,
                (_, _, "scale") => Service::Scale,
                ("", "pods", "binding") | ("", "bindings", "") => Service::Binding,
                ("", "pods", "eviction") => Service::Eviction,
                ("", "serviceaccounts", "token") => Service::Token,
                ("", "componentstatuses", "") => Service::Components,
                ("authentication.k8s.io" | "authorization.k8s.io", _, "") => Service::Review,
                _ => return None,
            },
        )
    }
}

impl Api {
    /// Registers its metrics.
    pub fn new(parts: ApiParts, metrics: &Metrics) -> Arc<Api> {
        let labels = [
            "group",
            "version",
            "resource",
            "subresource",
            "removed_release",
        ];
        let help = "Deprecated APIs that have been used.";
        let deprecated = metrics.gauge("apiserver_requested_deprecated_apis", help, labels);
        let (help, labels) = (
            "Requests passed on to a peer.",
            ["code", "group", "version", "resource"],
        );
        let rerouted = metrics.counter("apiserver_rerouted_request_total", help, labels);
        Arc::new(Api {
            parts,
            deprecated,
            rerouted,
        })
    }

    /// Answers an authorized request whose path is a resource's.
    pub fn serve<'a>(
        self: &'a Arc<Self>,
        call: &'a Arc<Call>,
    ) -> pintle_request::BoxFuture<'a, Result<Response, Status>> {
        // Boxed, so that the verbs are compiled here, beside the controllers, and not after them.
        Box::pin(self.route(call))
    }

    async fn route(self: &Arc<Self>, call: &Arc<Call>) -> Result<Response, Status> {
        let (parts, info) = (&self.parts, &call.info);
        let find = || {
            let listing = parts.directory.listing();
            let version = listing.group_version(&info.group, &info.version)?;
            match &version.remote {
                Some(remote) => Some(Err(remote.clone())),
                None => version.resources.get(&info.resource).cloned().map(Ok),
            }
        };
        let found = find().or_else(|| {
            parts.directory.catch_up();
            find()
        });
        let served = match found {
            Some(Ok(served)) => served,
            Some(Err(remote)) => {
                return Box::pin(relay::delegate(call, &*remote, &parts.tasks)).await;
            }
            None => return Box::pin(self.serve_unknown(call)).await,
        };
        let verb = parse::resolve(&call.head.method, info, &served.resource)?;
        let service = Service::of(&served, &info.subresource).ok_or_else(no_such_resource)?;
        if let Some(warning) = &served.resource.deprecation {
            call.notes.warn(warning);
            call.notes.annotate("k8s.io/deprecated", "true");
            let removed = removed_release(&served.resource, warning);
            if !removed.is_empty() {
                call.notes.annotate("k8s.io/removed-release", removed);
            }
            let labels = [
                &*info.group,
                &info.version,
                &info.resource,
                &info.subresource,
                removed,
            ];
            self.deprecated.with(labels).set(1.0);
        }
        if service == Service::Connect {
            return Box::pin(relay::connect(
                call,
                &served,
                &parts.pipeline,
                &parts.workloads,
                &*parts.auth.authorization,
                &parts.tasks,
            ))
            .await;
        }
        if info.is_read_only() || service == Service::Review {
            return self.answer(call, &served, verb, service).await;
        }
        // Detached, a write can be told in the middle of costly work that its client has gone.
        let (api, call) = (self.clone(), call.clone());
        let write = async move {
            let write = pin!(api.answer(&call, &served, verb, service));
            // One with hooks must not be dropped between their two halves. It gives up in admission.
            if served.hooks.is_empty() {
                unless_abandoned(write).await
            } else {
                write.await
            }
        };
        // It may go on in another task, which would not have this one's trace.
        parts
            .tasks
            .detach(with_trace_headers(trace_headers(), write))
            .await
    }

    async fn serve_unknown(&self, call: &Call) -> Result<Response, Status> {
        let (parts, info) = (&self.parts, &call.info);
        let Some(peer) = relay::peer_for(call, &parts.directory.listing()) else {
            return reply::missing(&parts.catalog, &info.group);
        };
        let outcome = relay::reroute(call, &*peer, &parts.tasks).await;
        let code = outcome
            .as_ref()
            .map_or_else(|status| status.code, |reply| reply.status().as_u16());
        self.rerouted
            .with([
                &code.to_string(),
                &info.group,
                &info.version,
                &info.resource,
            ])
            .inc();
        outcome
    }

    async fn answer(
        &self,
        call: &Call,
        served: &Arc<Served>,
        verb: Verb,
        service: Service,
    ) -> Result<Response, Status> {
        let parts = &self.parts;
        let (catalog, pipeline) = (&*parts.catalog, &*parts.pipeline);
        let exchanged = exchanged(catalog, served, &call.info.subresource)?;
        let row: &Resource = &exchanged.resource;
        let offer = Offer {
            row,
            has_table: matches!(
                service,
                Service::Verbs | Service::Scale | Service::Components
            ),
            is_stream: verb == Verb::Watch,
            style: pintle_schema::json::Style {
                minor: Some(catalog.release().minor()),
            },
        };
        let format = Format::negotiate(call, offer)?;
        let features = catalog.features();
        let action = {
            let parsing = pin!(parse::action(call, verb, &served.resource, row, &features));
            unless_abandoned(parsing).await?
        };
        let target = Target {
            info: &call.info,
            user: &call.user,
            notes: &call.notes,
            served,
            renderer: Renderer {
                served: exchanged,
                format,
            },
        };
        // Boxed, so that each request carries the state of its own verb alone.
        match (service, action) {
            (Service::Verbs, Action::Get(freshness)) => verbs::get(&target, freshness).await,
            (Service::Verbs, Action::List(options)) => Box::pin(verbs::list(target, options)).await,
            (Service::Verbs, Action::Watch(options, handshake)) => {
                Box::pin(verbs::watch(target, options, handshake, &parts.watches)).await
            }
            (Service::Verbs, Action::Create(object, options)) => {
                Box::pin(verbs::create(target, object, options, pipeline)).await
            }
            (Service::Verbs, Action::Update(change, options)) => {
                Box::pin(verbs::update(target, change, options, pipeline)).await
            }
            (Service::Verbs, Action::Delete(options)) => {
                Box::pin(verbs::delete(target, options, pipeline)).await
            }
            (Service::Verbs, Action::DeleteCollection(listing, options)) => {
                let workers = parts.delete_collection_workers;
                Box::pin(verbs::delete_collection(
                    target, listing, options, pipeline, workers,
                ))
                .await
            }
            (Service::Scale, action) => Box::pin(answers::scale(target, action, pipeline)).await,
            (Service::Binding, Action::Create(binding, options)) => {
                Box::pin(answers::bind(
                    target,
                    binding,
                    options,
                    pipeline,
                    &parts.directory,
                ))
                .await
            }
            (Service::Eviction, Action::Create(eviction, options)) => {
                Box::pin(answers::evict(
                    target,
                    eviction,
                    options,
                    pipeline,
                    &parts.registry,
                ))
                .await
            }
            (Service::Token, Action::Create(request, options)) => {
                Box::pin(answers::token(
                    target,
                    request,
                    options,
                    pipeline,
                    &parts.auth,
                ))
                .await
            }
            (Service::Review, Action::Create(review, options)) => {
                Box::pin(answers::review(
                    target,
                    review,
                    options,
                    pipeline,
                    &parts.auth,
                ))
                .await
            }
            (Service::Components, action) => {
                Box::pin(answers::components(target, action, parts.registry.store())).await
            }
            _ => Err(no_such_method()),
        }
    }
}

/// The kind that a request sends and gets: the resource's own, or that of its subresource.
fn exchanged(
    catalog: &Catalog,
    served: &Arc<Served>,
    subresource: &str,
) -> Result<Arc<Served>, Status> {
    let Some((api_version, kind)) = served
        .resource
        .subresource(subresource)
        .and_then(|it| it.exchanges)
    else {
        return Ok(served.clone());
    };
    let row = served
        .scale
        .as_ref()
        .or_else(|| catalog.exchanged(api_version, kind));
    let row = row.ok_or_else(no_such_resource)?;
    Ok(Arc::new(Served::new(row.clone(), None, Arc::default())))
}

/// The release that no longer serves a built-in resource, which its warning names.
fn removed_release<'a>(resource: &pintle_resource::Resource, warning: &'a str) -> &'a str {
    let named = warning
        .split_once("unavailable in v")
        .and_then(|(_, rest)| rest.split_once('+'));
    named
        .filter(|_| !resource.dialect.states_own_type)
        .map_or("", |(release, _)| release)
}
