//! One extension server: forwarding to it, checking that it is there, and remembering what it serves.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use pintle_crd::{condition, set_condition};
use pintle_net::{CallError, Reply, Stage, Trust};
use pintle_proxy::{Extension, Extensions};
use pintle_registry::Table;
use pintle_request::BoxFuture;
use pintle_value::{Status, Str, Value, json, value};
use pintle_webhooks::Services;

use super::api_services::{GROUP, PLURAL};
use super::connect::{answer, outgoing};
use super::{Seen, edit_status};
use crate::call::Call;
use crate::core::Core;
use crate::reply::{self, Response};
use crate::routes::Remote;

const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// A server that has only just started is worth asking again sooner.
const FIRST_RECHECK: Duration = Duration::from_millis(250);

pub(super) struct Backend {
    name: Str,
    pub spec: Value,
    registrations: Table,
    services: Services,
    client: Result<Extension, String>,
    /// Availability is judged without verifying the certificate, as in Kubernetes, and nothing that this client reads is used.
    prober: Extension,
    published: Mutex<Published>,
}

/// What it said it serves when it last answered.
#[derive(Clone, Default, PartialEq)]
struct Published {
    /// As aggregated discovery lists them.
    resources: Value,
    is_current: bool,
    /// Where it has its OpenAPI v3 document.
    openapi_url: Option<String>,
}

impl Backend {
    pub fn new(
        name: &str,
        spec: &Value,
        extensions: &Extensions,
        services: Services,
        registrations: Table,
    ) -> Self {
        let trust = match spec["insecureSkipTLSVerify"].is_true() {
            true => Ok(Trust::Anyone),
            false => Trust::from_bundle(
                &BASE64_STANDARD
                    .decode(spec["caBundle"].text())
                    .unwrap_or_default(),
            ),
        };
        let client = trust.map(|trust| extensions.client(trust));
        let prober = extensions.client(Trust::Anyone);
        Self {
            name: name.into(),
            spec: spec.clone(),
            registrations,
            services,
            client,
            prober,
            published: Mutex::default(),
        }
    }

    /// `apis/GROUP/VERSION`
    pub fn root(&self) -> String {
        match self.spec["group"].text() {
            "" => format!("api/{}", self.spec["version"].text()),
            group => format!("apis/{group}/{}", self.spec["version"].text()),
        }
    }

    pub fn openapi_url(&self) -> Option<String> {
        self.published.lock().openapi_url.clone()
    }

    pub fn is_current(&self) -> bool {
        self.published.lock().is_current
    }

    fn client(&self) -> Result<&Extension, CallError> {
        self.client.as_ref().map_err(|problem| {
            CallError::new(Stage::Tls, &self.name, format_args!("caBundle: {problem}"))
        })
    }

    pub async fn get(&self, path: &str, accept: &str) -> Result<Reply, CallError> {
        self.client()?
            .get(&self.services.resolve(&self.spec["service"])?, path, accept)
            .await
    }

    pub async fn get_json(&self, path: &str) -> Option<Value> {
        let reply = self
            .get(path, "application/json")
            .await
            .inspect_err(|error| tracing::debug!(name = %self.name, %error, "cannot get {path}"));
        json::parse(&reply.ok()?.body).ok()
    }

    /// Checks it when its Service changes, and from time to time.
    pub async fn run(self: Arc<Self>, core: Arc<Core>) {
        let mut pause = FIRST_RECHECK;
        loop {
            let before = self.services.state(&self.spec["service"]);
            let problem = self.check().await.err();
            self.report(&core, problem.as_ref()).await;
            self.learn(&core, problem.is_none()).await;
            pause = if self.is_current() {
                CHECK_INTERVAL
            } else {
                (pause * 2).min(CHECK_INTERVAL)
            };
            let changed = async {
                while let seen = Seen::now(self.services.tables())
                    && self.services.state(&self.spec["service"]) == before
                {
                    seen.changed().await;
                }
            };
            if tokio::time::timeout(pause, changed).await.is_ok() {
                pause = FIRST_RECHECK;
            }
        }
    }

    /// Fails with the reason and message of the Available condition.
    async fn check(&self) -> Result<(), (&'static str, String)> {
        if let Some(obstacle) = self.services.obstacle(&self.spec["service"]) {
            return Err(obstacle);
        }
        let probe = async || {
            self.prober
                .get(
                    &self.services.resolve(&self.spec["service"])?,
                    &format!("/{}", self.root()),
                    "application/json",
                )
                .await
        };
        // A second try tells a dead server from one replica that is restarting.
        if probe().await.is_ok() {
            return Ok(());
        }
        probe().await.map(drop).map_err(|error| {
            (
                "FailedDiscoveryCheck",
                format!("failing or missing response: {error}"),
            )
        })
    }

    fn available(&self) -> Value {
        let registration = self
            .registrations
            .consult("", &self.name)
            .ok()
            .flatten()
            .unwrap_or_default();
        condition(&registration["status"], "Available").clone()
    }

    async fn report(&self, core: &Arc<Core>, problem: Option<&(&str, String)>) {
        let (reason, message) = problem
            .map_or(("Passed", "all checks passed"), |(reason, message)| {
                (reason, message)
            });
        if self.available()["reason"] == reason {
            return;
        }
        if problem.is_some() {
            let name = self.name.as_str();
            tracing::warn!(
                name,
                reason,
                "an extension server is not available: {message}"
            );
        }
        let edit = |registration: &mut Value| {
            set_condition(
                registration.at("status"),
                "Available",
                problem.is_none(),
                reason,
                message,
            )
        };
        if let Err(status) = edit_status(core, GROUP, PLURAL, &self.name, edit).await {
            tracing::warn!(
                "cannot update the status of the APIService {}: {status}",
                self.name
            );
        }
    }

    async fn learn(&self, core: &Core, is_available: bool) {
        let earlier = self.published.lock().clone();
        let listing = if is_available {
            self.get_json(&format!("/{}", self.root())).await
        } else {
            None
        };
        let latest = match listing {
            Some(listing) => {
                let index = self.get_json("/openapi/v3").await.unwrap_or_default();
                let openapi_url = index["paths"][self.root().as_str()]["serverRelativeURL"]
                    .as_str()
                    .map(String::from);
                Published {
                    resources: aggregate(&listing),
                    is_current: true,
                    openapi_url,
                }
            }
            None => Published {
                is_current: false,
                ..earlier.clone()
            },
        };
        if latest != earlier {
            *self.published.lock() = latest;
            // The documents that are made from the directory are out of date.
            core.routes.change(|_| {});
        }
    }
}

impl Remote for Backend {
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            if self.available()["status"] != "True" {
                return Ok(reply::text(503, "service unavailable\n"));
            }
            let client = self.client().map_err(Status::unavailable)?;
            let endpoint = self
                .services
                .resolve(&self.spec["service"])
                .map_err(Status::unavailable)?;
            Ok(answer(
                call,
                client
                    .forward(&endpoint, &call.user, outgoing(call))
                    .await?,
            ))
        })
    }

    fn discovery(&self) -> Value {
        let published = self.published.lock();
        value!({
            "version": &self.spec["version"],
            "resources": &published.resources,
            "freshness": (if published.is_current { "Current" } else { "Stale" }),
        })
    }
}

/// The resources of an APIResourceList, as aggregated discovery lists them.
fn aggregate(listing: &Value) -> Value {
    let mut resources: Vec<Value> = Vec::new();
    for listed in listing["resources"].items() {
        let (name, subresource) = listed["name"]
            .text()
            .split_once('/')
            .unwrap_or((listed["name"].text(), ""));
        let kind = value!({
            "group": listed["group"].text(),
            "version": listed["version"].text(),
            "kind": listed["kind"].text(),
        });
        let position = resources
            .iter()
            .position(|resource| resource["resource"] == name)
            .unwrap_or_else(|| {
                let scope = if listed["namespaced"].is_true() {
                    "Namespaced"
                } else {
                    "Cluster"
                };
                resources.push(value!({"resource": name, "scope": scope, "responseKind": {}}));
                resources.len() - 1
            });
        let resource = &mut resources[position];
        if subresource.is_empty() {
            resource.set("responseKind", kind);
            resource.set("singularResource", listed["singularName"].text());
            ["verbs", "shortNames", "categories"]
                .into_iter()
                .for_each(|field| resource.copy_field(field, listed));
        } else {
            resource.at("subresources").items_mut().push(value!({
                "subresource": subresource,
                "responseKind": kind,
                "verbs": &listed["verbs"],
            }));
        }
    }
    resources.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subresources_go_under_their_parent() {
        let listing = value!({
            "resources": [
                {"name": "a/scale", "kind": "Scale", "group": "autoscaling", "version": "v1"},
                {"name": "a", "kind": "A", "verbs": ["get"]},
            ],
        });
        let resources = aggregate(&listing);
        assert_eq!(resources.items().len(), 1);
        assert_eq!(
            (
                &resources[0]["responseKind"]["kind"],
                &resources[0]["verbs"]
            ),
            (&"A".into(), &value!(["get"]))
        );
        assert_eq!(
            resources[0]["subresources"][0]["responseKind"]["group"],
            "autoscaling"
        );
    }
}
