//! What `kubectl get pods` shows.

use pintle_api::core_v1::*;
use pintle_schema::protobuf::Excerpt;

use super::inspect::{has_condition, is_finished, is_sidecar};
use crate::prelude::*;

const CONTAINER_STATUS: &[Excerpt] = &[
    Excerpt(
        "lastState",
        &[Excerpt("terminated", &[Excerpt::all("finishedAt")])],
    ),
    Excerpt::all("name"),
    Excerpt::all("ready"),
    Excerpt::all("restartCount"),
    Excerpt::all("started"),
    Excerpt::all("state"),
];

const PARTS: &[Excerpt] = &[
    Excerpt(
        "metadata",
        &[
            Excerpt::all("creationTimestamp"),
            Excerpt::all("deletionTimestamp"),
            Excerpt::all("name"),
        ],
    ),
    Excerpt(
        "spec",
        &[
            Excerpt("containers", &[Excerpt::all("name")]),
            Excerpt(
                "initContainers",
                &[Excerpt::all("name"), Excerpt::all("restartPolicy")],
            ),
            Excerpt::all("nodeName"),
            Excerpt::all("readinessGates"),
        ],
    ),
    Excerpt(
        "status",
        &[
            Excerpt(
                "conditions",
                &[
                    Excerpt::all("reason"),
                    Excerpt::all("status"),
                    Excerpt::all("type"),
                ],
            ),
            Excerpt("containerStatuses", CONTAINER_STATUS),
            Excerpt("initContainerStatuses", CONTAINER_STATUS),
            Excerpt::all("nominatedNodeName"),
            Excerpt::all("phase"),
            Excerpt::all("podIP"),
            Excerpt::all("reason"),
        ],
    ),
];

pub(super) fn with_columns(pods: Kind<Pod<'static>>) -> Kind<Pod<'static>> {
    pods.columns_read(PARTS)
        .column("Ready", ready)
        .column("Status", |pod| state(pod, false).into())
        .shown("..35")
        .column("Status", |pod| state(pod, true).into())
        .shown("35..")
        .column("Restarts", restarts)
        .age()
        .wide("IP", |pod| cells::or_none(pod.status().pod_ip()))
        .wide("Node", |pod| cells::or_none(pod.spec().node_name()))
        .wide("Nominated Node", |pod| {
            cells::or_none(pod.status().nominated_node_name())
        })
        .wide("Readiness Gates", readiness_gates)
        .row_conditions(|pod| is_finished(pod).then(|| completed(pod)).into())
}

fn readiness_gates(pod: Pod<'_>) -> Value {
    let gates = pod.spec().readiness_gates();
    if gates.is_empty() {
        return "<none>".into();
    }
    let passed = gates
        .iter()
        .filter(|gate| has_condition(pod, &gate.condition_type()));
    format!("{}/{}", passed.count(), gates.len()).into()
}

fn completed(pod: Pod<'_>) -> Value {
    let phase = pod.status().phase();
    value!([{
        "type": "Completed",
        "status": "True",
        "reason": phase,
        "message": "The pod has finished.",
    }])
}

fn is_of_sidecar(pod: Pod<'_>, status: ContainerStatus<'_>) -> bool {
    pod.spec()
        .init_containers()
        .iter()
        .any(|container| container.name() == status.name() && is_sidecar(container))
}

fn has_succeeded(status: ContainerStatus<'_>) -> bool {
    status
        .state()
        .terminated()
        .present()
        .is_some_and(|end| end.exit_code().get() == 0)
}

/// The position of the first init container that the pod is still waiting for.
fn pending_init(pod: Pod<'_>) -> Option<usize> {
    pod.status()
        .init_container_statuses()
        .iter()
        .position(|status| {
            !(has_succeeded(status) || is_of_sidecar(pod, status) && status.started().get())
        })
}

fn is_initialized(pod: Pod<'_>) -> bool {
    pending_init(pod).is_none() || has_condition(pod, "Initialized")
}

/// The statuses of the init containers that have had their turn.
fn reached_init(pod: Pod<'_>) -> impl Iterator<Item = ContainerStatus<'_>> {
    pod.status()
        .init_container_statuses()
        .iter()
        .take(pending_init(pod).map_or(usize::MAX, |position| position + 1))
}

fn is_serving(status: ContainerStatus<'_>) -> bool {
    status.ready().get() && status.state().running().is_set() && stop_reason(status).is_none()
}

fn ready(pod: Pod<'_>) -> Value {
    let sidecars = reached_init(pod).filter(|status| {
        is_of_sidecar(pod, *status)
            && status.started().get()
            && status.ready().get()
            && !has_succeeded(*status)
    });
    let regular = pod
        .status()
        .container_statuses()
        .iter()
        .filter(|status| is_serving(*status));
    let total = pod.spec().containers().len()
        + pod
            .spec()
            .init_containers()
            .iter()
            .filter(|container| is_sidecar(*container))
            .count();
    let regular = if is_initialized(pod) {
        regular.count()
    } else {
        0
    };
    format!("{}/{total}", sidecars.count() + regular).into()
}

fn restarts(pod: Pod<'_>) -> Value {
    let counted: Vec<ContainerStatus<'_>> = match is_initialized(pod) {
        true => reached_init(pod)
            .filter(|status| is_of_sidecar(pod, *status))
            .chain(pod.status().container_statuses())
            .collect(),
        false => reached_init(pod).collect(),
    };
    let count: i64 = counted
        .iter()
        .map(|status| status.restart_count().get())
        .sum();
    let ends = counted
        .iter()
        .filter_map(|status| status.last_state().terminated().finished_at().present());
    match ends.max_by_key(|end| end.get()) {
        Some(last) if count != 0 => format!("{count} ({} ago)", cells::since(last)).into(),
        _ => count.to_string().into(),
    }
}

/// Why a container is not running, if it says.
fn stop_reason(status: ContainerStatus<'_>) -> Option<String> {
    let waiting = status.state().waiting().reason();
    let end = status.state().terminated();
    match waiting.opt().or(end.reason().opt()) {
        Some(reason) => Some(reason.to_owned()),
        None if end.signal().is_set() => Some(format!("Signal:{}", end.signal().get())),
        None => end
            .is_set()
            .then(|| format!("ExitCode:{}", end.exit_code().get())),
    }
}

fn state(pod: Pod<'_>, prefers_failures: bool) -> String {
    let status = pod.status();
    if pod.metadata().deletion_timestamp().is_set() && status.reason() == "NodeLost" {
        return "Unknown".to_owned();
    }
    if pod.metadata().deletion_timestamp().is_set() && !is_finished(pod) {
        return "Terminating".to_owned();
    }
    let of_containers = if is_initialized(pod) {
        container_state(pod, prefers_failures)
    } else {
        None
    };
    let of_init = || {
        let position = pending_init(pod)?;
        let reason = stop_reason(status.init_container_statuses().at(position))
            .filter(|reason| reason != "PodInitializing");
        Some(format!(
            "Init:{}",
            reason.unwrap_or_else(|| format!("{position}/{}", pod.spec().init_containers().len()))
        ))
    };
    let is_gated = status.conditions().iter().any(|condition| {
        condition.r#type() == "PodScheduled" && condition.reason() == "SchedulingGated"
    });
    let of_pod = if is_gated {
        "SchedulingGated"
    } else {
        status.reason().opt().unwrap_or(status.phase().get())
    };
    of_containers
        .or_else(of_init)
        .unwrap_or_else(|| of_pod.to_owned())
}

fn container_state(pod: Pod<'_>, prefers_failures: bool) -> Option<String> {
    let statuses = pod.status().container_statuses();
    let reason = statuses.iter().find_map(stop_reason)?;
    let has_failed =
        |status: &ContainerStatus<'_>| status.state().terminated().exit_code().get() != 0;
    let is_ready = statuses.iter().any(is_serving) && has_condition(pod, "Ready");
    if prefers_failures
        && reason == "Completed"
        && !is_ready
        && let Some(failed) = statuses.iter().find(has_failed)
    {
        return stop_reason(failed);
    }
    // One container that has completed does not speak for those that still run.
    if reason != "Completed" || !statuses.iter().any(is_serving) {
        return Some(reason);
    }
    Some(
        if has_condition(pod, "Ready") {
            "Running"
        } else {
            "NotReady"
        }
        .to_owned(),
    )
}

#[cfg(test)]
mod tests {
    use pintle_api::Type;
    use pintle_schema::protobuf::{Excerpts, encode};

    use super::*;
    use crate::{Catalog, KindOptions};

    #[test]
    fn the_parts_give_the_row_that_the_whole_does() {
        let catalog = Catalog::new(&KindOptions::default()).unwrap();
        let rules = &catalog.preferred("", "pods").unwrap().rules;
        let excerpts = Excerpts::new(Pod::SCHEMA, PARTS).unwrap();
        let long_ago = "2001-01-01T00:00:00Z";
        let states = [
            value!({"running": {}}),
            value!({"waiting": {"reason": "CrashLoopBackOff"}}),
            value!({"terminated": {"exitCode": 0, "reason": "Completed"}}),
            value!({"terminated": {"exitCode": 137, "signal": 9}}),
        ];
        for bits in 0..1 << 12 {
            let is = |bit: u32| bits >> bit & 1 == 1;
            let status = |state: usize| {
                let last = value!({"terminated": {"finishedAt": long_ago}});
                value!([{"name": "a", "state": &states[state & 3], "lastState": last, "ready": is(4), "started": is(4), "restartCount": 2}])
            };
            let mut pod = value!({
                "metadata": {"name": "p", "creationTimestamp": long_ago, "deletionTimestamp": is(5).then_some(long_ago)},
                "spec": {
                    "containers": [{"name": "a"}, {"name": "b"}], "initContainers": [{"name": "a", "restartPolicy": is(6).then_some("Always")}],
                    "nodeName": "n", "readinessGates": [{"conditionType": "Ready"}],
                },
                "status": {
                    "phase": if is(7) { "Running" } else { "Failed" }, "reason": is(8).then_some("NodeLost"),
                    "podIP": "10.0.0.1", "podIPs": [{"ip": "10.0.0.1"}], "nominatedNodeName": "m",
                    "containerStatuses": status(bits), "initContainerStatuses": status(bits >> 2),
                    "conditions": [
                        {"type": "Ready", "status": if is(9) { "True" } else { "False" }},
                        {"type": "Initialized", "status": if is(10) { "True" } else { "False" }},
                        {"type": "PodScheduled", "status": "False", "reason": is(11).then_some("SchedulingGated")},
                    ],
                },
            });
            rules.coerce(&mut pod).unwrap();
            let mut message = Vec::new();
            encode(Pod::SCHEMA, &pod, &mut message);
            assert_eq!(
                rules.row(&excerpts.decode(&message).unwrap()),
                rules.row(&pod)
            );
        }
    }
}
