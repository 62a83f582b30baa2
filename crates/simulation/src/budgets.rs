//! The status of PodDisruptionBudgets, by which evictions are allowed.

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_value::{Status, Value, value};

use crate::cluster::{
    Kind, PodFacts, Topic, Turn, controller_of, int, is_selected, selector_of, share, size, time,
    truth,
};

/// A pod that was let go and is still not being deleted after this long counts again.
const DELETION_SECONDS: i64 = 120;

pub(crate) async fn count(turn: &Turn<'_>, budget: Value) -> Result<(), Status> {
    let selector = selector_of(&budget);
    let is_covered = |pod: &&Arc<PodFacts>| {
        selector
            .as_ref()
            .is_some_and(|selector| is_selected(selector, pod))
    };
    let pods = Vec::from_iter(
        turn.cluster
            .world()
            .pods_in(budget.namespace())
            .filter(is_covered)
            .cloned(),
    );
    let (spec, mut next) = (&budget["spec"], budget.clone());
    let expected = match spec["minAvailable"].as_i64() {
        Some(_) => Ok(size(&pods)),
        None => total_scale(turn, &pods),
    };
    let status = next.at("status");
    status
        .at("disruptedPods")
        .fields_mut()
        .retain(|name, since| {
            pods.iter()
                .any(|pod| pod.name() == name && !pod.is_terminating())
                && time(since)
                    .is_some_and(|since| !turn.has_come(since.add_seconds(DELETION_SECONDS)))
        });
    let healthy = size(pods.iter().filter(|pod| {
        pod.is_ready() && !pod.is_terminating() && status["disruptedPods"][pod.name()].is_null()
    }));
    let total = *expected.as_ref().unwrap_or(&0);
    let desired = match spec["maxUnavailable"].is_null() {
        true => share(&spec["minAvailable"], total, true),
        false => (total - share(&spec["maxUnavailable"], total, true)).max(0),
    };
    let allowed = if total > 0 {
        (healthy - desired).max(0)
    } else {
        0
    };
    let counts = value!({
        "observedGeneration": budget.generation(), "expectedPods": total,
        "currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": allowed,
    });
    status.fields_mut().extend(counts.fields().iter());
    let (reason, message) = match &expected {
        Err(failure) => ("SyncFailed", failure.message.as_str()),
        Ok(_) => (
            if allowed > 0 {
                "SufficientPods"
            } else {
                "InsufficientPods"
            },
            "",
        ),
    };
    status.set_condition(value!({
        "type": "DisruptionAllowed", "status": truth(allowed > 0), "reason": reason, "message": message, "observedGeneration": budget.generation(),
    }));
    turn.replace(&budget, next, "status").await.map(drop)
}

/// How many replicas the pods' controllers want between them. A ReplicaSet stands for its Deployment.
fn total_scale(turn: &Turn<'_>, pods: &[Arc<PodFacts>]) -> Result<i64, Status> {
    let owners = pods
        .iter()
        .map(|pod| controller_of(pod))
        .filter(|owner| !owner.is_null());
    let mut scales = BTreeMap::new();
    for owner in BTreeMap::from_iter(owners.map(|owner| (owner["uid"].text(), owner))).into_values()
    {
        let (mut found, mut scale) = scale_of(turn, owner)?;
        if Kind::of(controller_of(&found)) == Some(Kind::Deployment) {
            (found, scale) = scale_of(turn, &controller_of(&found).clone())?;
        }
        scales.insert(found.uid().to_owned(), scale);
    }
    Ok(scales.values().sum())
}

/// The object that a reference leads to, and its replicas.
fn scale_of(turn: &Turn<'_>, owner: &Value) -> Result<(Value, i64), Status> {
    let lacking = || {
        Status::new(
            500,
            "",
            format_args!("found no {} {} with a scale", owner.kind(), owner["name"]),
        )
    };
    Kind::of(owner)
        .into_iter()
        .for_each(|kind| turn.wait_for(Topic::Change(kind)));
    let listing = turn.cluster.directory.listing();
    let served = listing
        .api_version(owner.api_version())
        .and_then(|version| version.of_kind(owner.kind()));
    let served = served
        .filter(|served| served.resource.subresource("scale").is_some())
        .ok_or_else(lacking)?;
    let found = served
        .table()?
        .get(turn.namespace(), owner["name"].text())?;
    let found = found
        .filter(|found| owner["uid"] == found.uid())
        .ok_or_else(lacking)?;
    let [replicas, ..] = served.resource.rules.scale_paths();
    let scale = int(replicas.split('.').fold(&found, |value, step| &value[step]));
    Ok((found, scale))
}
