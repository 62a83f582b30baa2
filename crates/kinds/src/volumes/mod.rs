//! PersistentVolumes and their claims, and the sources that they share with pods.

pub(crate) mod claims;
pub(crate) mod defaults;
pub(crate) mod disks;
pub(crate) mod persistent;
