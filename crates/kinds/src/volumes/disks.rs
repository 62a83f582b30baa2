//! The volume sources that pods and persistent volumes both have.

use pintle_api::core_v1::*;
use pintle_value::names::Verdict;

use crate::checks::{Union, no_backsteps};
use crate::prelude::*;

const HOST_PATH_TYPES: &[&str] = &[
    "",
    "BlockDevice",
    "CharDevice",
    "Directory",
    "DirectoryOrCreate",
    "File",
    "FileOrCreate",
    "Socket",
];

/// Each source that Kubernetes has retired: when it was deprecated, and when it stopped working.
const RETIRED: [(&str, &str, &str); 9] = [
    ("cephfs", "v1.28", "v1.31"),
    ("flocker", "v1.22", "v1.25"),
    ("gitRepo", "v1.11", "v1.33"),
    ("glusterfs", "v1.25", "v1.26"),
    ("photonPersistentDisk", "v1.11", "v1.16"),
    ("quobyte", "v1.22", "v1.25"),
    ("rbd", "v1.28", "v1.31"),
    ("scaleIO", "v1.16", "v1.22"),
    ("storageos", "v1.22", "v1.25"),
];

/// What has the source, with the volume's name.
#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    Pod(&'a str),
    PersistentVolume(&'a str),
}

pub(crate) fn warn_of_disk(source: VolumeSource<'_>, warnings: &mut Vec<String>) {
    for (name, deprecated, removed) in RETIRED
        .iter()
        .filter(|(name, ..)| source.tree().get(name).is_some())
    {
        warnings.push(format!(
            "{}: deprecated in {deprecated}, non-functional in {removed}+",
            source.field_path().child(name)
        ));
    }
}

fn require_all<const N: usize>(texts: [Text<'_>; N], errors: &mut FieldErrors) {
    texts.into_iter().for_each(|text| _ = errors.require(text));
}

/// A pod's secrets are in its own namespace; a persistent volume must say where its are.
fn validate_secret_ref(
    reference: LocalObjectReference<'_>,
    owner: Owner<'_>,
    errors: &mut FieldErrors,
) {
    if let Some(reference) = reference.cast::<SecretReference<'_>>().present() {
        errors.require(reference.name());
        if matches!(owner, Owner::PersistentVolume(_)) {
            errors.require(reference.namespace());
        }
    }
}

/// The first of the shared sources. Of two sources, the fault is reported at the one checked later.
pub(crate) fn validate_host_path(
    volume: VolumeSource<'_>,
    source: &mut Union,
    errors: &mut FieldErrors,
) {
    if let Some(host) = source.member(volume.host_path(), errors)
        && errors.require(host.path())
    {
        errors.check(host.path(), no_backsteps);
        errors.one_of(host.r#type(), HOST_PATH_TYPES);
    }
}

/// Checks the other sources that are set, as members of `source`.
pub(crate) fn validate_disk(
    volume: VolumeSource<'_>,
    owner: Owner<'_>,
    source: &mut Union,
    errors: &mut FieldErrors,
) {
    if let Some(disk) = source.member(volume.gce_persistent_disk(), errors) {
        // Clients know this source's faults by an older name.
        let at = volume.field_path().child("persistentDisk");
        if disk.pd_name().is_empty() {
            errors.required(at.child("pdName"), "");
        }
        if !(0..=255).contains(&disk.partition().get()) {
            errors.invalid(
                at.child("partition"),
                disk.partition(),
                "must be between 0 and 255, inclusive",
            );
        }
    }
    if let Some(disk) = source.member(volume.aws_elastic_block_store(), errors) {
        errors.require(disk.volume_id());
        errors.within(disk.partition(), 0..=255);
    }
    if let Some(disk) = source.member(volume.cinder(), errors) {
        errors.require(disk.volume_id());
        validate_secret_ref(disk.secret_ref(), owner, errors);
    }
    if let Some(disk) = source.member(volume.azure_disk(), errors) {
        validate_azure_disk(disk, errors);
    }
    validate_file_shares(volume, source, errors);
    validate_block_devices(volume, owner, source, errors);
    validate_vendors(volume, owner, source, errors);
}

fn validate_file_shares(volume: VolumeSource<'_>, source: &mut Union, errors: &mut FieldErrors) {
    if let Some(share) = source.member(volume.nfs(), errors) {
        require_all([share.server(), share.path()], errors);
        errors.refuse_if(
            !share.path().starts_with('/'),
            share.path(),
            "must be an absolute path",
        );
    }
    if let Some(share) = source.member(volume.glusterfs(), errors) {
        require_all([share.endpoints(), share.path()], errors);
        errors.check_optional(
            share
                .cast::<GlusterfsPersistentVolumeSource<'_>>()
                .endpoints_namespace(),
            names::dns_label,
        );
    }
    if let Some(share) = source.member(volume.cephfs(), errors) {
        errors.require(share.monitors());
    }
    if let Some(share) = source.member(volume.azure_file(), errors) {
        require_all([share.secret_name(), share.share_name()], errors);
        if let Some(namespace) = share
            .cast::<AzureFilePersistentVolumeSource<'_>>()
            .secret_namespace()
            .present()
        {
            errors.require(namespace);
        }
    }
    if let Some(share) = source.member(volume.quobyte(), errors) {
        let is_address = |address: &str| {
            address
                .rsplit_once(':')
                .is_some_and(|(host, _)| !host.contains(':') || host.ends_with(']'))
        };
        if errors.require(share.registry()) {
            errors.refuse_if(
                !share.registry().split(',').all(is_address),
                share.registry(),
                "must be host:port pairs separated by commas",
            );
        }
        errors.require(share.volume());
        if share.tenant().len() > 64 {
            errors.required(share.tenant(), "must be a UUID of at most 64 characters");
        }
    }
}

fn iscsi_name(name: &str) -> Verdict {
    let is_word = |text: &str, length| {
        text.len() == length && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    let is_qualified = |rest: &str| {
        let Some((date, (authority, unique))) = rest
            .split_once('.')
            .and_then(|(date, rest)| Some((date, rest.split_once(':')?)))
        else {
            return false;
        };
        date.split_once('-').is_some_and(|(year, month)| {
            is_word(year, 4)
                && is_word(month, 2)
                && date.bytes().all(|byte| !byte.is_ascii_alphabetic())
        }) && !authority.is_empty()
            && authority
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
            && !unique.is_empty()
            && !unique.contains(|char: char| char.is_whitespace() || ",;*&$|".contains(char))
    };
    let is_valid = match name.split_once('.') {
        Some(("iqn", rest)) => is_qualified(rest),
        Some(("eui", rest)) => is_word(rest, 16),
        Some(("naa", rest)) => is_word(rest, 32),
        _ => false,
    };
    is_valid
        .then_some(())
        .ok_or("must be an iSCSI name in the iqn, eui or naa format")
}

fn validate_block_devices(
    volume: VolumeSource<'_>,
    owner: Owner<'_>,
    source: &mut Union,
    errors: &mut FieldErrors,
) {
    if let Some(device) = source.member(volume.iscsi(), errors) {
        errors.require(device.target_portal());
        errors.check_required(device.iqn(), iscsi_name);
        errors.within(device.lun(), 0..=255);
        if device.chap_auth_discovery().get() || device.chap_auth_session().get() {
            errors.require_set(device.secret_ref());
        }
        if let (Owner::PersistentVolume(_), Some(secret)) = (owner, device.secret_ref().present()) {
            errors.require(secret.name());
        }
        if let Some(initiator) = device.initiator_name().opt() {
            errors.check_at(
                device.field_path().child("initiatorname"),
                initiator,
                iscsi_name,
            );
            let (at, name) = match owner {
                Owner::Pod(name) => (volume.field_path().child("name"), name),
                Owner::PersistentVolume(name) => (device.target_portal().into(), name),
            };
            if name.len() + 1 + device.target_portal().len() > 64 {
                errors.invalid(
                    at,
                    name,
                    "the volume's name and targetPortal may have 63 characters together when \
                     initiatorName is set",
                );
            }
        }
    }
    if let Some(device) = source.member(volume.rbd(), errors) {
        errors.require(device.monitors());
        errors.require(device.image());
    }
    if let Some(device) = source.member(volume.fc(), errors) {
        let targets = device.target_wwns();
        if !targets.is_set() && !device.wwids().is_set() {
            errors.required(targets, "must specify either targetWWNs or wwids");
        }
        errors.refuse_if(
            targets.is_set() && device.wwids().is_set(),
            targets,
            "targetWWNs and wwids cannot both be specified",
        );
        if targets.is_set() && errors.require_set(device.lun()).is_some() {
            errors.within(device.lun(), 0..=255);
        }
    }
}

fn validate_azure_disk(disk: AzureDiskVolumeSource<'_>, errors: &mut FieldErrors) {
    require_all([disk.disk_name(), disk.disk_uri()], errors);
    errors.optional_one_of(disk.caching_mode(), &["None", "ReadOnly", "ReadWrite"]);
    errors.optional_one_of(disk.kind(), &["Dedicated", "Managed", "Shared"]);
    let (start, form) = match disk.kind().get() {
        "Managed" => (
            "/subscriptions/",
            "/subscriptions/{id}/resourcegroups/{group}/providers/microsoft.compute/disks/{disk}",
        ),
        _ => (
            "https://",
            "https://{account}.blob.core.windows.net/{container}/{disk}.vhd",
        ),
    };
    if !disk.disk_uri().starts_with(start) {
        errors.not_supported(disk.disk_uri(), disk.disk_uri(), &[form]);
    }
}

fn validate_vendors(
    volume: VolumeSource<'_>,
    owner: Owner<'_>,
    source: &mut Union,
    errors: &mut FieldErrors,
) {
    if let Some(flex) = source.member(volume.flex_volume(), errors) {
        errors.require(flex.driver());
        for (key, option) in flex.options().iter() {
            let domain = format!(".{}", key.split('/').next().unwrap_or(key).to_lowercase());
            errors.refuse_if(
                domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io"),
                option,
                "kubernetes.io and k8s.io namespaces are reserved",
            );
        }
    }
    if let Some(flocker) = source.member(volume.flocker(), errors) {
        match (
            flocker.dataset_name().is_set(),
            flocker.dataset_uuid().is_set(),
        ) {
            (false, false) => {
                errors.required(flocker, "one of datasetName and datasetUUID is required")
            }
            (named, identified) => errors.refuse_if(
                named && identified,
                flocker,
                "datasetName and datasetUUID cannot both be specified",
            ),
        }
        errors.refuse_if(
            flocker.dataset_name().contains('/'),
            flocker.dataset_name(),
            "must not contain '/'",
        );
    }
    if let Some(disk) = source.member(volume.vsphere_volume(), errors) {
        errors.require(disk.volume_path());
    }
    if let Some(disk) = source.member(volume.photon_persistent_disk(), errors) {
        errors.require(disk.pd_id());
    }
    if let Some(disk) = source.member(volume.portworx_volume(), errors) {
        errors.require(disk.volume_id());
    }
    if let Some(disk) = source.member(volume.scale_io(), errors) {
        require_all([disk.gateway(), disk.system(), disk.volume_name()], errors);
    }
    if let Some(disk) = source.member(volume.storageos(), errors) {
        errors.check_required(disk.volume_name(), names::dns_label);
        errors.check_filled(disk.volume_namespace(), names::dns_label);
        validate_secret_ref(disk.secret_ref(), owner, errors);
    }
}
