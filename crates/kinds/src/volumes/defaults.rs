//! The defaults of volume sources and claims, wherever they appear.

use pintle_api::core_v1::*;

use crate::resources::round_up;

/// The defaults of the sources that pods and persistent volumes share.
pub(crate) fn default_disk(mut source: VolumeSourceMut<'_>) {
    if let Some(mut host_path) = source.host_path().existing() {
        host_path.r#type().default_to("");
    }
    if let Some(mut iscsi) = source.iscsi().existing() {
        iscsi.iscsi_interface().default_if_zero("default");
    }
    if let Some(mut rbd) = source.rbd().existing() {
        rbd.pool().default_if_zero("rbd");
        rbd.user().default_if_zero("admin");
        rbd.keyring().default_if_zero("/etc/ceph/keyring");
    }
    if let Some(mut disk) = source.azure_disk().existing() {
        disk.caching_mode().default_to("ReadWrite");
        disk.kind().default_to("Shared");
        disk.fs_type().default_to("ext4");
        disk.read_only().default_to(false);
    }
    if let Some(mut scale_io) = source.scale_io().existing() {
        scale_io.storage_mode().default_if_zero("ThinProvisioned");
        scale_io.fs_type().default_if_zero("xfs");
    }
}

pub(crate) fn default_claim_spec(mut spec: PersistentVolumeClaimSpecMut<'_>) {
    spec.volume_mode().default_to("Filesystem");
    round_up(spec.resources().limits());
    round_up(spec.resources().requests());
}
