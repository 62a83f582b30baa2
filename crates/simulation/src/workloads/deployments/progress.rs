//! A Deployment's status.

use pintle_release::Gate;
use pintle_value::{Status, Value, value};

use super::plan::Limits;
use crate::cluster::{Turn, condition, int, now, remove_condition, time, truth};

const PROGRESSING: &str = "Progressing";
const FAILURE: &str = "ReplicaFailure";
const DONE: &str = "NewReplicaSetAvailable";
const PAUSED: &str = "DeploymentPaused";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

/// What came of making the newest ReplicaSet in this turn.
pub(super) enum Arrival {
    None,
    Created,
    /// Its name is taken by one with another template.
    Collided,
    Refused(Status),
}

/// Its time of update moves if it is news, or if `is_progress` says so.
fn declare(
    deployment: &mut Value,
    name: &str,
    state: &str,
    reason: &str,
    message: &str,
    is_progress: bool,
) {
    let known = condition(deployment, name);
    if is_progress
        || known["status"] != state
        || known["reason"] != reason
        || reason == DONE && known["message"] != message
    {
        let condition = value!({"type": name, "status": state, "reason": reason, "message": message, "lastUpdateTime": now()});
        deployment.at("status").set_condition(condition);
    }
}

/// Writes the status. Returns whether the rollout is complete.
pub(super) fn report(
    turn: &Turn<'_>,
    deployment: &mut Value,
    old: &[Value],
    newest: Option<&Value>,
    arrival: &Arrival,
) -> bool {
    let (limits, before, generation) = (
        Limits::of(deployment),
        deployment["status"].clone(),
        deployment.generation(),
    );
    let sets = newest.into_iter().chain(old);
    let total =
        |part: &str, field: &str| sets.clone().map(|set| int(&set[part][field])).sum::<i64>();
    let [replicas, ready, available] =
        ["replicas", "readyReplicas", "availableReplicas"].map(|field| total("status", field));
    let updated = newest.map_or(0, |set| int(&set["status"]["replicas"]));
    let status = deployment.at("status");
    for (field, count) in [
        ("observedGeneration", generation),
        ("replicas", replicas),
        ("updatedReplicas", updated),
        ("readyReplicas", ready),
        ("availableReplicas", available),
        (
            "unavailableReplicas",
            (total("spec", "replicas") - available).max(0),
        ),
    ] {
        status.set(field, count);
    }
    if turn.has(Gate::DeploymentReplicaSetTerminatingReplicas) {
        status.set(
            "terminatingReplicas",
            total("status", "terminatingReplicas"),
        );
    }
    let has_minimum = available >= limits.replicas - limits.unavailable;
    let (reason, verb) = if has_minimum {
        ("MinimumReplicasAvailable", "has")
    } else {
        ("MinimumReplicasUnavailable", "does not have")
    };
    declare(
        deployment,
        "Available",
        truth(has_minimum),
        reason,
        &format!("Deployment {verb} minimum availability."),
        false,
    );
    match sets
        .clone()
        .map(|set| condition(set, FAILURE))
        .find(|it| !it.is_null())
    {
        Some(failure) => declare(
            deployment,
            FAILURE,
            "True",
            failure["reason"].text(),
            failure["message"].text(),
            false,
        ),
        None => remove_condition(deployment, FAILURE),
    }

    let is_complete = newest.is_some() && [updated, replicas, available] == [limits.replicas; 3];
    let had = |field: &str| int(&before[field]);
    let has_moved = updated > had("updatedReplicas")
        || replicas - updated < had("replicas") - had("updatedReplicas")
        || ready > had("readyReplicas")
        || available > had("availableReplicas");
    let subject = newest.map_or_else(
        || format!("Deployment {:?}", deployment.name()),
        |set| format!("ReplicaSet {:?}", set.name()),
    );
    let (known, patience) = (
        condition(deployment, PROGRESSING).clone(),
        int(&deployment["spec"]["progressDeadlineSeconds"]),
    );
    let (state, reason, message, is_progress) = match (arrival, known["reason"].text()) {
        _ if patience == i64::from(i32::MAX) => {
            remove_condition(deployment, PROGRESSING);
            return is_complete;
        }
        (_, TIMED_OUT) if deployment["spec"]["paused"].is_true() => return is_complete,
        _ if deployment["spec"]["paused"].is_true() => {
            ("Unknown", PAUSED, "Deployment is paused".into(), false)
        }
        (Arrival::Refused(status), _) => (
            "False",
            "ReplicaSetCreateError",
            format!("Failed to create new replica set: {}", status.message),
            false,
        ),
        (Arrival::Created, _) => (
            "True",
            "NewReplicaSetCreated",
            format!(
                "Created new replica set {:?}",
                newest.map_or("", Value::name)
            ),
            true,
        ),
        _ if is_complete => (
            "True",
            DONE,
            format!("{subject} has successfully progressed."),
            false,
        ),
        // A rollout that is over stays over, whatever befalls its pods.
        (_, DONE) if replicas == updated => return false,
        (_, reason) if has_moved || reason == DONE => (
            "True",
            "ReplicaSetUpdated",
            format!("{subject} is progressing."),
            true,
        ),
        (_, PAUSED) => (
            "Unknown",
            "DeploymentResumed",
            "Deployment is resumed".into(),
            true,
        ),
        (_, "") => (
            "True",
            "FoundNewReplicaSet",
            format!("Found new replica set {:?}", newest.map_or("", Value::name)),
            true,
        ),
        // A second is added because the time has been cut to whole seconds.
        _ if time(&known["lastUpdateTime"])
            .is_some_and(|since| turn.has_come(since.add_seconds(patience + 1))) =>
        {
            (
                "False",
                TIMED_OUT,
                format!("{subject} has timed out progressing."),
                false,
            )
        }
        _ => return false,
    };
    declare(
        deployment,
        PROGRESSING,
        state,
        reason,
        &message,
        is_progress,
    );
    if is_progress {
        turn.again_after(std::time::Duration::from_secs(patience.unsigned_abs()));
    }
    is_complete
}
