//! The defaults of pods and pod templates.

use pintle_api::Slot;
use pintle_api::core_v1::*;

use super::inspect::container_total;
use super::volumes::may_have_disk;
use crate::formats::image;
use crate::prelude::*;
use crate::resources::{fill_in, is_huge_pages, is_pod_level, may_overcommit, round_up};
use crate::volumes::defaults::{default_claim_spec, default_disk};

const FILE_MODE: i64 = 0o644;

pub(crate) fn default_pod(mut pod: PodMut<'_>) {
    default_spec(pod.spec());
    let mut spec = pod.spec();
    spec.enable_service_links().default_to(true);
    if spec.view().termination_grace_period_seconds().get() < 0 {
        spec.termination_grace_period_seconds().set(1);
    }
    let on_host = spec.view().host_network().get();
    spec.containers()
        .each()
        .for_each(|container| default_container_of_pod(container, on_host));
    spec.init_containers()
        .each()
        .for_each(|container| default_container_of_pod(container, on_host));
    if spec.view().resources().is_set() {
        default_pod_level_resources(spec);
    }
    default_status(pod);
}

/// These are left out of templates, so that a template keeps saying what its author meant.
fn default_container_of_pod(mut container: ContainerMut<'_>, on_host: bool) {
    if let Some(limits) = container
        .view()
        .resources()
        .limits()
        .present()
        .map(Value::from)
    {
        fill_in(container.resources().requests(), &limits);
    }
    if on_host {
        for mut port in container.ports().each() {
            let number = port.view().container_port().get();
            port.host_port().default_if_zero(number);
        }
    }
}

fn default_pod_level_resources(mut spec: PodSpecMut<'_>) {
    let own = spec.view().resources();
    if own.limits().is_empty() && own.requests().is_empty() {
        return;
    }
    let totals = |pick, keep: &dyn Fn(&str) -> bool| -> Value {
        let totals = container_total(spec.view(), pick)
            .into_iter()
            .filter(|(name, _)| keep(name));
        totals
            .map(|(name, amount)| (name, amount.to_string()))
            .collect::<Map>()
            .into()
    };
    let huge_pages = totals(ResourceRequirements::limits, &|name| {
        is_huge_pages(name) && !own.requests().contains_key(name)
    });
    let requests = totals(ResourceRequirements::requests, &|name| {
        is_pod_level(name) && may_overcommit(name)
    });
    let mut own = spec.resources();
    fill_in(own.limits(), &huge_pages);
    if !own.view().limits().is_empty() {
        let limits: Map = own
            .view()
            .limits()
            .iter()
            .filter(|(name, _)| is_pod_level(name))
            .collect();
        fill_in(own.requests(), &requests);
        fill_in(own.requests(), &limits.into());
    }
}

pub(super) fn default_status(mut pod: PodMut<'_>) {
    let mut status = pod.status();
    // Old kubelets know only the single address, so it wins where the two disagree.
    let (single, first) = (status.view().pod_ip(), status.view().pod_ips().at(0).ip());
    if !single.is_empty() && single != first {
        let list = value!([{"ip": single}]);
        status.pod_ips().set(list);
    } else if single.is_empty() && !first.is_empty() {
        let first = Value::from(first);
        status.pod_ip().set(first);
    }
}

pub(crate) fn default_spec(mut spec: PodSpecMut<'_>) {
    spec.dns_policy().default_if_zero("ClusterFirst");
    spec.restart_policy().default_if_zero("Always");
    spec.scheduler_name().default_if_zero("default-scheduler");
    spec.security_context().default_to(Value::object());
    spec.termination_grace_period_seconds().default_to(30);
    let account = spec.view().service_account_name();
    let alias = spec.view().service_account();
    if account != alias {
        let name = Value::from(if account.is_empty() { alias } else { account });
        spec.service_account().set(&name);
        spec.service_account_name().set(name);
    }
    spec.volumes().each().for_each(default_volume);
    spec.init_containers().each().for_each(default_container);
    spec.containers().each().for_each(default_container);
    spec.ephemeral_containers()
        .each()
        .for_each(|mut container| default_container(container.cast()));
    round_up(spec.overhead());
    default_resources(spec.resources());
}

fn default_resources(resources: ResourceRequirementsMut<'_>) {
    if let Some(mut resources) = resources.existing() {
        round_up(resources.limits());
        round_up(resources.requests());
    }
}

fn pull_policy(image: &str) -> &'static str {
    if image::is_latest(image) {
        "Always"
    } else {
        "IfNotPresent"
    }
}

fn default_container(mut container: ContainerMut<'_>) {
    if container.view().image_pull_policy().is_empty() {
        let policy = pull_policy(&container.view().image());
        container.image_pull_policy().set(policy);
    }
    container
        .termination_message_path()
        .default_if_zero("/dev/termination-log");
    container
        .termination_message_policy()
        .default_if_zero("File");
    container
        .ports()
        .each()
        .for_each(|mut port| port.protocol().default_if_zero("TCP"));
    for mut variable in container.env().each() {
        if let Some(mut source) = variable.value_from().existing() {
            default_field_ref(source.field_ref());
            if let Some(mut file) = source.file_key_ref().existing() {
                file.optional().default_to(false);
            }
        }
    }
    default_resources(container.resources());
    default_probe(container.liveness_probe());
    default_probe(container.readiness_probe());
    default_probe(container.startup_probe());
    if let Some(mut lifecycle) = container.lifecycle().existing() {
        lifecycle
            .post_start()
            .existing()
            .into_iter()
            .for_each(|mut hook| default_http_get(hook.http_get()));
        lifecycle
            .pre_stop()
            .existing()
            .into_iter()
            .for_each(|mut hook| default_http_get(hook.http_get()));
    }
}

fn default_field_ref(reference: ObjectFieldSelectorMut<'_>) {
    if let Some(mut reference) = reference.existing() {
        reference.api_version().default_if_zero("v1");
    }
}

fn default_probe(probe: ProbeMut<'_>) {
    let Some(mut probe) = probe.existing() else {
        return;
    };
    probe.timeout_seconds().default_if_zero(1);
    probe.period_seconds().default_if_zero(10);
    probe.success_threshold().default_if_zero(1);
    probe.failure_threshold().default_if_zero(3);
    default_http_get(probe.http_get());
    if let Some(mut grpc) = probe.grpc().existing() {
        grpc.service().default_to("");
    }
}

fn default_http_get(action: HTTPGetActionMut<'_>) {
    if let Some(mut action) = action.existing() {
        action.path().default_if_zero("/");
        action.scheme().default_if_zero("HTTP");
    }
}

fn default_files(files: Slot<'_, List<'static, DownwardAPIVolumeFile<'static>>>) {
    files
        .each()
        .for_each(|mut file| default_field_ref(file.field_ref()));
}

fn default_volume(mut volume: VolumeMut<'_>) {
    if volume.tree().fields().keys().all(|key| key == "name") {
        volume.empty_dir().set(Value::object());
    }
    if let Some(mut secret) = volume.secret().existing() {
        secret.default_mode().default_to(FILE_MODE);
    }
    if let Some(mut config_map) = volume.config_map().existing() {
        config_map.default_mode().default_to(FILE_MODE);
    }
    if let Some(mut downward) = volume.downward_api().existing() {
        downward.default_mode().default_to(FILE_MODE);
        default_files(downward.items());
    }
    if let Some(mut projected) = volume.projected().existing() {
        projected.default_mode().default_to(FILE_MODE);
        for mut source in projected.sources().each() {
            if let Some(mut token) = source.service_account_token().existing() {
                token.expiration_seconds().default_to(3600);
            }
            if let Some(mut downward) = source.downward_api().existing() {
                default_files(downward.items());
            }
        }
    }
    if volume.view().ephemeral().volume_claim_template().is_set() {
        default_claim_spec(volume.ephemeral().volume_claim_template().spec());
    }
    if let Some(mut image) = volume.image().existing() {
        let policy = pull_policy(&image.view().reference());
        image.pull_policy().default_if_zero(policy);
    }
    if may_have_disk(volume.view()) {
        default_disk(volume.cast());
    }
}
