//! Chains and requests of every shape.

use proptest::prelude::*;
use rcgen::ExtendedKeyUsagePurpose::{Any, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DnType, DnValue, GeneralSubtree, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, NameConstraints, SanType, date_time_ymd,
};

use super::*;
use crate::asn1::{self, BIT_STRING, CONSTRUCTED, Elements, INTEGER, OID, SEQUENCE, SET};
use crate::keys::{Curve, Hash, PrivateKey, PublicKey, Scheme};
use crate::pem;

type Edit = fn(&mut CertificateParams);

const NOW: i64 = 1_800_000_000;
const CA: Edit = |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
const LAST_CA: Edit = |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
const NO_CA: Edit = |params| params.is_ca = IsCa::ExplicitNoCa;
const EXPIRED: Edit = |params| params.not_after = date_time_ymd(2001, 1, 1);
const EARLY: Edit = |params| params.not_before = date_time_ymd(2999, 1, 1);
const FOR_EVER: Edit = |params| params.not_after = date_time_ymd(9999, 12, 31);
const ANY_USE: Edit = |params| params.extended_key_usages = vec![Any];
const FOR_SERVERS: Edit = |params| params.extended_key_usages = vec![ServerAuth];
const NO_SIGNING: Edit = |params| params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
const UNKNOWN: Edit = |params| critical(params, &[1, 2, 3, 4], &[5, 0]);
const NEEDS_POLICY: Edit = |params| critical(params, &[2, 5, 29, 36], &[0x30, 3, 0x80, 1, 0]);
const ANY_POLICY: Edit = |params| policy(params, b"\x55\x1d\x20\x00");
const RED: Edit = |params| policy(params, b"\x2a\x01");
const BLUE: Edit = |params| policy(params, b"\x2a\x02");
const RED_IS_BLUE: Edit = |params| {
    critical(
        params,
        &[2, 5, 29, 33],
        b"\x30\x0a\x30\x08\x06\x02\x2a\x01\x06\x02\x2a\x02",
    )
};
const ONLY_TEST: Edit = |params| constrain(params, &["test"], &["secret.test"]);
const ONLY_OTHER: Edit = |params| constrain(params, &["other"], &[]);
const ONLY_TEST_URIS: Edit = |params| {
    critical(
        params,
        &[2, 5, 29, 30],
        b"\x30\x0a\xa0\x08\x30\x06\x86\x04test",
    )
};

fn critical(params: &mut CertificateParams, oid: &[u64], value: &[u8]) {
    let mut extension = CustomExtension::from_oid_content(oid, value.into());
    extension.set_criticality(true);
    params.custom_extensions.push(extension);
}

fn policy(params: &mut CertificateParams, oid: &[u8]) {
    let policy = asn1::write(SEQUENCE, &[&asn1::write(OID, &[oid])]);
    critical(params, &[2, 5, 29, 32], &asn1::write(SEQUENCE, &[&policy]));
}

fn constrain(params: &mut CertificateParams, permitted: &[&str], excluded: &[&str]) {
    let trees = |names: &[&str]| {
        let tree = |name: &&str| GeneralSubtree::DnsName(name.to_string());
        names.iter().map(tree).collect()
    };
    params.name_constraints = Some(NameConstraints {
        permitted_subtrees: trees(permitted),
        excluded_subtrees: trees(excluded),
    });
}

fn dns(params: &mut CertificateParams, name: &str) {
    params.subject_alt_names = vec![SanType::DnsName(name.try_into().unwrap())];
}

fn uri(params: &mut CertificateParams, uri: &str) {
    params.subject_alt_names = vec![SanType::URI(uri.try_into().unwrap())];
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

/// Certificates that each issue the next, returned leaf first.
fn issue(levels: &[&[Edit]]) -> Vec<Certificate> {
    let (mut chain, mut issuer) = (Vec::new(), None);
    for (level, edits) in levels.iter().enumerate() {
        let (mut params, key) = (
            CertificateParams::new(["a.test".into()]).unwrap(),
            new_key(),
        );
        params
            .distinguished_name
            .push(DnType::CommonName, level.to_string());
        edits.iter().for_each(|edit| edit(&mut params));
        let made = match &issuer {
            Some(issuer) => params.signed_by(&key, issuer),
            None => params.self_signed(&key),
        };
        chain.insert(0, Certificate::from_der(made.unwrap().der()).unwrap());
        issuer = Some(Issuer::new(params, key));
    }
    chain
}

#[track_caller]
fn check(levels: &[&[Edit]], expected: &str) {
    let chain = issue(levels);
    let (presented, root) = chain.split_at(chain.len() - 1);
    match verify_chain(presented, root, Usage::Client, NOW) {
        Ok(()) => assert_eq!(expected, "ok"),
        Err(why) => assert!(expected != "ok" && why.contains(expected), "{why}"),
    }
}

#[test]
fn every_certificate_of_a_chain_is_held_to_its_limits() {
    for (edit, expected) in [
        (FOR_EVER, "ok"),
        (ANY_USE, "ok"),
        (ANY_POLICY, "ok"),
        (EXPIRED, "is after 2001"),
        (EARLY, "is before 2999"),
        (FOR_SERVERS, "incompatible key usage"),
        (UNKNOWN, "unhandled critical extension"),
    ] {
        check(&[&[CA, edit], &[CA], &[]], expected);
        check(&[&[CA], &[CA, edit], &[]], expected);
        check(&[&[CA], &[CA], &[edit]], expected);
    }
}

#[test]
fn only_authorities_issue() {
    check(&[&[CA], &[CA]], "ok");
    check(&[&[LAST_CA], &[CA]], "ok");
    for unfit in [&[][..], &[NO_CA], &[CA, NO_SIGNING]] {
        check(&[unfit, &[]], "may not sign");
        check(&[&[CA], unfit, &[]], "may not sign");
    }
    check(&[&[LAST_CA], &[CA], &[]], "too many intermediates");
    check(&[&[CA], &[LAST_CA], &[CA], &[]], "too many intermediates");
}

#[test]
fn a_path_is_found_by_signatures_in_any_order() {
    let [ours, theirs] = [0; 2].map(|_| issue(&[&[CA], &[CA], &[CA], &[]]));
    let verify = |presented: &[&Certificate], roots: &[&Certificate]| {
        let owned = |list: &[&Certificate]| list.iter().copied().cloned().collect::<Vec<_>>();
        verify_chain(&owned(presented), &owned(roots), Usage::Client, NOW).is_ok()
    };
    assert!(verify(
        &[&ours[0], &theirs[1], &ours[2], &ours[1]],
        &[&theirs[3], &ours[3]]
    ));
    assert!(verify(&[&ours[0]], &[&ours[0]]));
    assert!(!verify(&[&ours[0], &ours[1]], &[&ours[3]]));
    assert!(!verify(
        &[&theirs[0], &theirs[1], &theirs[2], &theirs[3]],
        &[&ours[3]]
    ));
    assert!(!verify(&[&theirs[0], &ours[1], &ours[2]], &[&ours[3]]));
}

#[test]
fn names_stay_within_constraints() {
    let refused = "not authorized to sign for this name";
    let cases: [(Edit, Edit, &str); 9] = [
        (ONLY_TEST, |params| dns(params, "A.Test"), "ok"),
        (ONLY_TEST, |params| dns(params, "attest"), refused),
        (ONLY_TEST, |params| dns(params, "a.secret.test"), refused),
        (ONLY_TEST, |params| dns(params, "*.test"), refused),
        (ONLY_OTHER, |params| uri(params, "spiffe://a.test/b"), "ok"),
        (
            ONLY_TEST_URIS,
            |params| uri(params, "spiffe://a.test:1/b"),
            "ok",
        ),
        (
            ONLY_TEST_URIS,
            |params| uri(params, "spiffe://a.test@other/b"),
            refused,
        ),
        (
            ONLY_TEST_URIS,
            |params| uri(params, "spiffe://10.0.0.1/b"),
            refused,
        ),
        (ONLY_TEST_URIS, |params| uri(params, "urn:test"), refused),
    ];
    for (constraint, name, expected) in cases {
        check(&[&[CA, constraint], &[name]], expected);
        check(&[&[CA], &[CA, constraint], &[name]], expected);
    }
    check(
        &[&[CA, ONLY_OTHER], &[CA], &[|params| dns(params, "other")]],
        refused,
    );
}

#[test]
fn a_required_policy_must_run_through_the_chain() {
    for (middle, leaf, expected) in [
        (&[CA, NEEDS_POLICY][..], &[][..], "policies"),
        (&[CA, NEEDS_POLICY], &[RED], "policies"),
        (&[CA, NEEDS_POLICY, RED], &[RED], "ok"),
        (&[CA, NEEDS_POLICY, RED], &[BLUE], "policies"),
        (&[CA, NEEDS_POLICY, RED], &[ANY_POLICY], "ok"),
        (&[CA, NEEDS_POLICY, ANY_POLICY], &[BLUE], "ok"),
        (&[CA, NEEDS_POLICY, RED, RED_IS_BLUE], &[BLUE], "ok"),
        (&[CA, NEEDS_POLICY, RED, RED_IS_BLUE], &[RED], "policies"),
        (&[CA, RED], &[BLUE], "ok"),
    ] {
        check(&[&[CA], middle, leaf], expected);
    }
}

#[test]
fn a_host_is_matched_by_alternative_names_alone() {
    let names: Edit = |params| {
        let names = ["*.apps.test", "Plain.test", "10.0.0.1"].map(String::from);
        params.subject_alt_names = CertificateParams::new(names).unwrap().subject_alt_names;
    };
    let leaf = issue(&[&[names]]).remove(0);
    for host in ["a.apps.test", "plain.test.", "10.0.0.1", "::ffff:10.0.0.1"] {
        assert_eq!(leaf.check_host(host), Ok(()));
    }
    for host in [
        "apps.test",
        "a.b.apps.test",
        ".apps.test",
        "10.0.0.2",
        "0",
        "",
    ] {
        assert!(leaf.check_host(host).is_err(), "{host}");
    }
}

#[test]
fn subjects_are_read_in_each_encoding() {
    let spelt: Edit = |params| {
        let name = &mut params.distinguished_name;
        name.push(
            DnType::CommonName,
            DnValue::TeletexString("a@b".try_into().unwrap()),
        );
        name.push(
            DnType::OrganizationName,
            DnValue::BmpString("zoë".try_into().unwrap()),
        );
        name.push(DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]), "7");
    };
    let subject = issue(&[&[spelt]]).remove(0).subject;
    assert_eq!(subject.common_name(), "a@b");
    assert!(subject.organizations().eq(["zoë"]) && subject.user_uids().eq(["7"]));
}

fn p521_key() -> PrivateKey {
    let secret = p521::SecretKey::from_slice(&[1; 66]).unwrap();
    let text = pem::encode("EC PRIVATE KEY", &secret.to_sec1_der().unwrap());
    PrivateKey::from_pem(text.as_bytes()).unwrap()
}

/// A request with SHA-512 and a P-521 key, whose subject has these sets of attributes.
fn request_for(sets: &[&[u8]]) -> String {
    let (key, subject) = (p521_key(), asn1::write(SEQUENCE, sets));
    let fields: [&[u8]; 4] = [
        &[INTEGER, 1, 0],
        &subject,
        &key.public().to_der(),
        &[CONSTRUCTED, 0],
    ];
    let content = asn1::write(SEQUENCE, &fields);
    let signature = asn1::write(BIT_STRING, &[&[0], &key.sign(&content).unwrap().1]);
    let algorithm = b"\x30\x0a\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x04";
    pem::encode(
        "CERTIFICATE REQUEST",
        &asn1::write(SEQUENCE, &[&content, algorithm, &signature]),
    )
}

#[test]
fn nothing_in_a_requested_subject_hides_what_follows_it() {
    let group = b"\x31\x0a\x30\x08\x06\x03\x55\x04\x0a\x0c\x01g";
    let read = |before: &[u8]| SigningRequest::from_pem(request_for(&[before, group]).as_bytes());
    assert!(read(&[SET, 0]).unwrap().subject.organizations().eq(["g"]));
    assert!(read(b"\x31\x02\x30\x00").is_err());
}

#[test]
fn a_request_must_be_signed_by_its_key() {
    let params = CertificateParams::new(["a.test".into()]).unwrap();
    let mut der = params.serialize_request(&new_key()).unwrap().der().to_vec();
    assert_eq!(
        SigningRequest::from_der(&der).unwrap().names.dns,
        ["a.test"]
    );
    let at = der.windows(6).position(|part| part == b"a.test").unwrap();
    der[at] = b'b';
    assert!(
        SigningRequest::from_der(&der)
            .unwrap_err()
            .contains("signature")
    );
}

#[test]
fn any_digest_goes_with_any_curve() {
    use p256::ecdsa::signature::hazmat::PrehashSigner;
    let key = p256::ecdsa::SigningKey::from_slice(&[1; 32]).unwrap();
    let digest = crate::backend::digest::digest(&crate::backend::digest::SHA512, b"text");
    let signature: p256::ecdsa::Signature = key.sign_prehash(digest.as_ref()).unwrap();
    let signature = Curve::P256.signature_to_der(&signature.to_bytes()).unwrap();
    let point = key.verifying_key().to_sec1_point(false).as_bytes().to_vec();
    let public = PublicKey::ecdsa(Curve::P256, point).unwrap();
    assert!(public.verifies(Scheme::Ecdsa(Hash::Sha512), b"text", &signature));
    assert!(!public.verifies(Scheme::Ecdsa(Hash::Sha512), b"test", &signature));

    let key = p521::ecdsa::SigningKey::from_slice(&[1; 66]).unwrap();
    let digest = [&[0; 34][..], &crate::sha256(b"text")].concat();
    let signature: p521::ecdsa::Signature = key.sign_prehash(&digest[2..]).unwrap();
    let signature = Curve::P521.signature_to_der(&signature.to_bytes()).unwrap();
    assert!(
        p521_key()
            .public()
            .verifies(Scheme::Ecdsa(Hash::Sha256), b"text", &signature)
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]
    #[test]
    fn a_changed_bit_never_verifies(at in any::<prop::sample::Index>(), bit in 0..8_u8) {
        let chain = issue(&[&[CA], &[RED]]);
        let mut der = chain[0].der().to_vec();
        *at.get_mut(&mut der) ^= 1_u8 << bit;
        if let Ok(changed) = Certificate::from_der(&der) {
            prop_assert!(verify_chain(&[changed], &chain[1..], Usage::Client, NOW).is_err());
        }
    }

    #[test]
    fn written_elements_are_read_back(body in prop::collection::vec(any::<u8>(), 0..700)) {
        let written = asn1::write(SEQUENCE, &[&body]);
        prop_assert_eq!(Elements::inside(SEQUENCE, &written).unwrap().0, body);
    }
}
