//! Validation of a pod's volumes. The sources that persistent volumes have too are in `disks`.

use std::collections::BTreeMap;

use pintle_api::core_v1::*;
use pintle_resource::meta::validate_embedded_meta;
use pintle_value::names::Verdict;

use super::containers::PULL_POLICIES;
use super::environment::{FILE_FIELDS, validate_field_ref, validate_resource_ref};
use crate::checks::{Union, descending_path, validate_driver_name};
use crate::prelude::*;
use crate::volumes::claims::validate_claim_spec;
use crate::volumes::disks::{Owner, validate_disk, validate_host_path};

/// Checks the volumes, and returns those that are valid.
pub(super) fn validate_volumes<'a>(
    spec: PodSpec<'a>,
    pod_name: Option<&str>,
    errors: &mut FieldErrors,
) -> BTreeMap<&'a str, Volume<'a>> {
    let mut valid = BTreeMap::new();
    for volume in spec.volumes() {
        let before = errors.len();
        errors.check_required(volume.name(), names::dns_label);
        if valid.contains_key(volume.name().get()) {
            errors.duplicate(volume.name(), volume.name());
        }
        validate_source(volume, pod_name, errors);
        if errors.len() == before {
            valid.insert(volume.name().get(), volume);
        }
    }
    for claim in spec
        .volumes()
        .iter()
        .map(|volume| volume.persistent_volume_claim().claim_name())
    {
        let volume =
            pod_name.and_then(|pod| valid.get(claim.strip_prefix(pod)?.strip_prefix('-')?));
        errors.refuse_if(
            volume.is_some_and(|volume| volume.ephemeral().is_set()),
            claim,
            "must not be the claim that is created for an ephemeral volume",
        );
    }
    valid
}

/// False for the usual volumes, which are thus spared a search for each of twenty rare sources.
pub(super) fn may_have_disk(volume: Volume<'_>) -> bool {
    let is_usual = |field| {
        matches!(
            field,
            "name" | "configMap" | "emptyDir" | "persistentVolumeClaim" | "projected" | "secret"
        )
    };
    !volume.tree().fields().keys().all(is_usual)
}

fn validate_source(volume: Volume<'_>, pod_name: Option<&str>, errors: &mut FieldErrors) {
    let mut source = Union::default();
    if let Some(directory) = source.member(volume.empty_dir(), errors)
        && directory.size_limit().get().sign() < 0
    {
        errors.forbidden(directory.size_limit(), "must not be negative");
    }
    validate_host_path(volume.volume_source(), &mut source, errors);
    if let Some(repository) = source.member(volume.git_repo(), errors) {
        errors.require(repository.repository());
        errors.check(repository.directory(), descending_path);
    }
    if let Some(secret) = source.member(volume.secret(), errors) {
        errors.require(secret.secret_name());
        validate_keys(secret.cast(), errors);
    }
    if may_have_disk(volume) {
        validate_disk(
            volume.volume_source(),
            Owner::Pod(&volume.name()),
            &mut source,
            errors,
        );
    }
    if let Some(claim) = source.member(volume.persistent_volume_claim(), errors) {
        errors.require(claim.claim_name());
    }
    if let Some(downward) = source.member(volume.downward_api(), errors) {
        validate_mode(downward.default_mode(), errors);
        validate_files(downward.cast(), errors);
    }
    if let Some(config_map) = source.member(volume.config_map(), errors) {
        errors.require(config_map.name());
        validate_keys(config_map, errors);
    }
    if let Some(projected) = source.member(volume.projected(), errors) {
        validate_projected(projected, errors);
    }
    if let Some(csi) = source.member(volume.csi(), errors) {
        validate_driver_name(csi.driver(), errors);
        if let Some(secret) = csi.node_publish_secret_ref().present()
            && errors.require(secret.name())
        {
            errors.check_at(
                csi.field_path().child("name"),
                &secret.name(),
                names::dns_subdomain,
            );
        }
    }
    if let Some(template) = source
        .member(volume.ephemeral(), errors)
        .and_then(|ephemeral| errors.require_set(ephemeral.volume_claim_template()))
    {
        validate_embedded_meta(template.metadata(), errors);
        validate_claim_spec(template.spec(), errors);
        let claim = pod_name
            .filter(|pod| !pod.is_empty() && !volume.name().is_empty())
            .map(|pod| format!("{pod}-{}", volume.name()));
        errors.refuse_if(
            claim.is_some_and(|claim| names::dns_subdomain(&claim).is_err()),
            volume.name(),
            "must make a valid claim name when joined to the pod's name",
        );
    }
    if let Some(image) = source.member(volume.image(), errors) {
        if pod_name.is_some() {
            errors.require(image.reference());
        }
        errors.one_of(image.pull_policy(), PULL_POLICIES);
    }
    source.require(volume, "a volume type", errors);
}

fn validate_mode(mode: Int<'_>, errors: &mut FieldErrors) {
    errors.refuse_if(
        !(0..=0o777).contains(&mode.get()),
        mode,
        "must be a number between 0 and 0777 (octal), both inclusive",
    );
}

/// Names that start with two dots are the kubelet's own.
fn file_path(path: &str) -> Verdict {
    descending_path(path)?;
    if path.starts_with("..") {
        Err("must not start with '..'")
    } else {
        Ok(())
    }
}

fn validate_keys(source: ConfigMapVolumeSource<'_>, errors: &mut FieldErrors) {
    validate_mode(source.default_mode(), errors);
    for item in source.items() {
        errors.require(item.key());
        errors.check_required(item.path(), file_path);
        validate_mode(item.mode(), errors);
    }
}

fn validate_files(source: DownwardAPIProjection<'_>, errors: &mut FieldErrors) {
    for file in source.items() {
        // Clients know these faults by the path of the source, not of the item.
        let file = source
            .cast::<DownwardAPIVolumeFile<'_>>()
            .with_tree(file.tree());
        errors.check_required(file.path(), file_path);
        validate_mode(file.mode(), errors);
        match (
            file.field_ref().present(),
            file.resource_field_ref().present(),
        ) {
            (Some(field), resource) => {
                validate_field_ref(field, FILE_FIELDS, errors);
                errors.refuse_if(
                    resource.is_some(),
                    file,
                    "fieldRef and resourceFieldRef cannot both be specified",
                );
            }
            (None, Some(resource)) => validate_resource_ref(resource, true, errors),
            (None, None) => {
                errors.required(file, "one of fieldRef and resourceFieldRef is required")
            }
        }
    }
}

/// The paths of the files that a source lists, which leaves out a token's.
pub(super) fn projected_paths(source: VolumeProjection<'_>) -> impl Iterator<Item = &str> {
    let keys = source
        .secret()
        .items()
        .iter()
        .chain(source.config_map().items())
        .map(KeyToPath::path);
    keys.chain(
        source
            .downward_api()
            .items()
            .iter()
            .map(DownwardAPIVolumeFile::path),
    )
    .chain([source.cluster_trust_bundle().path()])
    .chain(super::projections::paths(source.pod_certificate()))
    .map(Text::get)
    .filter(|path| !path.is_empty())
}

fn validate_projected(projected: ProjectedVolumeSource<'_>, errors: &mut FieldErrors) {
    validate_mode(projected.default_mode(), errors);
    for source in projected.sources() {
        for keys in [
            source.secret().cast::<ConfigMapVolumeSource<'_>>(),
            source.config_map().cast(),
        ]
        .into_iter()
        .filter_map(View::present)
        {
            errors.require(keys.name());
            validate_keys(keys, errors);
        }
        validate_files(source.downward_api(), errors);
        if let Some(token) = source.service_account_token().present() {
            errors.within(token.expiration_seconds(), 600..=1 << 32);
            errors.check_required(
                projected
                    .cast::<ServiceAccountTokenProjection<'_>>()
                    .with_tree(token.tree())
                    .path(),
                file_path,
            );
        }
        if let Some(bundle) = source.cluster_trust_bundle().present() {
            super::projections::validate_trust_bundle(bundle, errors);
            errors.check_filled(bundle.path(), file_path);
        }
        if let Some(certificate) = source.pod_certificate().present() {
            super::projections::validate_certificate(certificate, errors);
            super::projections::paths(certificate)
                .into_iter()
                .for_each(|path| errors.check_filled(path, file_path));
        }
        if source.tree().fields().len() > 1 {
            errors.forbidden(source, "may not specify more than 1 volume type per source");
        }
    }
    for path in repeats(
        projected.sources().iter().flat_map(projected_paths),
        |path| *path,
    ) {
        errors.invalid(projected, path, "conflicting duplicate paths");
    }
}
