//! `/statusz` and `/flagz`.

use std::collections::BTreeMap;
use std::fmt::Write;

use http::header::ACCEPT;
use pintle_flags::{Flag, Flags};
use pintle_release::{Features, Gate};
use pintle_rest::Call;
use pintle_rest::reply::{self, Response};
use pintle_value::time::{self, Time};
use pintle_value::{Map, Status, Value, json, value, yaml};

use crate::options::Options;

const STATUS: &str = "/statusz";
const FLAGS: &str = "/flagz";
const GROUP: &str = "config.k8s.io";

pub(crate) struct Pages {
    features: Features,
    started: Time,
    /// What the command line gave each flag.
    given: BTreeMap<String, Vec<String>>,
}

impl Pages {
    pub fn new(features: Features, options: &Options) -> Pages {
        let mut given = options.given.0.clone();
        // Their defaults depend on the release.
        let rotation = [
            "audit_log_maxsize",
            "audit_log_maxbackup",
            "audit_log_maxage",
        ];
        for (field, number) in rotation.into_iter().zip(options.audit.rotation(features)) {
            given
                .entry(field.into())
                .or_insert_with(|| vec![number.to_string()]);
        }
        Pages {
            features,
            started: Time::now(),
            given,
        }
    }

    /// The paths of those that are served.
    pub fn paths(&self) -> impl Iterator<Item = &'static str> {
        let gated = [
            (STATUS, Gate::ComponentStatusz),
            (FLAGS, Gate::ComponentFlagz),
        ];
        gated
            .into_iter()
            .filter(|(_, gate)| self.features.has(*gate))
            .map(|(path, _)| path)
    }

    pub(super) fn serve(&self, call: &Call) -> Result<Response, Status> {
        let (kind, page) = match call.info.path.as_str() {
            STATUS => ("Statusz", self.status()),
            _ => ("Flagz", value!({"flags": self.flags()})),
        };
        let mut ranges = call.header(ACCEPT).split(',');
        ranges
            .find_map(|range| render(call, range, kind, &page))
            .ok_or_else(|| {
                let message = format_args!(
                    "only text/plain is served, and JSON or YAML as {kind} of {GROUP}/v1beta1"
                );
                Status::new(406, "NotAcceptable", message)
            })
    }

    fn status(&self) -> Value {
        let release = self.features.release();
        let probes = ["/healthz", "/livez", "/metrics", "/readyz", "/version"];
        let mut paths = Vec::from_iter(
            probes
                .into_iter()
                .chain(self.paths().filter(|path| *path != STATUS)),
        );
        paths.sort_unstable();
        value!({
            "startTime": self.started.to_rfc3339(),
            "uptimeSeconds": Time::now().seconds_since(self.started),
            "goVersion": "",
            "binaryVersion": format!("1.{}.{}", release.minor(), release.patch()),
            "emulationVersion": format!("1.{}", release.minor()),
            "paths": Value::from_iter(paths),
        })
    }

    /// Each flag's value, spelt as Go's flag package would.
    fn flags(&self) -> Map {
        let mut flags = Vec::new();
        Options::describe(&mut flags);
        let spelt = |flag: &Flag| {
            let default = [flag.default.to_owned()];
            let given = self
                .given
                .get(flag.field)
                .map_or(&default[..], Vec::as_slice);
            match (flag.placeholder, given.last().map_or("", String::as_str)) {
                ("LIST", _) => format!("[{}]", given.join(",")),
                ("DURATION", text) => spell_duration(time::parse_duration(text).unwrap_or(0)),
                ("", text) => (pintle_value::boolean::parse(text) == Some(true)).to_string(),
                ("N" | "NUMBER", "") => "0".into(),
                (_, text) => text.into(),
            }
        };
        flags
            .iter()
            .map(|flag| (flag.name(), spelt(flag)))
            .collect()
    }
}

fn spell_duration(nanos: i64) -> String {
    let (minutes, seconds) = (
        nanos / 60_000_000_000,
        (nanos % 60_000_000_000) as f64 / 1e9,
    );
    match (minutes / 60, minutes % 60) {
        (0, 0) if seconds > 0.0 && seconds < 1.0 => format!("{}ms", nanos as f64 / 1e6),
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m{seconds}s"),
        (hours, minutes) => format!("{hours}h{minutes}m{seconds}s"),
    }
}

/// The page in one of the media ranges that a client accepts, if it can be had in that.
fn render(call: &Call, range: &str, kind: &str, page: &Value) -> Option<Response> {
    let range = reply::MediaRange::parse(range);
    let version = match (range.name(), range.conversion()) {
        ("" | "text/plain" | "text/*" | "*/*", ["", "", ""]) => {
            return Some(reply::text(200, as_text(kind, page)));
        }
        (_, [GROUP, version @ ("v1beta1" | "v1alpha1"), wanted]) if wanted == kind => version,
        _ => return None,
    };
    let mut object = value!({"kind": kind, "apiVersion": format!("{GROUP}/{version}"), "metadata": {"name": "kube-apiserver"}});
    object.fields_mut().extend(page.fields().iter());
    let response = match range.name() {
        "application/json" => reply::bytes(call, "application/json", json::to_vec(&object)),
        "application/yaml" => reply::bytes(call, "application/yaml", yaml::to_string(&object)),
        _ => return None,
    };
    if version == "v1alpha1" {
        let name = kind.to_lowercase();
        call.notes.warn(format!(
            "This version of the {name} endpoint is deprecated. Please use a newer version."
        ));
    }
    Some(response)
}

fn as_text(kind: &str, page: &Value) -> String {
    let mut text = format!(
        "kube-apiserver {}\nThis text is for people; programs should ask for JSON.\n\n",
        kind.to_lowercase()
    );
    for (name, value) in page.get("flags").unwrap_or(page).fields().iter() {
        let _ = writeln!(
            text,
            "{name}: {}",
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_spelt_as_go_spells_them() {
        let mut options = Options::default();
        for (field, text) in [
            ("authorization_mode", "Node"),
            ("authorization_mode", "RBAC"),
            ("request_timeout", "90s"),
        ] {
            options.set(field, text, false).unwrap().unwrap();
        }
        let flags = Value::Object(Pages::new(Features::default(), &options).flags());
        let names = [
            "authorization-mode",
            "request-timeout",
            "event-ttl",
            "permit-port-sharing",
            "goaway-chance",
        ];
        assert_eq!(
            names.map(|name| flags[name].text()),
            ["[Node,RBAC]", "1m30s", "1h0m0s", "false", "0"]
        );
    }
}
