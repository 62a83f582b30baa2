//! `/version`.

use pintle_metrics::Metrics;
use pintle_release::{Features, Release};
use pintle_rest::Call;
use pintle_rest::reply::{self, Response, no_such_method, no_such_resource};
use pintle_value::{Status, Value, json, value};

/// The first minor release whose `/version` tells of emulation.
const EMULATION_FIELDS_SINCE: u8 = 33;

/// The Kubernetes release that the server behaves as. It is plain, since charts put it in labels and image tags.
pub(crate) fn git_version(release: Release) -> String {
    format!("v1.{}.{}", release.minor(), release.patch())
}

fn describe(features: Features) -> Value {
    let release = features.release();
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let minor = release.minor();
    let mut info = value!({
        "major": "1",
        "minor": minor.to_string(),
        "gitVersion": git_version(release),
        "gitCommit": concat!("pintle-", env!("CARGO_PKG_VERSION")),
        "gitTreeState": "",
        "buildDate": "1970-01-01T00:00:00Z",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{architecture}", std::env::consts::OS),
    });
    if minor >= EMULATION_FIELDS_SINCE {
        for (prefix, minor) in [
            ("emulation", minor),
            ("minCompatibility", features.compatible_minor()),
        ] {
            info.set(&format!("{prefix}Major"), "1");
            info.set(&format!("{prefix}Minor"), minor.to_string());
        }
    }
    info
}

/// Registers the metrics of the build and the gates, and returns what `/version` says.
pub(super) fn register(features: Features, metrics: &Metrics) -> Value {
    let info = describe(features);
    let labels = [
        "build_date",
        "compiler",
        "git_commit",
        "git_tree_state",
        "git_version",
        "go_version",
        "major",
        "minor",
        "platform",
    ];
    let fields = [
        "buildDate",
        "compiler",
        "gitCommit",
        "gitTreeState",
        "gitVersion",
        "goVersion",
        "major",
        "minor",
        "platform",
    ];
    metrics
        .gauge(
            "kubernetes_build_info",
            "Always 1; its labels are the version.",
            labels,
        )
        .with(fields.map(|field| info[field].text()))
        .set(1.0);
    let enabled = metrics.gauge(
        "kubernetes_feature_enabled",
        "Whether a feature gate is on.",
        ["name", "stage"],
    );
    metrics.on_scrape(move || {
        features
            .states()
            .for_each(|gate| enabled.with([gate.name, gate.stage]).set(gate.is_on.into()))
    });
    info
}

pub(super) fn serve(call: &Call, info: &Value) -> Result<Response, Status> {
    match (
        call.info.path.trim_end_matches('/'),
        call.info.verb.as_str(),
    ) {
        ("/version", "get") => Ok(reply::bytes(
            call,
            "application/json",
            json::indent(&json::to_vec(info)),
        )),
        ("/version", _) => Err(no_such_method()),
        _ => Err(no_such_resource()),
    }
}
