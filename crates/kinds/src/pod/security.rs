//! Validation of security contexts and of what depends on the operating system.

use std::ops::RangeInclusive;

use pintle_api::core_v1::*;
use pintle_value::names::Verdict;

use super::inspect::containers;
use super::surroundings::Surroundings;
use crate::checks::descending_path;
use crate::prelude::*;

pub(super) const IDS: RangeInclusive<i64> = 0..=i32::MAX as i64;
const PROFILE_TYPES: &[&str] = &["Localhost", "RuntimeDefault", "Unconfined"];
const LINUX_POD_FIELDS: &[&str] = &[
    "appArmorProfile",
    "fsGroup",
    "fsGroupChangePolicy",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
];
const LINUX_CONTAINER_FIELDS: &[&str] = &[
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxOptions",
    "seccompProfile",
];
const IPC_SYSCTLS: &[&str] = &[
    "kernel.sem",
    "kernel.shmall",
    "kernel.shmmax",
    "kernel.shmmni",
    "kernel.shm_rmid_forced",
    "kernel.msgmax",
    "kernel.msgmnb",
    "kernel.msgmni",
    "kernel.shm",
    "kernel.msg",
];

pub(super) fn validate_pod_security(
    spec: PodSpec<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let context = spec.security_context();
    validate_shared(context.cast(), errors);
    errors.within(context.fs_group(), IDS);
    context
        .supplemental_groups()
        .iter()
        .for_each(|group| errors.within(group, IDS));
    errors.optional_one_of(
        context.fs_group_change_policy(),
        &["Always", "OnRootMismatch"],
    );
    errors.optional_one_of(context.supplemental_groups_policy(), &["Merge", "Strict"]);
    let relabelings: &[&str] = match settings.features.has(Gate::SELinuxMount) {
        true => &["MountOption", "Recursive"],
        false => &["Recursive"],
    };
    errors.optional_one_of(context.se_linux_change_policy(), relabelings);
    validate_sysctls(spec, errors);
    if spec.share_process_namespace().get() && spec.host_pid().get() {
        errors.invalid(
            context.field_path().child("shareProcessNamespace"),
            true,
            "shareProcessNamespace and hostPID cannot both be enabled",
        );
    }
    if spec.host_users().opt() == Some(false) {
        // Clients know two of these faults by a capitalised name.
        for (name, shared) in [
            ("hostNetwork", spec.host_network()),
            ("HostPID", spec.host_pid()),
            ("HostIPC", spec.host_ipc()),
        ] {
            if shared.get() {
                errors.forbidden(
                    spec.field_path().child(name),
                    "may not be set when `hostUsers` is false",
                );
            }
        }
    }
    validate_host_process(spec, settings, errors);
    if let Some(os) = spec.os().present() {
        validate_os(os, spec, errors);
    }
}

pub(super) fn validate_container_context(
    context: SecurityContext<'_>,
    pod: &Surroundings<'_>,
    errors: &mut FieldErrors,
) {
    validate_shared(context, errors);
    if context.privileged().get() && !pod.settings.allow_privileged {
        errors.forbidden(context.privileged(), "disallowed by cluster policy");
    }
    errors.optional_one_of(context.proc_mount(), &["Default", "Unmasked"]);
    let has_own_users = pod.spec.host_users().opt() == Some(false);
    errors.refuse_if(
        context.proc_mount() == "Unmasked" && !has_own_users,
        context.proc_mount(),
        "`hostUsers` must be false to use `Unmasked`",
    );
    let escalates =
        context.privileged().get() || context.capabilities().add().contains("CAP_SYS_ADMIN");
    let why = "cannot set `allowPrivilegeEscalation` to false for a container that is `privileged` \
        or adds CAP_SYS_ADMIN";
    errors.refuse_if(
        escalates && context.allow_privilege_escalation().opt() == Some(false),
        context,
        why,
    );
}

/// The fields that a pod's context and a container's both have.
fn validate_shared(context: SecurityContext<'_>, errors: &mut FieldErrors) {
    errors.within(context.run_as_user(), IDS);
    errors.within(context.run_as_group(), IDS);
    if let Some(profile) = context.seccomp_profile().present() {
        errors.required_one_of(profile.r#type(), PROFILE_TYPES);
        let file = profile.localhost_profile();
        if profile.r#type() != "Localhost" {
            errors.refuse_if(
                file.is_set(),
                file,
                "can only be set when the type is Localhost",
            );
        } else if errors.require_set(file).is_some() {
            errors.check(file, descending_path);
        }
    }
    if let Some(profile) = context.app_armor_profile().present() {
        validate_app_armor(profile, errors);
    }
    if let Some(options) = context.windows_options().present() {
        errors.check_optional(options.gmsa_credential_spec_name(), names::dns_subdomain);
        errors.check_optional(options.gmsa_credential_spec(), |spec| {
            (1..=64 << 10)
                .contains(&spec.len())
                .then_some(())
                .ok_or("must be between 1 byte and 64 KiB")
        });
        errors.check_optional(options.run_as_user_name(), windows_user);
    }
}

pub(super) fn validate_app_armor(profile: AppArmorProfile<'_>, errors: &mut FieldErrors) {
    errors.required_one_of(profile.r#type(), PROFILE_TYPES);
    let name = profile.localhost_profile();
    match profile.r#type().get() {
        "Localhost" => {
            errors.check_required(name, super::unpadded);
            errors.max_length(name, 4095);
        }
        "RuntimeDefault" | "Unconfined" => errors.refuse_if(
            name.is_set(),
            name,
            "can only be set when the type is Localhost",
        ),
        _ => {}
    }
}

fn windows_user(name: &str) -> Verdict {
    let (domain, user) = name
        .split_once('\\')
        .map_or((None, name), |(domain, user)| (Some(domain), user));
    let is_netbios = |domain: &str| {
        (1..=15).contains(&domain.chars().count())
            && !domain.starts_with('.')
            && !domain.contains(['\\', '/', ':', '*', '?', '"', '<', '>', '|'])
    };
    let is_dns = |domain: &str| {
        domain.len() < 256
            && domain
                .to_ascii_lowercase()
                .split('.')
                .all(|label| names::dns_label(label).is_ok())
    };
    if !domain.is_none_or(|domain| is_netbios(domain) || is_dns(domain)) {
        return Err("the domain must be a NetBIOS name or a DNS name");
    }
    let is_valid = user.len() <= 104
        && !user.chars().all(|char| char == '.' || char == ' ')
        && !user.contains(|char| "\"/\\:;|=,+*?<>@[]".contains(char))
        && !name.contains(char::is_control);
    is_valid.then_some(()).ok_or(
        "must be [DOMAIN\\]USER, where USER has 1 to 104 characters, not all dots or spaces, and \
         none of \"/\\:;|=,+*?<>@[]",
    )
}

fn sysctl_name(name: &str) -> Verdict {
    let is_plain = |char: char| char.is_ascii_lowercase() || char.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part
                .chars()
                .all(|char| is_plain(char) || "-_".contains(char))
    };
    (name.len() <= 253 && name.split(['.', '/']).all(is_part))
        .then_some(())
        .ok_or("must be at most 253 characters of lowercase words joined by '.' or '/'")
}

fn validate_sysctls(spec: PodSpec<'_>, errors: &mut FieldErrors) {
    let names = spec.security_context().sysctls().iter().map(Sysctl::name);
    for name in names.clone() {
        errors.check_required(name, sysctl_name);
        let dotted = name.replace('/', ".");
        errors.refuse_if(
            spec.host_network().get() && dotted.starts_with("net."),
            name,
            "may not be specified when 'hostNetwork' is true",
        );
        let is_ipc = IPC_SYSCTLS.contains(&dotted.as_str()) || dotted.starts_with("fs.mqueue.");
        errors.refuse_if(
            spec.host_ipc().get() && is_ipc,
            name,
            "may not be specified when 'hostIPC' is true",
        );
    }
    errors.unique(names.filter(|name| sysctl_name(name).is_ok()));
}

fn validate_host_process(spec: PodSpec<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let of_pod = spec
        .security_context()
        .windows_options()
        .host_process()
        .opt();
    let (mut any, mut all) = (false, true);
    for own in containers(spec).map(|container| {
        container
            .security_context()
            .windows_options()
            .host_process()
    }) {
        errors.refuse_if(
            own.opt()
                .zip(of_pod)
                .is_some_and(|(own, of_pod)| own != of_pod),
            own,
            "must be the same as the pod's hostProcess",
        );
        let is_host_process = own.opt().or(of_pod) == Some(true);
        any |= is_host_process;
        all &= is_host_process;
    }
    if !any {
        return;
    }
    if !all {
        errors.invalid(spec, "", "if one container is a host process, all must be");
    }
    errors.refuse_if(
        !spec.host_network().get(),
        spec.host_network(),
        "must be true if the pod has host process containers",
    );
    if !settings.allow_privileged {
        errors.forbidden(
            spec,
            "host process containers are disallowed by cluster policy",
        );
    }
}

fn validate_os(os: PodOS<'_>, spec: PodSpec<'_>, errors: &mut FieldErrors) {
    let mut forbid = |context: SecurityContext<'_>, fields: &[&str]| {
        for field in fields
            .iter()
            .filter(|field| !context.tree()[**field].is_null())
        {
            errors.forbidden(
                context.field_path().child(field),
                format_args!("cannot be set for a {} pod", os.name()),
            );
        }
    };
    let contexts = containers(spec).map(Container::security_context);
    match os.name().get() {
        "linux" => contexts
            .chain([spec.security_context().cast()])
            .for_each(|context| forbid(context, &["windowsOptions"])),
        "windows" => {
            forbid(
                spec.cast(),
                &[
                    "hostIPC",
                    "hostPID",
                    "hostUsers",
                    "resources",
                    "shareProcessNamespace",
                ],
            );
            forbid(spec.security_context().cast(), LINUX_POD_FIELDS);
            contexts.for_each(|context| forbid(context, LINUX_CONTAINER_FIELDS));
        }
        "" => errors.required(os.name(), ""),
        name => errors.not_supported(os, name, &["linux", "windows"]),
    }
}
