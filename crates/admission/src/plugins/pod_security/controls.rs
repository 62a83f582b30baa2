//! The controls of the Pod Security Standards.

use pintle_api::View;
use pintle_api::core_v1::{Container, PodSpec, PodTemplateSpec, SecurityContext};

use super::offenders::{Offenders, listed, quoted};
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
    /// The version of the standard that added it.
    since: u32,
    /// The version from which the restricted level has a stricter control in its place.
    replaced: u32,
    /// The short reason, as warnings about existing pods list it.
    name: &'static str,
    /// Who breaks it and how, if anyone does.
    detail: fn(Subject<'_>) -> Option<String>,
}

const fn control(
    level: Level,
    since: u32,
    name: &'static str,
    detail: fn(Subject<'_>) -> Option<String>,
) -> Control {
    Control {
        level,
        since,
        replaced: u32::MAX,
        name,
        detail,
    }
}

const fn replaced(version: u32, control: Control) -> Control {
    Control {
        replaced: version,
        ..control
    }
}

#[rustfmt::skip]
const CONTROLS: &[Control] = &[
    control(Baseline, 0, "forbidden AppArmor profile", app_armor),
    replaced(22, control(Baseline, 0, "non-default capabilities", |pod| added_capabilities(pod, &BASELINE_CAPABILITIES))),
    control(Baseline, 0, "host namespaces", |pod| {
        let shared = [("hostNetwork=true", pod.spec.host_network()), ("hostPID=true", pod.spec.host_pid()), ("hostIPC=true", pod.spec.host_ipc())];
        joined(shared.into_iter().filter(|(_, flag)| flag.get()).map(|(name, _)| name), ", ")
    }),
    replaced(0, control(Baseline, 0, "hostPath volumes", |pod| {
        let mut names = pod.spec.volumes().iter().filter(|volume| volume.host_path().is_set()).map(|volume| volume.name().get()).peekable();
        names.peek().is_some().then(|| listed("volume", names))
    })),
    control(Baseline, 0, "hostPort", |pod| {
        let found = Offenders::containers(pod.spec, |each| each.ports().iter().map(|port| port.host_port().get()).filter(|port| *port != 0));
        found.who(|found| format!("{} {}", found.uses(), listed("hostPort", found.values()).replace('"', "")))
    }),
    control(Baseline, 34, "probe or lifecycle host", |pod| {
        Offenders::containers(pod.spec, hosts).who(|found| format!("{} {}", found.uses(), listed("probe or lifecycle host", found.values())))
    }),
    control(Baseline, 0, "privileged", |pod| {
        Offenders::containers(pod.spec, |each| when(each.security_context().privileged().get())).must("not set securityContext.privileged=true")
    }),
    replaced(35, control(Baseline, 0, "procMount", |pod| unmasked_proc(pod).filter(|_| !pod.is_in_user_namespace()))),
    control(Baseline, 0, "seLinuxOptions", se_linux),
    replaced(19, control(Baseline, 0, "seccompProfile", unconfined_seccomp)),
    control(Baseline, 0, "forbidden sysctls", |pod| {
        let names = pod.spec.security_context().sysctls().iter().map(|sysctl| sysctl.name().get());
        joined(names.filter(|name| !pod.allows(&SAFE_SYSCTLS, name)), ", ")
    }),
    control(Baseline, 0, "hostProcess", |pod| {
        let found = Offenders::contexts(pod.spec, |context| when(context.windows_options().host_process().get()));
        found.must("not set securityContext.windowsOptions.hostProcess=true")
    }),
    control(Restricted, 8, "allowPrivilegeEscalation != false", |pod| {
        let found = Offenders::containers(pod.spec, |each| when(each.security_context().allow_privilege_escalation().opt() != Some(false)));
        found.must("set securityContext.allowPrivilegeEscalation=false").filter(|_| !pod.is_windows())
    }),
    control(Restricted, 22, "unrestricted capabilities", |pod| {
        let keeping = Offenders::containers(pod.spec, |each| when(!each.security_context().capabilities().drop().contains("ALL")));
        let details = [keeping.must(r#"set securityContext.capabilities.drop=["ALL"]"#), added_capabilities(pod, &["NET_BIND_SERVICE"])];
        joined(details.iter().flatten().map(String::as_str), "; ").filter(|_| !pod.is_windows())
    }),
    control(Restricted, 35, "procMount", unmasked_proc),
    control(Restricted, 0, "restricted volume types", restricted_volumes),
    control(Restricted, 0, "runAsNonRoot != true", |pod| {
        let refusing = Offenders::contexts(pod.spec, |context| when(context.run_as_non_root().opt() == Some(false)));
        let silent = || pod.unset(|context| context.run_as_non_root().is_set(), "runAsNonRoot=true");
        refusing.must("not set securityContext.runAsNonRoot=false").or_else(silent).filter(|_| !pod.is_in_user_namespace())
    }),
    control(Restricted, 23, "runAsUser=0", |pod| {
        let found = Offenders::contexts(pod.spec, |context| when(context.run_as_user().opt() == Some(0)));
        found.must("not set runAsUser=0").filter(|_| !pod.is_in_user_namespace())
    }),
    control(Restricted, 19, "seccompProfile", |pod| {
        let silent = || pod.unset(|context| context.seccomp_profile().is_set(), r#"seccompProfile.type to "RuntimeDefault" or "Localhost""#);
        unconfined_seccomp(pod).or_else(silent).filter(|_| !pod.is_windows())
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
    let applies = |control: &&Control| {
        let is_replaced = standard.level == Restricted && control.replaced <= standard.minor;
        control.level <= standard.level && control.since <= standard.minor && !is_replaced
    };
    let violation = |control: &Control| {
        Some(Violation {
            name: control.name,
            detail: (control.detail)(subject)?,
        })
    };
    CONTROLS
        .iter()
        .filter(applies)
        .filter_map(violation)
        .collect()
}

#[derive(Clone, Copy)]
struct Subject<'a> {
    pod: PodTemplateSpec<'a>,
    spec: PodSpec<'a>,
    /// The version of the standard, which a namespace's label can pin.
    minor: u32,
}

impl<'a> Subject<'a> {
    fn is_windows(self) -> bool {
        self.minor >= 25 && self.spec.os().name() == "windows"
    }

    /// Root in such a pod is nobody on its node.
    fn is_in_user_namespace(self) -> bool {
        self.minor >= 35 && self.spec.host_users().opt() == Some(false)
    }

    /// The containers that lack a setting, which the pod could make for all of them.
    fn unset(self, is_set: fn(SecurityContext<'a>) -> bool, setting: &str) -> Option<String> {
        let is_inherited = is_set(self.spec.security_context().cast());
        let found = Offenders::containers(self.spec, |each| {
            when(!is_inherited && !is_set(each.security_context()))
        });
        Some(format!(
            "pod or {}",
            found.must(&format!("set securityContext.{setting}"))?
        ))
    }

    /// The annotations under some prefixes whose profile is neither a default nor a local one.
    fn annotations(self, prefixes: &[&str], defaults: &[&str]) -> Option<String> {
        let annotations = self.pod.metadata().annotations().iter();
        let unconfined: Vec<String> = annotations
            .filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)))
            .filter(|(_, profile)| {
                !defaults.contains(&profile.get()) && !profile.starts_with("localhost/")
            })
            .map(|(key, profile)| format!("{key}={:?}", profile.get()))
            .collect();
        joined(unconfined.iter().map(String::as_str), ", ")
    }

    fn allows(self, list: &[(&str, u32)], name: &str) -> bool {
        list.iter()
            .any(|&(listed, since)| listed == name && since <= self.minor)
    }
}

/// An offence without a value to name.
fn when(offends: bool) -> Option<&'static str> {
    offends.then_some("")
}

fn joined<'a>(texts: impl Iterator<Item = &'a str>, separator: &str) -> Option<String> {
    Some(texts.collect::<Vec<_>>().join(separator)).filter(|text| !text.is_empty())
}

fn unconfined(profile_type: Option<&str>) -> Option<&str> {
    profile_type.filter(|name| !matches!(*name, "RuntimeDefault" | "Localhost"))
}

fn added_capabilities(pod: Subject<'_>, allowed: &[&str]) -> Option<String> {
    let found = Offenders::containers(pod.spec, |each| {
        each.security_context()
            .capabilities()
            .add()
            .texts()
            .filter(|name| !allowed.contains(name))
    });
    found.who(|found| {
        format!(
            "must not include {} in securityContext.capabilities.add",
            quoted(found.values())
        )
    })
}

fn unmasked_proc(pod: Subject<'_>) -> Option<String> {
    let found = Offenders::containers(pod.spec, |each| {
        each.security_context()
            .proc_mount()
            .opt()
            .filter(|mount| *mount != "Default")
    });
    found.must_not_set("securityContext.procMount")
}

fn app_armor(pod: Subject<'_>) -> Option<String> {
    let fields = Offenders::contexts(pod.spec, |context| {
        unconfined(context.app_armor_profile().r#type().opt())
    });
    let annotations = pod.annotations(
        &["container.apparmor.security.beta.kubernetes.io/"],
        &["", "runtime/default"],
    );
    let details = [
        fields.must_not_set("AppArmor profile type"),
        annotations
            .map(|found| format!("annotation must not set AppArmor profile type to {found}")),
    ];
    joined(details.iter().flatten().map(String::as_str), "; ")
}

fn se_linux(pod: Subject<'_>) -> Option<String> {
    let found = Offenders::contexts(pod.spec, |context| {
        let options = context.se_linux_options();
        let kind = Some(options.r#type().get()).filter(|kind| !pod.allows(&SELINUX_TYPES, kind));
        let named = [("user", options.user()), ("role", options.role())]
            .into_iter()
            .filter(|(_, value)| !value.is_empty());
        kind.map(|kind| format!("type {kind:?}"))
            .into_iter()
            .chain(named.map(|(name, _)| format!("{name} may not be set")))
    });
    found.who(|found| {
        format!(
            "set forbidden securityContext.seLinuxOptions: {}",
            joined(found.values(), "; ").unwrap_or_default()
        )
    })
}

fn unconfined_seccomp(pod: Subject<'_>) -> Option<String> {
    if pod.minor >= 19 {
        let found = Offenders::contexts(pod.spec, |context| {
            unconfined(context.seccomp_profile().r#type().opt())
        });
        return found.must_not_set("securityContext.seccompProfile.type");
    }
    let prefixes = [
        "seccomp.security.alpha.kubernetes.io/pod",
        "container.seccomp.security.alpha.kubernetes.io/",
    ];
    Some(format!(
        "forbidden annotation {}",
        pod.annotations(&prefixes, &["runtime/default", "docker/default"])?
    ))
}

fn restricted_volumes(pod: Subject<'_>) -> Option<String> {
    let sources = pod.spec.volumes().iter().filter_map(|volume| {
        let source = volume
            .tree()
            .fields()
            .keys()
            .find(|key| *key != "name" && !RESTRICTED_VOLUMES.contains(key));
        Some((volume.name().get(), source?))
    });
    let (names, kinds): (Vec<&str>, std::collections::BTreeSet<&str>) = sources.unzip();
    let uses = if names.len() == 1 { "uses" } else { "use" };
    (!names.is_empty()).then(|| {
        format!(
            "{} {uses} {}",
            listed("volume", names),
            listed("restricted volume type", kinds)
        )
    })
}

fn hosts(container: Container<'_>) -> impl Iterator<Item = &str> {
    let probes = [
        container.liveness_probe(),
        container.readiness_probe(),
        container.startup_probe(),
    ];
    let hooks = [
        container.lifecycle().post_start(),
        container.lifecycle().pre_stop(),
    ];
    let handlers = probes.map(View::cast).into_iter().chain(hooks);
    handlers
        .flat_map(|handler| {
            [
                handler.http_get().host().get(),
                handler.tcp_socket().host().get(),
            ]
        })
        .filter(|host| !host.is_empty())
}
