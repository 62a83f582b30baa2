//! What is known of one request, and the events made from it.

use std::net::IpAddr;

use http::HeaderMap;
use pintle_request::{Notes, RequestInfo, User};
use pintle_value::time::Time;
use pintle_value::{Map, Value, json, value};

use crate::policy::{Level, Stage, Treatment};

const MAX_USER_AGENT_BYTES: usize = 1024;
const PATCH_ANNOTATIONS: &str = "patch.webhook.admission.k8s.io/";
/// An event's fields as kube-apiserver orders them. Log collectors match on the start of a line.
const FIELD_ORDER: [&str; 19] = [
    "kind",
    "apiVersion",
    "level",
    "auditID",
    "stage",
    "requestURI",
    "verb",
    "user",
    "impersonatedUser",
    "authenticationMetadata",
    "sourceIPs",
    "userAgent",
    "objectRef",
    "responseStatus",
    "requestObject",
    "responseObject",
    "requestReceivedTimestamp",
    "stageTimestamp",
    "annotations",
];

/// A request as it comes in.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    /// Its `Audit-ID`.
    pub id: &'a str,
    /// Its path and query, as sent.
    pub uri: &'a str,
    /// What it asks for.
    pub info: &'a RequestInfo,
    /// Its headers.
    pub headers: &'a HeaderMap,
    /// Where its connection comes from.
    pub peer: IpAddr,
    /// Who sent it, before any impersonation; an empty user if authentication failed.
    pub user: &'a User,
}

/// The record of one request.
pub struct Trail {
    treatment: Treatment,
    event: Value,
}

impl Trail {
    pub(crate) fn new(
        Arrival {
            id,
            uri,
            info,
            headers,
            peer,
            user,
        }: Arrival<'_>,
        treatment: Treatment,
    ) -> Self {
        let mut event = value!({
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "level": format!("{:?}", treatment.level),
            "auditID": id,
            "requestURI": uri,
            "verb": &info.verb,
            "user": user.to_value(),
            "sourceIPs": source_addresses(headers, peer),
            "requestReceivedTimestamp": Time::now().to_rfc3339_micro(),
        });
        let agent = String::from_utf8_lossy(
            headers
                .get(http::header::USER_AGENT)
                .map_or(&[], |agent| agent.as_bytes()),
        );
        event.set_or_remove(
            "userAgent",
            &agent[..agent.floor_char_boundary(MAX_USER_AGENT_BYTES)],
        );
        if info.is_resource() {
            let RequestInfo {
                resource,
                namespace,
                name,
                group,
                version,
                subresource,
                ..
            } = info;
            let mut reference = value!({
                "resource": resource,
                "namespace": namespace,
                "name": name,
                "apiGroup": group,
                "apiVersion": version,
                "subresource": subresource,
            });
            reference.fields_mut().retain(|_, field| !field.is_zero());
            event.set("objectRef", reference);
        }
        Self { treatment, event }
    }

    /// How much is recorded.
    pub fn level(&self) -> Level {
        self.treatment.level
    }

    /// Notes whom the request acts as, and the verb of the constrained mode that let it, if one did.
    pub fn impersonates(&mut self, user: &User, constraint: Option<&str>) {
        if let Some(verb) = constraint {
            self.event.set(
                "authenticationMetadata",
                value!({"impersonationConstraint": verb}),
            );
        }
        self.event.set("impersonatedUser", user.to_value());
    }

    /// Notes the request's object or patch. An object also completes the reference to it.
    pub fn received(&mut self, body: Value) {
        if self.event["verb"] != "patch"
            && let Some(reference) = self.event.get_mut("objectRef")
        {
            for field in ["namespace", "name", "uid", "resourceVersion"] {
                if reference[field].is_null() {
                    reference.set_or_remove(field, body.metadata()[field].clone());
                }
            }
        }
        self.keep("requestObject", body, Level::Request);
    }

    /// Notes the reply's code, and its object if it is at hand.
    pub fn answered(&mut self, code: u16, object: Option<Value>) {
        let mut status = object
            .clone()
            .filter(|object| object.kind() == "Status")
            .unwrap_or_else(|| value!({"metadata": {}}));
        status
            .fields_mut()
            .retain(|field, _| !matches!(field, "kind" | "apiVersion"));
        status.set("code", code);
        self.event.set("responseStatus", status);
        if let Some(object) = object {
            self.keep("responseObject", object, Level::RequestResponse);
        }
    }

    fn keep(&mut self, field: &str, mut object: Value, from: Level) {
        if self.level() < from {
            return;
        }
        if self.treatment.omits_managed_fields {
            let strip = |object: &mut Value| {
                drop(
                    object
                        .get_mut("metadata")
                        .and_then(|metadata| metadata.remove("managedFields")),
                )
            };
            strip(&mut object);
            object
                .get_mut("items")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
                .for_each(strip);
        }
        self.event.set(field, object);
    }

    /// `None` if the policy omits the stage.
    pub(crate) fn event(&self, stage: Stage, notes: &Notes) -> Option<Event> {
        if self.treatment.omitted_stages.contains(&stage) {
            return None;
        }
        let mut event = self.event.clone();
        event.set("stage", format!("{stage:?}"));
        event.set("stageTimestamp", Time::now().to_rfc3339_micro());
        // A webhook's patch is a part of the object, and may hold a Secret's data.
        let is_shown =
            |key: &str| self.level() >= Level::Request || !key.starts_with(PATCH_ANNOTATIONS);
        event.set_or_remove(
            "annotations",
            Map::from_iter(
                notes
                    .annotations()
                    .into_iter()
                    .filter(|(key, _)| is_shown(key)),
            ),
        );
        Some(Event(event))
    }
}

/// The addresses that proxies say the request passed, then the one that it really came from.
fn source_addresses(headers: &HeaderMap, peer: IpAddr) -> Value {
    let header = |name: &str| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let mut addresses: Vec<IpAddr> = header("x-forwarded-for")
        .split(',')
        .filter_map(|address| address.trim().parse().ok())
        .collect();
    addresses.extend(
        header("x-real-ip")
            .parse()
            .ok()
            .filter(|real| !addresses.contains(real)),
    );
    addresses.extend(Some(peer.to_canonical()).filter(|peer| addresses.last() != Some(peer)));
    addresses.iter().map(IpAddr::to_string).collect()
}

pub(crate) struct Event(Value);

impl Event {
    /// Over `limit` bytes, the objects are left out.
    pub fn to_json(&self, limit: Option<usize>) -> Vec<u8> {
        let whole = in_order(&self.0);
        if limit.is_none_or(|limit| whole.len() <= limit) {
            return whole;
        }
        let mut event = self.0.clone();
        event
            .fields_mut()
            .retain(|field, _| !matches!(field, "requestObject" | "responseObject"));
        event
            .at("annotations")
            .set("audit.k8s.io/truncated", "true");
        in_order(&event)
    }

    /// The `legacy` form.
    pub fn to_line(&self) -> Vec<u8> {
        let event = &self.0;
        let or = |field: &Value, absent: &str| Value::from(field.as_str().unwrap_or(absent));
        let groups = |user: &Value, absent: &str| match user.is_null() {
            true => Value::from(absent),
            false => user["groups"]
                .items()
                .iter()
                .map(Value::to_string)
                .collect::<Vec<_>>()
                .join(",")
                .into(),
        };
        let (user, acted) = (&event["user"], &event["impersonatedUser"]);
        let code = event["responseStatus"]["code"]
            .as_i64()
            .map_or("<deferred>".into(), |code| code.to_string());
        let fields = [
            ("id", event["auditID"].clone()),
            ("stage", event["stage"].clone()),
            ("ip", event["sourceIPs"][0].clone()),
            ("method", event["verb"].clone()),
            ("user", or(&user["username"], "<none>")),
            ("groups", groups(user, "<none>")),
            ("as", or(&acted["username"], "<self>")),
            ("asgroups", groups(acted, "<lookup>")),
            ("user-agent", or(&event["userAgent"], "")),
            ("namespace", or(&event["objectRef"]["namespace"], "<none>")),
            ("uri", event["requestURI"].clone()),
            ("response", code.into()),
        ];
        let fields = fields
            .map(|(name, text)| format!("{name}={:?}", text.text()))
            .join(" ");
        format!(
            "{} AUDIT: {fields}",
            event["requestReceivedTimestamp"].text()
        )
        .into_bytes()
    }
}

fn in_order(event: &Value) -> Vec<u8> {
    let has_objects = event
        .get("requestObject")
        .or(event.get("responseObject"))
        .is_some();
    let mut out = Vec::with_capacity(if has_objects { 8192 } else { 2048 });
    for (name, field) in FIELD_ORDER
        .into_iter()
        .filter_map(|name| Some((name, event.get(name)?)))
    {
        out.push(if out.is_empty() { b'{' } else { b',' });
        json::write_str(name, &mut out);
        out.push(b':');
        json::write(field, &mut out);
    }
    out.push(b'}');
    out
}
