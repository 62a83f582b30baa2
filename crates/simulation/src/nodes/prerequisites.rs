//! The objects that a pod cannot start without.

use pintle_value::{Status, Value};

use crate::cluster::{Kind, Topic, Turn};
use crate::volumes::claim_names;

/// What a pod is waiting for.
pub(super) enum Lack {
    Volume(String),
    Variable(String),
}

/// The first thing that is missing. The pod's task is run again when that may have changed.
pub(super) fn lack(turn: &Turn<'_>, pod: &Value) -> Result<Option<Lack>, Status> {
    let spec = &pod["spec"];
    for name in claim_names(pod) {
        if turn
            .get(Kind::PersistentVolumeClaim, &name)?
            .is_none_or(|claim| claim["status"]["phase"] != "Bound")
        {
            turn.wait_for(Topic::Change(Kind::PersistentVolumeClaim));
            return Ok(Some(Lack::Volume(format!(
                "persistentvolumeclaim {name:?} is not bound"
            ))));
        }
    }
    let volumes = spec["volumes"].items().iter();
    for source in volumes
        .flat_map(|volume| std::iter::once(volume).chain(volume["projected"]["sources"].items()))
    {
        if let Some(problem) = missing(turn, &source["configMap"], &source["secret"])? {
            return Ok(Some(Lack::Volume(problem)));
        }
    }
    for container in spec["initContainers"]
        .items()
        .iter()
        .chain(spec["containers"].items())
    {
        let whole = container["envFrom"]
            .items()
            .iter()
            .map(|it| (&it["configMapRef"], &it["secretRef"]));
        let single = container["env"].items().iter().map(|it| {
            (
                &it["valueFrom"]["configMapKeyRef"],
                &it["valueFrom"]["secretKeyRef"],
            )
        });
        for (map, secret) in whole.chain(single) {
            if let Some(problem) = missing(turn, map, secret)? {
                return Ok(Some(Lack::Variable(problem)));
            }
        }
    }
    Ok(None)
}

/// Looks for what a reference to a ConfigMap, or else one to a Secret, names.
fn missing(turn: &Turn<'_>, map: &Value, secret: &Value) -> Result<Option<String>, Status> {
    let (kind, noun, reference) = if map.is_null() {
        (Kind::Secret, "secret", secret)
    } else {
        (Kind::ConfigMap, "configmap", map)
    };
    let name = reference["name"]
        .as_str()
        .or(reference["secretName"].as_str())
        .unwrap_or("");
    // The server may have no authority to publish, and every pod asks for it.
    if name.is_empty() || reference["optional"].is_true() || name == "kube-root-ca.crt" {
        return Ok(None);
    }
    let mut keys = reference["items"]
        .items()
        .iter()
        .chain([reference])
        .filter_map(|it| it["key"].as_str());
    let problem = match turn.get(kind, name)? {
        None => Some(format!("{noun} {name:?} not found")),
        Some(found) => keys
            .find(|key| {
                found["data"]
                    .get(key)
                    .or(found["binaryData"].get(key))
                    .is_none()
            })
            .map(|key| {
                format!(
                    "couldn't find key {key} in {kind:?} {}/{name}",
                    found.namespace()
                )
            }),
    };
    if problem.is_some() {
        turn.wait_for(Topic::Change(kind));
    }
    Ok(problem)
}
