//! Takes a pod through its life, as a kubelet does.

use std::net::Ipv4Addr;
use std::time::Duration;

use ipnet::Ipv4Net;
use pintle_release::Gate;
use pintle_value::{Status, Value, value};

use super::containers::{self, State};
use super::prerequisites::{Lack, lack};
use super::script::Script;
use crate::cluster::{Client, NodeFacts, PodFacts, Turn, int, now, time};

/// A real kubelet's longest pause before a restart.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// The exit code of a process that SIGTERM ends.
const TERMINATED: i32 = 143;

/// A step in a pod's life.
struct Step {
    state: State,
    is_restart: bool,
    /// The reason and the message of an event, for when the step changes anything.
    warning: Option<(&'static str, String)>,
}

pub(super) async fn run(
    turn: &Turn<'_>,
    pod: &Value,
    facts: &PodFacts,
    node: &NodeFacts,
) -> Result<(), Status> {
    let kubelet = Client::kubelet(turn.cluster, node.name());
    if matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed") {
        if int(&pod.metadata()["deletionGracePeriodSeconds"]) > 0 {
            kubelet
                .delete_with(pod, value!({"gracePeriodSeconds": 0}))
                .await?;
        }
        return Ok(());
    }
    let mut next = pod.clone();
    let status = next.at("status");
    if status["startTime"].is_null() {
        status.set("startTime", now());
    }
    let deadline = time(&status["startTime"]).zip(pod["spec"]["activeDeadlineSeconds"].as_i64());
    let step = if pod.is_terminating() {
        // A server shuts down cleanly when it is asked to, and a batch job has not done its work.
        let is_server = pod["spec"]["restartPolicy"] == "Always"
            && pod["status"]["containerStatuses"][0]["started"].is_true();
        Step::to(State::Exited(if is_server { 0 } else { TERMINATED }))
    } else if deadline.is_some_and(|(start, seconds)| turn.has_come(start.add_seconds(seconds))) {
        status.set("reason", "DeadlineExceeded");
        status.set(
            "message",
            "Pod was active on the node longer than the specified deadline",
        );
        Step::to(State::Exited(TERMINATED))
    } else {
        advance(turn, pod, facts)?
    };
    status.set("hostIP", node.address());
    status.set("hostIPs", value!([{"ip": node.address()}]));
    if status["podIP"].is_zero() && step.state.has_sandbox() && !pod.is_terminating() {
        let address = match pod["spec"]["hostNetwork"].is_true() {
            true => node.address().into(),
            false => allocate(turn, pod, node)?.to_string(),
        };
        status.set("podIPs", value!([{"ip": &address}]));
        status.set("podIP", address);
    }
    containers::write(&mut next, &step.state, step.is_restart);
    acknowledge(turn, &mut next);
    if kubelet.replace(pod, next, "status").await?
        && let Some((reason, message)) = step.warning
    {
        kubelet.warn(pod, reason, message).await;
    }
    Ok(())
}

impl Step {
    fn to(state: State) -> Step {
        Step {
            state,
            is_restart: false,
            warning: None,
        }
    }

    fn held(reason: &'static str, message: &str, event: &'static str, why: &str) -> Step {
        let state = State::Waiting {
            reason,
            message: message.into(),
        };
        Step {
            warning: (!why.is_empty()).then(|| (event, why.into())),
            ..Step::to(state)
        }
    }
}

fn advance(turn: &Turn<'_>, pod: &Value, facts: &PodFacts) -> Result<Step, Status> {
    let first = &pod["status"]["containerStatuses"][0];
    let (script, is_pending) = (Script::of(pod), pod["status"]["phase"] == "Pending");
    if is_pending && let Some(step) = hindrance(turn, pod, &script)? {
        return Ok(step);
    }
    let (code, after) = match script {
        Ok(Script::Exit { code, after }) => (code, after),
        script => {
            let is_ready = matches!(
                script,
                Ok(Script::Run | Script::Pending | Script::ImagePullError)
            );
            let warning = match script {
                Err(problem) => Some(("InvalidSimulation", problem)),
                Ok(_) => (!is_ready).then(|| ("Unhealthy", "Readiness probe failed".into())),
            };
            let is_restart = first["state"]["waiting"]["reason"] == "CrashLoopBackOff";
            return Ok(Step {
                state: State::Running { is_ready },
                is_restart,
                warning,
            });
        }
    };
    // The index may be a write ahead of the pod that was read. The write that follows is then a conflict.
    let is_restart = first["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    if is_restart && !turn.has_backed_off(facts, int(&first["restartCount"]), LONGEST_BACKOFF) {
        return Ok(Step::to(State::BackingOff(code)));
    }
    let has_run = after.is_zero() || first["started"].is_true() && turn.has_waited(facts, after);
    let (state, warning) = match pod["spec"]["restartPolicy"].text() {
        _ if !has_run => (State::Running { is_ready: true }, None),
        "Never" => (State::Exited(code), None),
        "OnFailure" if code == 0 => (State::Exited(code), None),
        _ => (
            State::BackingOff(code),
            Some((
                "BackOff",
                format!(
                    "Back-off restarting failed container {}",
                    pod["spec"]["containers"][0]["name"].text()
                ),
            )),
        ),
    };
    Ok(Step {
        state,
        is_restart,
        warning,
    })
}

/// What keeps a pod from starting.
fn hindrance(
    turn: &Turn<'_>,
    pod: &Value,
    script: &Result<Script, String>,
) -> Result<Option<Step>, Status> {
    const CREATING: &str = "ContainerCreating";
    Ok(match script {
        Err(problem) => Some(Step::held(
            "InvalidSimulation",
            problem,
            "InvalidSimulation",
            problem,
        )),
        Ok(Script::Pending) => Some(Step::held(CREATING, "", "", "")),
        Ok(Script::ImagePullError) => {
            let message = format!(
                "Back-off pulling image {:?}",
                pod["spec"]["containers"][0]["image"].text()
            );
            Some(Step::held(
                "ImagePullBackOff",
                &message,
                "Failed",
                "Error: ImagePullBackOff",
            ))
        }
        // Whoever asks for it in so many words needs nothing more.
        Ok(Script::Run) if pod.annotation(super::script::ANNOTATION).is_some() => None,
        Ok(_) => lack(turn, pod)?.map(|lack| match lack {
            Lack::Volume(problem) => Step::held(
                CREATING,
                "",
                "FailedMount",
                &format!("MountVolume.SetUp failed: {problem}"),
            ),
            Lack::Variable(problem) => Step::held(
                "CreateContainerConfigError",
                &problem,
                "Failed",
                &format!("Error: {problem}"),
            ),
        }),
    })
}

/// Shows that the spec has been seen, and that any resize is done.
fn acknowledge(turn: &Turn<'_>, pod: &mut Value) {
    if turn.has(Gate::PodObservedGenerationTracking) {
        let generation = pod.generation();
        pod.at("status").set("observedGeneration", generation);
    }
    if turn.has(Gate::InPlacePodVerticalScaling) && pod["status"]["phase"] == "Running" {
        let containers = pod["spec"]["containers"].clone();
        for (status, container) in pod
            .at("status")
            .at("containerStatuses")
            .items_mut()
            .iter_mut()
            .zip(containers.items())
        {
            status.set("allocatedResources", &container["resources"]["requests"]);
            status.set("resources", &container["resources"]);
        }
    }
}

/// The next address of the node's range that no pod has.
fn allocate(turn: &Turn<'_>, pod: &Value, node: &NodeFacts) -> Result<Ipv4Addr, Status> {
    let full = || {
        Status::internal(format_args!(
            "the node {} has no free address for {}",
            node.name(),
            pod.name()
        ))
    };
    let range: Ipv4Net = node["spec"]["podCIDR"].text().parse().map_err(|_| full())?;
    let mut world = turn.cluster.world();
    let host = world.hosts.get_mut(node.name()).ok_or_else(full)?;
    // The first address is the gateway's.
    let count = (u64::from(u32::from(range.hostmask())).saturating_sub(2)).min(1 << 16) as u32;
    for _ in 0..count {
        let address = Ipv4Addr::from(u32::from(range.network()) + 2 + host.addresses_given % count);
        host.addresses_given = host.addresses_given.wrapping_add(1);
        let text = address.to_string();
        if !host
            .pods
            .values()
            .any(|other| other.address == text && !other.is_finished())
        {
            return Ok(address);
        }
    }
    Err(full())
}
