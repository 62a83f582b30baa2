//! `certificates.k8s.io`

mod bundles;
mod pod_requests;
mod requests;
mod signers;

pub(crate) use signers::{bundle_name, signer_name, validate_lifetime, validate_user_annotations};

pub(crate) fn rows() -> Vec<crate::row::Row> {
    let mut rows = requests::rows();
    rows.extend([bundles::row(), pod_requests::row()]);
    rows
}
