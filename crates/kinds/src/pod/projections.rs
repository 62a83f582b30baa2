//! The sources of a projected volume that bring certificates.

use pintle_api::core_v1::{ClusterTrustBundleProjection, PodCertificateProjection};

use crate::certificates::{bundle_name, signer_name, validate_lifetime, validate_user_annotations};
use crate::prelude::*;
use crate::selectors::validate_selector;

pub(super) fn validate_trust_bundle(
    source: ClusterTrustBundleProjection<'_>,
    errors: &mut FieldErrors,
) {
    match (source.name().present(), source.signer_name().present()) {
        (Some(_), Some(_)) => errors.invalid(
            source,
            source,
            "only one of name and signerName may be used",
        ),
        (None, None) => errors.required(source, "either name or signerName must be specified"),
        (Some(name), None) => {
            errors.require(name);
            errors.check(name, bundle_name);
            errors.refuse_if(
                source.label_selector().is_set(),
                source.label_selector(),
                "labelSelector must be unset if name is specified",
            );
        }
        (None, Some(signer)) => {
            errors.check_required(signer, signer_name);
            validate_selector(source.label_selector(), errors);
        }
    }
    errors.require(source.path());
}

pub(super) fn validate_certificate(source: PodCertificateProjection<'_>, errors: &mut FieldErrors) {
    errors.check_required(source.signer_name(), signer_name);
    validate_user_annotations(source.user_annotations(), errors);
    errors.one_of(
        source.key_type(),
        &[
            "RSA3072",
            "RSA4096",
            "ECDSAP256",
            "ECDSAP384",
            "ECDSAP521",
            "ED25519",
        ],
    );
    validate_lifetime(
        source.max_expiration_seconds(),
        &source.signer_name(),
        errors,
    );
    if paths(source).iter().all(|path| path.is_empty()) {
        errors.required(
            source,
            "specify at least one of credentialBundlePath, keyPath, and certificateChainPath",
        );
    }
}

pub(super) fn paths(source: PodCertificateProjection<'_>) -> [Text<'_>; 3] {
    [
        source.credential_bundle_path(),
        source.key_path(),
        source.certificate_chain_path(),
    ]
}
