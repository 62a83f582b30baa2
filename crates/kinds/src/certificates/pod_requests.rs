//! PodCertificateRequests.

use pintle_api::certificates_v1beta1::{
    PodCertificateRequest, PodCertificateRequestSpec, PodCertificateRequestStatus,
};
use pintle_crypto::keys::{Hash, PublicKey, Scheme};
use pintle_crypto::pem;
use pintle_crypto::x509::{Certificate, SigningRequest};
use pintle_resource::meta::validate_conditions;
use pintle_value::time::Time;

use super::signers::{signer_name, validate_lifetime, validate_user_annotations};
use crate::prelude::*;
use crate::selectors::labels_text;

const OUTCOMES: &[&str] = &["Issued", "Denied", "Failed"];
const MAX_KEY_BYTES: usize = 10 << 10;
const MAX_CHAIN_BYTES: usize = 100 << 10;
const MINUTE: i64 = 60;

pub(super) fn row() -> Row {
    Kind::<PodCertificateRequest>::namespaced("podcertificaterequests")
        .needs_version()
        .defaults(|mut request| request.spec().max_expiration_seconds().default_to(86400))
        .validate_create(|request, errors| validate_spec(request.spec(), errors))
        .validate_update(|new, old, errors| errors.immutable(new.spec(), old.spec()))
        .status_keeping(&["spec", "metadata"])
        .validate_update(validate_status)
        .selectable("spec.signerName", |request| {
            request.spec().signer_name().get().into()
        })
        .selectable("spec.podName", |request| {
            request.spec().pod_name().get().into()
        })
        .selectable("spec.nodeName", |request| {
            request.spec().node_name().get().into()
        })
        .column("PodName", |request| request.spec().pod_name().into())
        .column("ServiceAccountName", |request| {
            request.spec().service_account_name().into()
        })
        .column("NodeName", |request| request.spec().node_name().into())
        .column("SignerName", |request| request.spec().signer_name().into())
        .column("State", |request| {
            outcome(request.status()).unwrap_or("Pending").into()
        })
        .wide("UnverifiedUserAnnotations", |request| {
            cells::or(
                labels_text(request.spec().unverified_user_annotations()),
                "<none>",
            )
        })
        .row()
}

fn outcome(status: PodCertificateRequestStatus<'_>) -> Option<&str> {
    status
        .conditions()
        .iter()
        .map(|condition| condition.r#type().get())
        .find(|name| OUTCOMES.contains(name))
}

fn validate_spec(spec: PodCertificateRequestSpec<'_>, errors: &mut FieldErrors) {
    errors.check_required(spec.signer_name(), signer_name);
    validate_user_annotations(spec.unverified_user_annotations(), errors);
    for (name, uid) in [
        (spec.pod_name(), spec.pod_uid()),
        (spec.service_account_name(), spec.service_account_uid()),
        (spec.node_name(), spec.node_uid()),
    ] {
        errors.check(name, names::dns_subdomain);
        errors.refuse_if(uid.is_empty(), uid, "must not be empty");
        errors.max_length(uid, 128);
    }
    validate_lifetime(spec.max_expiration_seconds(), &spec.signer_name(), errors);

    let [stub, key, proof] = [
        spec.stub_pkcs10_request(),
        spec.pkix_public_key(),
        spec.proof_of_possession(),
    ];
    if let Some(long) = [stub, key, proof]
        .into_iter()
        .find(|field| field.get().len() > MAX_KEY_BYTES)
    {
        return errors.too_long(long, MAX_KEY_BYTES);
    }
    let holder = match [stub, key, proof].map(|field| field.get().is_empty()) {
        [false, true, true] => stub,
        [true, false, false] => key,
        _ => {
            return errors.invalid(
                spec,
                Value::Null,
                "must have either stubPKCS10Request, or pkixPublicKey and proofOfPossession",
            );
        }
    };
    let public = public_key(spec);
    let scheme =
        match &public {
            Some(PublicKey::Rsa { modulus, .. }) if matches!(modulus.len() * 8, 3072 | 4096) => {
                Scheme::Pss(Hash::Sha256)
            }
            Some(PublicKey::Ecdsa(..)) => Scheme::Ecdsa(Hash::Sha256),
            Some(PublicKey::Ed25519(_)) => Scheme::Ed25519,
            _ => return errors.invalid(
                holder,
                Value::Null,
                "must be well formed and signed, for an Ed25519, ECDSA, RSA 3072 or RSA 4096 key",
            ),
        };
    if stub.get().is_empty()
        && !public.is_some_and(|key| key.verifies(scheme, spec.pod_uid().as_bytes(), &proof.get()))
    {
        errors.invalid(
            proof,
            Value::Null,
            "could not verify the proof of possession",
        );
    }
}

fn public_key(spec: PodCertificateRequestSpec<'_>) -> Option<PublicKey> {
    let of_stub = SigningRequest::from_der(&spec.stub_pkcs10_request().get())
        .ok()
        .map(|request| request.key);
    of_stub.or_else(|| PublicKey::from_der(&spec.pkix_public_key().get()))
}

fn validate_status(
    new: PodCertificateRequest<'_>,
    old: PodCertificateRequest<'_>,
    errors: &mut FieldErrors,
) {
    let (status, before) = (new.status(), errors.len());
    for (position, condition) in status.conditions().iter().enumerate() {
        let at = |field| {
            status
                .conditions()
                .field_path()
                .child(&format!("[{position}]"))
                .child(field)
        };
        errors.one_of_at(at("type"), &condition.r#type(), OUTCOMES);
        errors.one_of_at(at("status"), &condition.status(), &["True"]);
        if position > 0 {
            errors.invalid(
                at("type"),
                condition.r#type(),
                "there may be at most one condition",
            );
        }
    }
    validate_conditions(status.conditions(), errors);
    match outcome(status) {
        _ if errors.len() > before => {}
        _ if outcome(old.status()).is_some() => errors.immutable(status, old.status()),
        Some("Issued") => validate_issued(status, old.spec(), errors),
        Some(_) => errors.refuse_if(
            status.tree().fields().len() > 1,
            status,
            "a request that is denied or has failed may have only conditions",
        ),
        None => errors.immutable(status, old.status()),
    }
}

fn validate_issued(
    status: PodCertificateRequestStatus<'_>,
    spec: PodCertificateRequestSpec<'_>,
    errors: &mut FieldErrors,
) {
    let chain = status.certificate_chain();
    if chain.len() > MAX_CHAIN_BYTES {
        return errors.too_long(chain, MAX_CHAIN_BYTES);
    }
    let certificates = pem::blocks(chain.as_bytes()).map(|block| {
        Certificate::from_der(&block.der)
            .ok()
            .filter(|_| block.label == "CERTIFICATE")
    });
    let certificates: Vec<Certificate> = certificates.collect::<Option<_>>().unwrap_or_default();
    let Some(leaf) = certificates.first() else {
        return errors.invalid(chain, chain, "must be one or more PEM certificates");
    };
    let has_odd_name = leaf
        .names()
        .dns
        .iter()
        .any(|name| name.split('.').any(str::is_empty))
        || leaf
            .names()
            .emails
            .iter()
            .any(|address| !address.contains('@'));
    if has_odd_name || leaf.key.is_none() || leaf.key != public_key(spec) {
        return errors.invalid(
            chain,
            chain,
            "the first certificate must be for the requested key, and have well-formed names",
        );
    }
    let times = [
        status.not_before(),
        status.not_after(),
        status.begin_refresh_at(),
    ];
    let [Some(start), Some(end), Some(refresh)] =
        times.map(|time| errors.require_set(time)?.opt().map(Time::unix))
    else {
        return;
    };
    if start != leaf.not_before || (start - Time::now().unix()).abs() > 5 * MINUTE {
        errors.invalid(
            times[0],
            times[0],
            "must be that of the certificate, and within 5 minutes of now",
        );
    } else if end != leaf.not_after {
        errors.invalid(times[1], times[1], "must be that of the certificate");
    } else if !(60 * MINUTE..=spec.max_expiration_seconds().get()).contains(&(end - start)) {
        errors.invalid(
            chain,
            end - start,
            "the certificate must last between an hour and maxExpirationSeconds",
        );
    } else if !(start + 10 * MINUTE..=end - 10 * MINUTE).contains(&refresh) {
        errors.invalid(
            times[2],
            times[2],
            "must be at least 10 minutes from both notBefore and notAfter",
        );
    }
}
