//! Default classes, protection from deletion, and the growth of claims.

use pintle_api::core_v1::{PersistentVolumeClaim, PersistentVolumeClaimMut};
use pintle_api::storage_v1::StorageClass;
use pintle_kinds::storage_class_of;

use super::default_class;
use super::prelude::*;

const GROUP: &str = "storage.k8s.io";
const DEFAULT_ANNOTATIONS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

pub(crate) struct DefaultStorageClass;

impl Check for DefaultStorageClass {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        if request.creates("persistentvolumeclaims")
            && storage_class_of(object).is_none()
            && let Some(class) = default_class(
                context.consult_all(GROUP, "storageclasses", "")?,
                &DEFAULT_ANNOTATIONS,
            )
        {
            PersistentVolumeClaimMut::new(object)
                .spec()
                .storage_class_name()
                .set(class.name());
        }
        Ok(())
    }
}

/// Adds the finalizers with which controllers keep storage that is in use.
pub(crate) struct StorageProtection;

impl Check for StorageProtection {
    fn mutate(&self, _: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        let finalizer = match request.target() {
            (Create, "", "persistentvolumeclaims", "") => "kubernetes.io/pvc-protection",
            (Create, "", "persistentvolumes", "") => "kubernetes.io/pv-protection",
            (Create, GROUP, "volumeattributesclasses", "") => "kubernetes.io/vac-protection",
            _ => return Ok(()),
        };
        if !object.finalizers().any(|own| own == finalizer) {
            object
                .metadata_mut()
                .at("finalizers")
                .items_mut()
                .push(finalizer.into());
        }
        Ok(())
    }
}

pub(crate) struct ClaimResize;

impl Check for ClaimResize {
    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        let size = |claim| {
            PersistentVolumeClaim::new(claim)
                .spec()
                .resources()
                .requests()
                .at("storage")
                .get()
        };
        let Some(old) = request
            .old
            .filter(|old| request.writes("persistentvolumeclaims") && size(object) > size(old))
        else {
            return Ok(());
        };
        if PersistentVolumeClaim::new(old).status().phase() != "Bound" {
            return Err(request.forbidden(object, "only a bound claim can be expanded"));
        }
        let name = storage_class_of(old)
            .filter(|name| storage_class_of(object) == Some(name))
            .unwrap_or_default();
        let class = context
            .consult(GROUP, "storageclasses", "", name)?
            .unwrap_or_default();
        let is_fixed = !StorageClass::new(&class).allow_volume_expansion().get();
        request.refuse_if(
            object,
            is_fixed.then_some(
                "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize",
            ),
        )
    }
}
