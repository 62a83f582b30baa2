//! ClusterTrustBundles.

use std::collections::BTreeSet;

use pintle_api::certificates_v1beta1::ClusterTrustBundle;
use pintle_crypto::pem;
use pintle_crypto::x509::Certificate;
use pintle_value::names::Verdict;

use super::signers::{bundle_name, signer_name};
use crate::prelude::*;

const MAX_BYTES: usize = 1 << 20;

pub(super) fn row() -> Row {
    Kind::<ClusterTrustBundle>::cluster("clustertrustbundles")
        .needs_version()
        .named(bundle_name)
        .validate(validate)
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().signer_name(), old.spec().signer_name())
        })
        .refuses_namespace_selector()
        .selectable("spec.signerName", |bundle| {
            bundle.spec().signer_name().get().into()
        })
        .column("SignerName", |bundle| {
            cells::or_none(bundle.spec().signer_name())
        })
        .row()
}

fn validate(bundle: ClusterTrustBundle<'_>, errors: &mut FieldErrors) {
    let (signer, anchors) = (bundle.spec().signer_name(), bundle.spec().trust_bundle());
    errors.check_filled(signer, signer_name);
    for name in [bundle.metadata().name(), bundle.metadata().generate_name()]
        .into_iter()
        .filter(|name| name.is_set())
    {
        let is_proper = name.rsplit_once(':').map(|(prefix, _)| prefix)
            == signer
                .opt()
                .map(|signer| signer.replace('/', ":"))
                .as_deref();
        errors.refuse_if(!is_proper, name, "must start with the signer's name, with ':' for '/' and after it, and have no other ':'");
    }
    if anchors.len() > MAX_BYTES {
        errors.too_long(anchors, MAX_BYTES);
    } else if let Err(rule) = trust_anchors(&anchors) {
        errors.invalid(anchors, "<value omitted>", rule);
    }
}

fn trust_anchors(text: &str) -> Verdict {
    let mut seen = BTreeSet::new();
    for block in pem::blocks(text.as_bytes()) {
        let is_authority =
            Certificate::from_der(&block.der).is_ok_and(|certificate| certificate.is_authority());
        if block.label != "CERTIFICATE" || block.has_headers || !is_authority {
            return Err("each PEM block must be the CERTIFICATE of an authority, without headers");
        }
        if !seen.insert(block.der) {
            return Err("must not have the same certificate twice");
        }
    }
    if seen.is_empty() {
        Err("at least one trust anchor must be provided")
    } else {
        Ok(())
    }
}
