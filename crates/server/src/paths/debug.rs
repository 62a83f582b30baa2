//! The paths under `/debug/`. No built-in role but `cluster-admin` may use them.

use std::sync::Arc;

use pintle_rest::Call;
use pintle_rest::reply::{self, Response};
use pintle_value::{Status, json};

use crate::activity::Activity;
use crate::faults::{FAULTS_PATH, Faults};
use crate::verbosity;

/// Where a server lists its busiest clients.
pub const TOP_PATH: &str = "/debug/pintle/top";
const VERBOSITY_PATH: &str = "/debug/flags/v";

pub(crate) struct Debugging {
    pub activity: Arc<Activity>,
    pub faults: Option<Arc<Faults>>,
    /// `--profiling`
    pub sets_flags: bool,
}

impl Debugging {
    pub(super) async fn serve(&self, call: &Call) -> Option<Result<Response, Status>> {
        Some(Ok(
            match (call.info.path.as_str(), call.info.verb.as_str()) {
                (TOP_PATH, "get") => reply::bytes(
                    call,
                    "application/json",
                    json::to_vec(&self.activity.report()),
                ),
                (TOP_PATH, _) => return Some(Err(reply::no_such_method())),
                (FAULTS_PATH, _) => match &self.faults {
                    Some(faults) => return Some(faults.serve(call).await),
                    None => {
                        return Some(Err(Status::new(
                            403,
                            "Forbidden",
                            "faults can be injected only into a server with --in-memory",
                        )));
                    }
                },
                (VERBOSITY_PATH, "put") if self.sets_flags => {
                    return Some(set_verbosity(call).await);
                }
                (VERBOSITY_PATH, _) if self.sets_flags => {
                    reply::text(406, "unsupported http method\n")
                }
                _ => return None,
            },
        ))
    }
}

async fn set_verbosity(call: &Call) -> Result<Response, Status> {
    let body = call.body().await?;
    let Ok(level) = String::from_utf8_lossy(&body).trim().parse::<u32>() else {
        return Ok(reply::text(
            400,
            "the verbosity must be a number, such as 3\n",
        ));
    };
    verbosity::set(level);
    tracing::info!(
        user = call.user.name.as_str(),
        "the log's verbosity is now {level}"
    );
    Ok(reply::text(
        200,
        format!("successfully set klog.logging.verbosity to {level}\n"),
    ))
}
