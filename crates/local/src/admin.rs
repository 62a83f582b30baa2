//! The administrator's client, by which a test's server is filled.

use std::fmt::Display;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request};
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pintle_net::{Client, ClientOptions, Endpoint, Identity, Reloaded, Trust};
use pintle_value::{Value, json};

use crate::manifests;
use crate::server::Local;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const PATIENCE: Duration = Duration::from_secs(60);

/// Sends requests to one server, with its administrator's certificate.
#[derive(Clone)]
pub struct Admin {
    /// It has a connection for each open watch, so that a stream which a test leaves unread holds up no other.
    pub client: Client,
    /// The server.
    pub endpoint: Endpoint,
}

fn text(problem: impl Display) -> String {
    problem.to_string()
}

impl Admin {
    /// It connects when it is first used.
    pub fn of(local: &Local) -> Result<Admin, String> {
        let identity = Identity::from_pem(
            local.admin.certificate.as_bytes(),
            local.admin.key.as_bytes(),
        )
        .map_err(text)?;
        let options = ClientOptions {
            trust: Trust::from_bundle(local.root_ca.as_bytes()).map_err(text)?,
            identity: Some(Reloaded::fixed(identity)),
            http1_only: true,
            ..ClientOptions::default()
        };
        let endpoint = Endpoint::https(&local.address.ip().to_string(), local.address.port());
        Ok(Admin {
            client: Client::new(options),
            endpoint,
        })
    }

    /// Makes a request whose reply is JSON. A PATCH is an apply, and the error of a refusal is its message.
    pub async fn request(&self, method: Method, path: &str, body: &Value) -> Result<Value, String> {
        let media = if method == Method::PATCH {
            "application/apply-patch+yaml"
        } else {
            "application/json"
        };
        let bytes = if body.is_null() {
            Vec::new()
        } else {
            json::to_vec(body)
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, media);
        let request = request.body(pintle_net::full(bytes)).map_err(text)?;
        let (head, reply) = self
            .client
            .send(&self.endpoint, request)
            .await
            .map_err(text)?
            .into_parts();
        let answer =
            json::parse(&reply.collect().await.map_err(text)?.to_bytes()).unwrap_or_default();
        match head.status.is_success() {
            true => Ok(answer),
            false => Err(answer["message"]
                .as_str()
                .map_or_else(|| text(head.status), text)),
        }
    }

    /// Creates a CRD, and waits until its kind is served.
    pub async fn install(&self, definition: &Value) -> Result<(), String> {
        let made = self.request(Method::POST, DEFINITIONS, definition).await?;
        tokio::time::timeout(PATIENCE, self.established(made.name()))
            .await
            .map_err(text)?
    }

    /// Applies objects of any kinds. One without a namespace goes into `default`. The error names the first that is refused.
    pub async fn load(&self, mut objects: Vec<Value>) -> Result<(), String> {
        manifests::sort_for_loading(&mut objects);
        for object in &objects {
            let refused = |problem| {
                format!(
                    "the {} {:?} was refused: {problem}",
                    object["kind"].as_str().unwrap_or("object"),
                    object.name()
                )
            };
            self.apply(object).await.map_err(refused)?;
        }
        Ok(())
    }

    async fn apply(&self, object: &Value) -> Result<(), String> {
        const OPTIONS: &str = "fieldManager=pintle&fieldValidation=Strict";
        let (api_version, kind) = (object.api_version(), object.kind());
        if api_version.is_empty() || kind.is_empty() {
            return Err("it needs an apiVersion and a kind".into());
        }
        let escaped = |part: &str| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string();
        let root = match api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", escaped(group), escaped(version)),
            None => format!("/api/{}", escaped(api_version)),
        };
        let served = self
            .request(Method::GET, &root, &Value::Null)
            .await
            .unwrap_or_default();
        let is_it = |row: &&Value| row["kind"] == kind && !row["name"].text().contains('/');
        let row = served["resources"]
            .items()
            .iter()
            .find(is_it)
            .ok_or_else(|| format!("{api_version} has no such kind here"))?;
        let scope = match object.namespace() {
            _ if !row["namespaced"].is_true() => String::new(),
            "" => "/namespaces/default".into(),
            namespace => format!("/namespaces/{}", escaped(namespace)),
        };
        let collection = format!("{root}{scope}/{}", row["name"].text());
        match object.name() {
            "" => {
                self.request(Method::POST, &format!("{collection}?{OPTIONS}"), object)
                    .await?
            }
            name => {
                self.request(
                    Method::PATCH,
                    &format!("{collection}/{}?{OPTIONS}&force=true", escaped(name)),
                    object,
                )
                .await?
            }
        };
        if kind == "CustomResourceDefinition" {
            tokio::time::timeout(PATIENCE, self.established(object.name()))
                .await
                .map_err(text)??;
        }
        Ok(())
    }

    async fn established(&self, name: &str) -> Result<(), String> {
        let path = format!("{DEFINITIONS}?watch=1&fieldSelector=metadata.name%3D{name}");
        let request = Request::get(path)
            .body(pintle_net::full(""))
            .map_err(text)?;
        let reply = self.client.send(&self.endpoint, request).await;
        let mut events = reply.map_err(text)?.into_body();
        let mut unread = Vec::new();
        while let Some(frame) = events.frame().await {
            unread.extend(frame.map_err(text)?.into_data().unwrap_or_default());
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = unread.drain(..=end).collect();
                let event = json::parse(&line).map_err(text)?;
                if let Some(verdict) = verdict(&event["object"]) {
                    return verdict;
                }
            }
        }
        Err("it was never established".into())
    }
}

/// `None` until the server has judged the CRD's names.
fn verdict(definition: &Value) -> Option<Result<(), String>> {
    let conditions = definition["status"]["conditions"].items();
    let names = conditions
        .iter()
        .find(|condition| condition["type"] == "NamesAccepted")?;
    // The write that accepts the names also establishes it.
    Some(match names["status"].text() {
        "True" => Ok(()),
        _ => Err(names["message"].text().into()),
    })
}
