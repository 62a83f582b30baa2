//! The controls of the Pod Security Standards.

use pintle_api::View;
use pintle_api::core_v1::{Container, PodSpec, PodTemplateSpec, SecurityContext};
use pintle_kinds::pod::containers;

use super::policy::Level::{self, Baseline, Restricted};
use super::policy::Standard;

#[rustfmt::skip]
const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP",
    "SETUID", "SYS_CHROOT",
];
/// Each with the minor release that first allowed it.
const SAFE_SYSCTLS: [(&str, u32); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];
const SELINUX_TYPES: [(&str, u32); 5] = [
    ("", 0),
    ("container_t", 0),
    ("container_init_t", 0),
    ("container_kvm_t", 0),
    ("container_engine_t", 31),
];
const RESTRICTED_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

struct Control {
    level: Level,
    since: u32,
    /// The short reason, as warnings about existing pods list it.
    name: &'static str,
    /// What its offenders should do.
    advice: &'static str,
    offenders: fn(Subject<'_>) -> Vec<String>,
}

const fn control(
    level: Level,
    since: u32,
    name: &'static str,
    advice: &'static str,
    offenders: fn(Subject<'_>) -> Vec<String>,
) -> Control {
    Control {
        level,
        since,
        name,
        advice,
        offenders,
    }
}

#[rustfmt::skip]
const CONTROLS: &[Control] = &[
    control(Baseline, 0, "forbidden AppArmor profile", "must use RuntimeDefault or Localhost", app_armor),
    control(Baseline, 0, "non-default capabilities", "must not add capabilities beyond the default set", |pod| {
        pod.containers(|each| each.security_context().capabilities().add().texts().any(|name| !BASELINE_CAPABILITIES.contains(&name)))
    }),
    control(Baseline, 0, "host namespaces", "must not be true", |pod| {
        let shared = [("hostNetwork", pod.spec.host_network()), ("hostPID", pod.spec.host_pid()), ("hostIPC", pod.spec.host_ipc())];
        shared.into_iter().filter(|(_, flag)| flag.get()).map(|(name, _)| name.into()).collect()
    }),
    control(Baseline, 0, "hostPath volumes", "must not use hostPath", |pod| pod.volumes(|source| source == "hostPath")),
    control(Baseline, 0, "hostPort", "must not use hostPort", |pod| pod.containers(|each| each.ports().iter().any(|port| port.host_port().get() != 0))),
    control(Baseline, 34, "probe or lifecycle host", "must not set a host in probes or lifecycle hooks", |pod| pod.containers(names_a_host)),
    control(Baseline, 0, "privileged", "must not set securityContext.privileged=true", |pod| {
        pod.containers(|each| each.security_context().privileged().get())
    }),
    control(Baseline, 0, "procMount", "must not set securityContext.procMount", |pod| {
        pod.containers(|each| each.security_context().proc_mount().opt().is_some_and(|mount| mount != "Default"))
    }),
    control(Baseline, 0, "seLinuxOptions", "must not set an SELinux user, role or custom type", |pod| {
        pod.contexts(|context| {
            let options = context.se_linux_options();
            !pod.allows(&SELINUX_TYPES, options.r#type().get()) || !options.user().is_empty() || !options.role().is_empty()
        })
    }),
    control(Baseline, 0, "seccompProfile", "must not be unconfined", unconfined_seccomp),
    control(Baseline, 0, "forbidden sysctls", "must not be set", |pod| {
        let names = pod.spec.security_context().sysctls().iter().map(|sysctl| sysctl.name().get());
        names.filter(|name| !pod.allows(&SAFE_SYSCTLS, name)).map(String::from).collect()
    }),
    control(Baseline, 0, "hostProcess", "must not set securityContext.windowsOptions.hostProcess=true", |pod| {
        pod.contexts(|context| context.windows_options().host_process().get())
    }),
    control(Restricted, 8, "allowPrivilegeEscalation != false", "must set securityContext.allowPrivilegeEscalation=false", |pod| {
        pod.linux_containers(|context| context.allow_privilege_escalation().opt() != Some(false))
    }),
    control(Restricted, 22, "unrestricted capabilities", "must drop the capability ALL, and add none but NET_BIND_SERVICE", |pod| {
        pod.linux_containers(|context| {
            !context.capabilities().drop().contains("ALL") || context.capabilities().add().texts().any(|name| name != "NET_BIND_SERVICE")
        })
    }),
    control(Restricted, 0, "restricted volume types", "must use a type of volume that the restricted level allows", |pod| {
        pod.volumes(|source| !RESTRICTED_VOLUMES.contains(&source))
    }),
    control(Restricted, 0, "runAsNonRoot != true", "must set securityContext.runAsNonRoot=true", |pod| {
        let mut offenders = pod.contexts(|context| context.run_as_non_root().opt() == Some(false));
        offenders.extend(pod.containers(|each| !each.security_context().run_as_non_root().is_set() && !pod.context().run_as_non_root().is_set()));
        offenders
    }),
    control(Restricted, 23, "runAsUser=0", "must not set securityContext.runAsUser=0", |pod| pod.contexts(|context| context.run_as_user().opt() == Some(0))),
    control(Restricted, 19, "seccompProfile", "must set securityContext.seccompProfile.type to RuntimeDefault or Localhost", |pod| {
        pod.linux_containers(|context| !context.seccomp_profile().is_set() && !pod.context().seccomp_profile().is_set())
    }),
];

/// One control that a pod breaks.
pub(super) struct Violation {
    pub name: &'static str,
    pub detail: String,
}

/// `pod` may be a pod too, which has the same two fields.
pub(super) fn violations(pod: PodTemplateSpec<'_>, standard: Standard) -> Vec<Violation> {
    let subject = Subject {
        pod,
        spec: pod.spec(),
        minor: standard.minor,
    };
    let applicable = CONTROLS
        .iter()
        .filter(|control| control.level <= standard.level && control.since <= standard.minor);
    let broken = applicable
        .map(|control| (control, (control.offenders)(subject)))
        .filter(|(_, offenders)| !offenders.is_empty());
    broken
        .map(|(control, offenders)| Violation {
            name: control.name,
            detail: format!("{} {}", offenders.join(", "), control.advice),
        })
        .collect()
}

#[derive(Clone, Copy)]
struct Subject<'a> {
    pod: PodTemplateSpec<'a>,
    spec: PodSpec<'a>,
    minor: u32,
}

impl<'a> Subject<'a> {
    /// The pod's own context, for the fields that it shares with a container's.
    fn context(self) -> SecurityContext<'a> {
        self.spec.security_context().cast()
    }

    fn containers(self, offends: impl Fn(Container<'a>) -> bool) -> Vec<String> {
        containers(self.spec)
            .filter(|each| offends(*each))
            .map(|each| format!("container {:?}", each.name()))
            .collect()
    }

    fn linux_containers(self, offends: impl Fn(SecurityContext<'a>) -> bool) -> Vec<String> {
        let is_exempt = self.minor >= 25 && self.spec.os().name() == "windows";
        self.containers(|each| !is_exempt && offends(each.security_context()))
    }

    fn contexts(self, offends: impl Fn(SecurityContext<'a>) -> bool) -> Vec<String> {
        let pod = offends(self.context()).then(|| "pod".to_owned());
        pod.into_iter()
            .chain(self.containers(|each| offends(each.security_context())))
            .collect()
    }

    fn volumes(self, offends: impl Fn(&str) -> bool) -> Vec<String> {
        let volumes = self.spec.volumes().iter().filter(|volume| {
            volume
                .tree()
                .fields()
                .keys()
                .any(|key| key != "name" && offends(key))
        });
        volumes
            .map(|volume| format!("volume {:?}", volume.name()))
            .collect()
    }

    /// The annotations under some prefixes whose profile is neither a default nor a local one.
    fn annotations(self, prefixes: &[&str], defaults: &[&str]) -> Vec<String> {
        let annotations = self
            .pod
            .metadata()
            .annotations()
            .iter()
            .filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)));
        let unconfined = annotations.filter(|(_, profile)| {
            !defaults.contains(&profile.get()) && !profile.starts_with("localhost/")
        });
        unconfined
            .map(|(key, _)| format!("annotation {key}"))
            .collect()
    }

    fn allows(self, list: &[(&str, u32)], name: &str) -> bool {
        list.iter()
            .any(|&(listed, since)| listed == name && since <= self.minor)
    }
}

fn is_unconfined(profile_type: Option<&str>) -> bool {
    profile_type.is_some_and(|name| !matches!(name, "RuntimeDefault" | "Localhost"))
}

fn app_armor(pod: Subject<'_>) -> Vec<String> {
    let mut offenders =
        pod.contexts(|context| is_unconfined(context.app_armor_profile().r#type().opt()));
    offenders.extend(pod.annotations(
        &["container.apparmor.security.beta.kubernetes.io/"],
        &["", "runtime/default"],
    ));
    offenders
}

fn unconfined_seccomp(pod: Subject<'_>) -> Vec<String> {
    if pod.minor >= 19 {
        return pod.contexts(|context| is_unconfined(context.seccomp_profile().r#type().opt()));
    }
    let prefixes = [
        "seccomp.security.alpha.kubernetes.io/pod",
        "container.seccomp.security.alpha.kubernetes.io/",
    ];
    pod.annotations(&prefixes, &["runtime/default", "docker/default"])
}

fn names_a_host(container: Container<'_>) -> bool {
    let probes = [
        container.liveness_probe(),
        container.readiness_probe(),
        container.startup_probe(),
    ];
    let hooks = [
        container.lifecycle().post_start(),
        container.lifecycle().pre_stop(),
    ];
    let mut handlers = probes.map(View::cast).into_iter().chain(hooks);
    handlers.any(|handler| {
        !handler.http_get().host().is_empty() || !handler.tcp_socket().host().is_empty()
    })
}
