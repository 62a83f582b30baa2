//! A workload owns what it selects: it adopts what has no controller, and lets go of what it no longer selects.

use std::sync::Arc;

use pintle_value::{Status, Value};

use crate::cluster::{Kind, PodFacts, Turn, controlled_by, is_selected, selector_of};

pub(super) async fn claim_pods(
    turn: &Turn<'_>,
    owner: &Value,
) -> Result<Vec<Arc<PodFacts>>, Status> {
    let (own, strays) = (turn.pods_of(owner.uid()), turn.pods_of(""));
    let has_changed = settle(turn, owner, &heads(&own), &heads(&strays)).await?;
    Ok(if has_changed {
        turn.pods_of(owner.uid())
    } else {
        own
    })
}

fn heads(pods: &[Arc<PodFacts>]) -> Vec<&Value> {
    pods.iter().map(|pod| &***pod).collect()
}

pub(super) async fn claim(
    turn: &Turn<'_>,
    owner: &Value,
    kind: Kind,
) -> Result<Vec<Value>, Status> {
    let (own, strays) = (
        turn.dependents(kind, owner.uid())?,
        turn.dependents(kind, "")?,
    );
    match settle(turn, owner, &Vec::from_iter(&own), &Vec::from_iter(&strays)).await? {
        true => turn.dependents(kind, owner.uid()),
        false => Ok(own),
    }
}

/// Returns whether anything changed hands.
async fn settle(
    turn: &Turn<'_>,
    owner: &Value,
    own: &[&Value],
    strays: &[&Value],
) -> Result<bool, Status> {
    let Some((selector, kind)) = selector_of(owner).zip(Kind::of(owner)) else {
        return Ok(false);
    };
    let lost = Vec::from_iter(own.iter().filter(|it| !is_selected(&selector, it)));
    let found = Vec::from_iter(
        strays
            .iter()
            .filter(|it| is_selected(&selector, it) && !it.is_terminating()),
    );
    // What the garbage collector has just orphaned must not be taken back, so the owner is read again.
    let is_alive = |it: Value| it.uid() == owner.uid() && !it.is_terminating();
    if lost.is_empty() && found.is_empty() || !turn.get(kind, owner.name())?.is_some_and(is_alive) {
        return Ok(false);
    }
    let disown = |object: &mut Value| {
        object
            .metadata_mut()
            .at("ownerReferences")
            .items_mut()
            .retain(|it| it["uid"] != owner.uid())
    };
    for object in lost {
        turn.edit(object, "", disown).await?;
    }
    let adopt = |object: &mut Value| {
        disown(object);
        object
            .metadata_mut()
            .at("ownerReferences")
            .items_mut()
            .push(controlled_by(owner));
    };
    for object in found {
        turn.edit(object, "", adopt).await?;
    }
    Ok(true)
}
