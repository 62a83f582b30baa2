//! PersistentVolumes and their claims, and the sources that they share with pods.

pub(crate) mod claims;
pub(crate) mod defaults;
pub(crate) mod disks;
pub(crate) mod persistent;

use pintle_value::Value;

/// The class of a claim or a volume. The old annotation wins over the field.
pub fn storage_class_of(object: &Value) -> Option<&str> {
    object
        .annotation("volume.beta.kubernetes.io/storage-class")
        .or(object["spec"]["storageClassName"].as_str())
}
