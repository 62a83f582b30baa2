//! `/version`.

use pintle_kinds::Release;
use pintle_request::BoxFuture;
use pintle_value::{Status, Value, json, value};

use crate::call::Call;
use crate::reply::{self, Response};
use crate::routes::{PathHandler, no_such_method, no_such_resource};
use crate::setup::Setup;

/// The first minor release whose `/version` tells of emulation.
const EMULATION_FIELDS_SINCE: u8 = 33;

/// The Kubernetes release that the server behaves as, with pintle's own version as build metadata,
/// which version constraints such as Helm's ignore.
pub(crate) fn git_version(release: Release) -> String {
    format!(
        "v1.{}.{}+pintle.{}",
        release.minor(),
        release.patch(),
        env!("CARGO_PKG_VERSION")
    )
}

fn describe(release: Release) -> Value {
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
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "1970-01-01T00:00:00Z",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{architecture}", std::env::consts::OS),
    });
    if minor >= EMULATION_FIELDS_SINCE {
        for (prefix, minor) in [("emulation", minor), ("minCompatibility", minor - 1)] {
            info.set(&format!("{prefix}Major"), "1");
            info.set(&format!("{prefix}Minor"), minor.to_string());
        }
    }
    info
}

pub(super) fn install(setup: &mut Setup) {
    let features = setup.core.catalog.features();
    let metrics = &setup.core.metrics;
    let info = describe(features.release());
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
            .gates()
            .for_each(|(name, is_on)| enabled.with([name, ""]).set(is_on.into()))
    });
    setup.handle_path("/version", Version(info));
}

struct Version(Value);

impl PathHandler for Version {
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async {
            match (
                call.info.path.trim_end_matches('/'),
                call.info.verb.as_str(),
            ) {
                ("/version", "get") => Ok(reply::bytes(
                    call,
                    200,
                    "application/json",
                    json::indent(&json::to_vec(&self.0)),
                )),
                ("/version", _) => Err(no_such_method()),
                _ => Err(no_such_resource()),
            }
        })
    }
}
