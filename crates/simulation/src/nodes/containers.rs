//! A pod's status, written from the state of its containers. They are all in the same one.

use pintle_value::{NULL, Value, value};

use crate::cluster::{holds, int, now, truth};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    /// They have not started. Without a message, the pod has no sandbox yet either.
    Waiting {
        reason: &'static str,
        message: String,
    },
    Running {
        is_ready: bool,
    },
    /// They have exited with this code, and will be started again.
    BackingOff(i32),
    Exited(i32),
}

impl State {
    pub fn has_sandbox(&self) -> bool {
        !matches!(self, State::Waiting { message, .. } if message.is_empty())
    }
}

/// Writes the phase, the containers' statuses and the conditions. `is_restart` says that they were started again on the way.
pub(super) fn write(pod: &mut Value, state: &State, is_restart: bool) {
    let (spec, before) = (pod["spec"].clone(), pod.clone());
    let has_started = !matches!(state, State::Waiting { .. });
    let has_ended = matches!(state, State::Exited(_));
    let beside = if has_ended {
        State::Exited(0)
    } else {
        State::Running { is_ready: true }
    };
    for (list, field) in [
        ("initContainers", "initContainerStatuses"),
        ("containers", "containerStatuses"),
        ("ephemeralContainers", "ephemeralContainerStatuses"),
    ] {
        let status_of = |container: &Value| {
            let mut known = before["status"][field].items().iter();
            let known = known
                .find(|it| it["name"] == container["name"])
                .unwrap_or(&NULL);
            match list {
                "containers" if !has_started && !spec["initContainers"].is_zero() => {
                    let waiting = State::Waiting {
                        reason: "PodInitializing",
                        message: String::new(),
                    };
                    container_status(&before, container, known, &waiting, false)
                }
                "containers" => container_status(&before, container, known, state, is_restart),
                _ if !has_started => container_status(&before, container, known, state, false),
                "initContainers" if container["restartPolicy"] != "Always" => {
                    let mut done =
                        container_status(&before, container, known, &State::Exited(0), false);
                    done.set("ready", true);
                    done
                }
                _ => container_status(&before, container, known, &beside, false),
            }
        };
        pod.at("status").set_or_remove(
            field,
            spec[list].items().iter().map(status_of).collect::<Value>(),
        );
    }
    pod.at("status").set(
        "phase",
        match state {
            State::Waiting { .. } => "Pending",
            State::Running { .. } | State::BackingOff(_) => "Running",
            State::Exited(0) => "Succeeded",
            State::Exited(_) => "Failed",
        },
    );
    write_conditions(pod, state);
}

fn container_status(
    pod: &Value,
    container: &Value,
    known: &Value,
    state: &State,
    is_restart: bool,
) -> Value {
    let (name, restarts) = (
        container["name"].text(),
        int(&known["restartCount"]) + i64::from(is_restart),
    );
    let id = format!("simulated://{}-{name}-{restarts}", pod.uid());
    let started = known["state"]["running"]["startedAt"]
        .as_str()
        .map_or_else(now, Into::into);
    let ending = |code: i32| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        value!({"terminated": {"exitCode": code, "reason": reason, "startedAt": &started, "finishedAt": now(), "containerID": &id}})
    };
    let mut status = value!({
        "name": name, "image": &container["image"], "restartCount": restarts, "lastState": &known["lastState"],
        "ready": *state == State::Running { is_ready: true }, "started": matches!(state, State::Running { .. }),
    });
    let current = match state {
        State::Waiting { reason, message } => {
            value!({"waiting": {"reason": *reason, "message": message}})
        }
        State::Running { .. } => value!({"running": {"startedAt": &started}}),
        State::Exited(_) if !known["state"]["terminated"].is_null() => known["state"].clone(),
        State::Exited(code) => ending(*code),
        State::BackingOff(code) => {
            if is_restart || known["state"]["waiting"]["reason"] != "CrashLoopBackOff" {
                status.set("lastState", ending(*code));
            }
            let message = format!(
                "back-off restarting failed container={name} pod={}_{}({})",
                pod.name(),
                pod.namespace(),
                pod.uid()
            );
            value!({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
        }
    };
    status.set("state", current);
    if !matches!(state, State::Waiting { .. }) {
        status.set("containerID", id);
        status.set("imageID", &container["image"]);
    }
    status
}

fn write_conditions(pod: &mut Value, state: &State) {
    let names = |list: &str| {
        Vec::from_iter(pod["spec"][list].items().iter().map(|it| it["name"].text())).join(" ")
    };
    let (ended, unready) = match state {
        State::Running { is_ready: true } => (None, None),
        State::Exited(0) => (
            Some(("PodCompleted", String::new())),
            Some(("PodCompleted", String::new())),
        ),
        State::Exited(_) => (None, Some(("PodFailed", String::new()))),
        _ => (
            None,
            Some((
                "ContainersNotReady",
                format!("containers with unready status: [{}]", names("containers")),
            )),
        ),
    };
    let uninitialized = (matches!(state, State::Waiting { .. })
        && !pod["spec"]["initContainers"].is_zero())
    .then(|| {
        (
            "ContainersNotInitialized",
            format!(
                "containers with incomplete status: [{}]",
                names("initContainers")
            ),
        )
    });
    let mut gates = pod["spec"]["readinessGates"]
        .items()
        .iter()
        .map(|gate| gate["conditionType"].text());
    let gated = gates.find(|gate| !holds(pod, gate)).map(|gate| {
        (
            "ReadinessGatesNotReady",
            format!("the readiness gate {gate:?} is not True"),
        )
    });
    let conditions = [
        (
            "PodReadyToStartContainers",
            state.has_sandbox() && !matches!(state, State::Exited(_)),
            None,
        ),
        (
            "Initialized",
            uninitialized.is_none(),
            uninitialized.or(ended),
        ),
        (
            "Ready",
            unready.is_none() && gated.is_none(),
            unready.clone().or(gated),
        ),
        ("ContainersReady", unready.is_none(), unready),
        ("PodScheduled", true, None),
    ];
    for (name, is_true, why) in conditions {
        let (reason, message) = why.unwrap_or_default();
        pod.at("status").set_condition(
            value!({"type": name, "status": truth(is_true), "reason": reason, "message": message}),
        );
    }
}
