//! PersistentVolumes.

use pintle_api::core_v1::*;
use pintle_value::time::Time;

use super::claims::{access_modes_text, class_of, validate_access_modes, warn_of_class_annotation};
use super::defaults::default_disk;
use super::disks::{Owner, validate_disk, validate_host_path, warn_of_disk};
use crate::checks::{Union, no_backsteps, validate_driver_name};
use crate::prelude::*;
use crate::resources::round_up;
use crate::selectors::{node_label_successor, validate_node_selector, warn_of_node_terms};

const MOUNT_OPTIONS: &str = "volume.beta.kubernetes.io/mount-options";
const MOUNTED_WITH_OPTIONS: [&str; 13] = [
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "gcePersistentDisk",
    "glusterfs",
    "iscsi",
    "nfs",
    "photonPersistentDisk",
    "quobyte",
    "rbd",
    "vsphereVolume",
];
/// The fields of the spec that are not its source.
const SETTINGS: [&str; 9] = [
    "accessModes",
    "capacity",
    "claimRef",
    "mountOptions",
    "nodeAffinity",
    "persistentVolumeReclaimPolicy",
    "storageClassName",
    "volumeAttributesClassName",
    "volumeMode",
];

pub(crate) fn row() -> Row {
    Kind::<PersistentVolume>::cluster("persistentvolumes")
        .short_names(&["pv"])
        .returns_deleted()
        .defaults(|mut volume| {
            volume.status().phase().default_if_zero("Pending");
            volume
                .spec()
                .persistent_volume_reclaim_policy()
                .default_if_zero("Retain");
            volume.spec().volume_mode().default_to("Filesystem");
            round_up(volume.spec().capacity());
            default_disk(volume.spec().cast());
        })
        .prepare(record_phase)
        .validate(validate)
        .validate_update(validate_update)
        .warn(warn)
        .status()
        .prepare(record_phase)
        .column("Capacity", |volume| {
            volume
                .spec()
                .capacity()
                .at("storage")
                .get()
                .to_string()
                .into()
        })
        .column("Access Modes", |volume| {
            access_modes_text(volume.spec().access_modes()).into()
        })
        .column("Reclaim Policy", |volume| {
            volume.spec().persistent_volume_reclaim_policy().into()
        })
        .column("Status", |volume| {
            if volume.tree().is_terminating() {
                "Terminating"
            } else {
                volume.status().phase().get()
            }
            .into()
        })
        .column("Claim", |volume| {
            volume
                .spec()
                .claim_ref()
                .present()
                .map_or_else(String::new, |claim| {
                    format!("{}/{}", claim.namespace(), claim.name())
                })
                .into()
        })
        .column("StorageClass", |volume| {
            class_of(volume.metadata(), volume.spec().storage_class_name())
        })
        .column("VolumeAttributesClass", |volume| {
            volume
                .spec()
                .volume_attributes_class_name()
                .opt()
                .unwrap_or("<unset>")
                .into()
        })
        .column("Reason", |volume| volume.status().reason().get().into())
        .age()
        .wide("VolumeMode", |volume| {
            volume
                .spec()
                .volume_mode()
                .opt()
                .unwrap_or("<unset>")
                .into()
        })
        .row()
}

/// Notes when the phase last changed, unless the writer says.
fn record_phase(
    mut volume: PersistentVolumeMut<'_>,
    old: Option<PersistentVolume<'_>>,
    context: &Circumstances<'_>,
) {
    let old = old.map_or_else(View::absent, PersistentVolume::status);
    let mut status = volume.status();
    status.phase().default_if_zero("Pending");
    let has_changed = status.view().phase() != old.phase();
    let time = status.view().last_phase_transition_time();
    if !context.has(Gate::PersistentVolumeLastPhaseTransitionTime) || !has_changed && !time.is_set()
    {
        status
            .last_phase_transition_time()
            .copy_from(old.last_phase_transition_time());
    } else if has_changed && (!time.is_set() || time == old.last_phase_transition_time()) {
        status
            .last_phase_transition_time()
            .set(Time::now().to_rfc3339());
    }
}

fn validate(volume: PersistentVolume<'_>, errors: &mut FieldErrors) {
    let spec = volume.spec();
    validate_source(spec, &volume.metadata().name(), errors);
    if volume.metadata().annotations().contains_key(MOUNT_OPTIONS)
        && !MOUNTED_WITH_OPTIONS
            .iter()
            .any(|source| spec.tree().get(source).is_some())
    {
        errors.forbidden(
            format!("metadata.annotations.{MOUNT_OPTIONS}"),
            "may not specify mount options for this volume type",
        );
    }
    let capacity = spec.capacity();
    errors.require(capacity);
    if !capacity.keys().eq(["storage"]) {
        errors.not_supported(capacity, capacity, &["storage"]);
    }
    capacity.iter().for_each(|(_, size)| {
        errors.refuse_if(size.get().sign() <= 0, size, "must be greater than zero")
    });
    let policy = spec.persistent_volume_reclaim_policy();
    errors.one_of(policy, &["Delete", "Recycle", "Retain"]);
    if policy == "Recycle"
        && spec.host_path().path().starts_with('/')
        && spec
            .host_path()
            .path()
            .split('/')
            .all(|step| matches!(step, "" | "."))
    {
        errors.forbidden(policy, "may not be 'Recycle' for a hostPath mount of '/'");
    }
    if let Some(required) = spec
        .node_affinity()
        .present()
        .and_then(|affinity| errors.require_set(affinity.required()))
    {
        validate_node_selector(required, errors);
    }
    errors.check_filled(spec.storage_class_name(), names::dns_subdomain);
    errors.optional_one_of(spec.volume_mode(), &["Block", "Filesystem"]);
    if let Some(class) = spec.volume_attributes_class_name().present() {
        errors.check_required(class, names::dns_subdomain);
        errors.require_set(spec.csi());
    }
}

/// Checks what a persistent volume shares with the inline volume of an attachment.
pub(crate) fn validate_source(
    spec: PersistentVolumeSpec<'_>,
    name: &str,
    errors: &mut FieldErrors,
) {
    validate_access_modes(spec.access_modes(), errors);
    let mut source = Union::default();
    validate_host_path(spec.cast(), &mut source, errors);
    validate_disk(
        spec.cast(),
        Owner::PersistentVolume(name),
        &mut source,
        errors,
    );
    if let Some(local) = source.member(spec.local(), errors) {
        errors.check_required(local.path(), no_backsteps);
        errors.require_set(spec.node_affinity());
    }
    if let Some(csi) = source.member(spec.csi(), errors) {
        validate_driver_name(csi.driver(), errors);
        errors.require(csi.volume_handle());
        let secrets = [
            csi.controller_publish_secret_ref(),
            csi.controller_expand_secret_ref(),
            csi.node_publish_secret_ref(),
            csi.node_expand_secret_ref(),
        ];
        for secret in secrets.into_iter().filter_map(View::present) {
            errors.check_required(secret.name(), names::dns_subdomain);
            errors.check_required(secret.namespace(), names::dns_label);
        }
    }
    source.require(spec, "a volume type", errors);
}

fn validate_update(
    volume: PersistentVolume<'_>,
    stored: PersistentVolume<'_>,
    errors: &mut FieldErrors,
) {
    let (new, old) = (volume.spec(), stored.spec());
    let [source, old_source] = [new, old].map(|spec| {
        let mut source = Value::from(spec);
        source
            .fields_mut()
            .retain(|field, _| !SETTINGS.contains(&field));
        if let Some(csi) = source
            .get_mut("csi")
            .filter(|_| !old.csi().controller_expand_secret_ref().is_set())
        {
            csi.remove("controllerExpandSecretRef");
        }
        source
    });
    if source != old_source {
        errors.forbidden(
            "spec.persistentvolumesource",
            "the volume's source is immutable after creation",
        );
    }
    if new.volume_mode() != old.volume_mode() {
        errors.invalid("volumeMode", new.volume_mode(), "field is immutable");
    }
    if old.node_affinity().is_set() && !is_affinity_kept(new.node_affinity(), old.node_affinity()) {
        errors.invalid("nodeAffinity", new.node_affinity(), "field is immutable");
    }
    if old.volume_attributes_class_name().is_set() && !new.volume_attributes_class_name().is_set() {
        errors.forbidden(
            new.volume_attributes_class_name(),
            "cannot be removed once it is set",
        );
    }
}

/// The only change that an affinity may have is from a beta label to its successor.
fn is_affinity_kept(new: VolumeNodeAffinity<'_>, old: VolumeNodeAffinity<'_>) -> bool {
    if new == old {
        return true;
    }
    let mut renamed = Value::from(old);
    let mut affinity = VolumeNodeAffinityMut::new(&mut renamed);
    let mut required = affinity.required();
    let terms = required.node_selector_terms().each();
    for (mut term, sent) in terms.zip(new.required().node_selector_terms()) {
        for (mut expression, sent) in term
            .match_expressions()
            .each()
            .zip(sent.match_expressions())
        {
            let key = expression.view().key();
            let successor = node_label_successor(&key).filter(|_| key.contains("beta."));
            if successor.is_some_and(|(_, successor)| sent.key() == successor) {
                expression.key().copy_from(sent.key());
            }
        }
    }
    renamed == *new.tree()
}

fn warn(volume: PersistentVolume<'_>, warnings: &mut Vec<String>) {
    let spec = volume.spec();
    warn_of_class_annotation(volume.metadata(), warnings);
    warn_of_disk(spec.cast(), warnings);
    warn_of_node_terms(
        spec.node_affinity().required().node_selector_terms(),
        warnings,
    );
    if spec.persistent_volume_reclaim_policy() == "Recycle" {
        warnings.push(
            "spec.persistentVolumeReclaimPolicy: Recycle is deprecated; use dynamic provisioning \
             instead"
                .to_owned(),
        );
    }
    if volume.metadata().annotations().contains_key(MOUNT_OPTIONS) {
        warnings.push(format!(
            "metadata.annotations[{MOUNT_OPTIONS}]: deprecated since v1.31; use \"mountOptions\" \
             attribute instead"
        ));
    }
}
