//! One extension server: forwarding to it, checking that it is there, and remembering what it serves.

use std::time::Duration;

use http::Request;
use parking_lot::Mutex;
use pintle_crd::condition;
use pintle_directory::{Published, Remote};
use pintle_net::{Body, CallError, CallStage, Reply, Trust, decode_base64};
use pintle_proxy::{Extension, Extensions, Relayed};
use pintle_registry::{Revision, Table};
use pintle_request::{BoxFuture, User};
use pintle_value::{Status, Str, Value, json, value};
use pintle_webhooks::Services;

const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// A server that has only just started is worth asking again sooner.
const FIRST_RECHECK: Duration = Duration::from_millis(250);

pub(super) struct Backend {
    name: Str,
    pub spec: Value,
    registrations: Table,
    services: Services,
    client: Result<Extension, String>,
    /// What availability is judged by, if not by `client`.
    prober: Option<Extension>,
    published: Mutex<Published>,
    /// The state of its Service when that was last looked at, and the last pause between checks.
    pace: Mutex<(Option<Vec<Revision>>, Duration)>,
}

/// The reason and the message of an Available condition that is false.
pub(super) type Obstacle = (&'static str, String);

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
            false => Trust::from_bundle(&decode_base64(&spec["caBundle"]).unwrap_or_default()),
        };
        let client = trust.map(|trust| extensions.client(trust));
        let prober = extensions.unverified_prober();
        Self {
            name: name.into(),
            spec: spec.clone(),
            registrations,
            services,
            client,
            prober,
            published: Mutex::default(),
            pace: Mutex::default(),
        }
    }

    /// `apis/GROUP/VERSION`
    fn root(&self) -> String {
        match self.spec["group"].text() {
            "" => format!("api/{}", self.spec["version"].text()),
            group => format!("apis/{group}/{}", self.spec["version"].text()),
        }
    }

    fn client(&self) -> Result<&Extension, CallError> {
        self.client.as_ref().map_err(|problem| {
            CallError::new(
                CallStage::Tls,
                &self.name,
                format_args!("caBundle: {problem}"),
            )
        })
    }

    async fn get_json(&self, path: &str) -> Option<Value> {
        let reply = self
            .get(path)
            .await
            .inspect_err(|error| tracing::debug!(name = %self.name, %error, "cannot get {path}"));
        json::parse(&reply.ok()?.body).ok()
    }

    /// Whether its Service has changed since this was last asked. It is then checked again, and soon after that.
    pub fn has_new_service(&self) -> bool {
        let (state, mut pace) = (
            Some(self.services.state(&self.spec["service"])),
            self.pace.lock(),
        );
        let is_new = pace.0 != state;
        if is_new {
            *pace = (state, FIRST_RECHECK);
        }
        is_new
    }

    pub fn next_pause(&self) -> Duration {
        let pause = &mut self.pace.lock().1;
        *pause = if self.published.lock().is_current {
            CHECK_INTERVAL
        } else {
            CHECK_INTERVAL.min(*pause * 2)
        };
        *pause
    }

    pub async fn check(&self) -> Result<(), Obstacle> {
        if let Some(obstacle) = self.services.obstacle(&self.spec["service"]) {
            return Err(obstacle);
        }
        let probe = async || {
            let prober = self.prober.as_ref().map_or_else(|| self.client(), Ok)?;
            prober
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

    pub fn available(&self) -> Value {
        let registration = self
            .registrations
            .consult("", &self.name)
            .ok()
            .flatten()
            .unwrap_or_default();
        condition(&registration["status"], "Available").clone()
    }

    /// Asks what it serves. Returns whether that has changed.
    pub async fn learn(&self, is_available: bool) -> bool {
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
        let has_changed = latest != earlier;
        *self.published.lock() = latest;
        has_changed
    }
}

impl Remote for Backend {
    fn is_available(&self) -> bool {
        self.available()["status"] == "True"
    }

    fn published(&self) -> Published {
        self.published.lock().clone()
    }

    fn forward<'a>(
        &'a self,
        user: &'a User,
        request: Request<Body>,
    ) -> BoxFuture<'a, Result<Relayed, Status>> {
        Box::pin(async move {
            let client = self.client().map_err(Status::unavailable)?;
            let endpoint = self
                .services
                .resolve(&self.spec["service"])
                .map_err(Status::unavailable)?;
            client.forward(&endpoint, user, request).await
        })
    }

    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, CallError>> {
        Box::pin(async move {
            self.client()?
                .get(
                    &self.services.resolve(&self.spec["service"])?,
                    path,
                    "application/json",
                )
                .await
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
