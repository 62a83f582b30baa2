//! Edits of a good chain and of a good request are read or refused, and none that changes what was
//! signed is accepted. The input says where to edit, so no corpus is needed.

#![no_main]

use std::sync::LazyLock;

use pintle_crypto::keys::PublicKey;
use pintle_crypto::x509::{Certificate, SigningRequest, Usage, verify_chain};
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DnType, GeneralSubtree, IsCa, Issuer,
    KeyPair, NameConstraints, SanType,
};

const NOW: i64 = 1_800_000_000;

/// A leaf, its intermediate, their root and a request, with every extension that is read.
static GOOD: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| {
    let params = |name: &str, is_ca| {
        let mut params = CertificateParams::new(["a.test".into(), "10.0.0.1".into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.subject_alt_names.extend([
            SanType::URI("spiffe://a.test/b".try_into().unwrap()),
            SanType::Rfc822Name("b@a.test".try_into().unwrap()),
        ]);
        params
            .extended_key_usages
            .push(rcgen::ExtendedKeyUsagePurpose::ClientAuth);
        let extension = |number, value: &[u8]| {
            CustomExtension::from_oid_content(&[2, 5, 29, number], value.into())
        };
        params
            .custom_extensions
            .push(extension(32, b"\x30\x06\x30\x04\x06\x02\x2a\x01"));
        if is_ca {
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(1));
            params.key_usages.push(rcgen::KeyUsagePurpose::KeyCertSign);
            params.name_constraints = Some(NameConstraints {
                permitted_subtrees: vec![
                    GeneralSubtree::DnsName("test".into()),
                    GeneralSubtree::Rfc822Name("a.test".into()),
                ],
                excluded_subtrees: vec![GeneralSubtree::IpAddress("192.0.2.0/24".parse().unwrap())],
            });
            params.custom_extensions.extend([
                extension(33, b"\x30\x0a\x30\x08\x06\x02\x2a\x02\x06\x02\x2a\x03"),
                extension(36, b"\x30\x03\x80\x01\x00"),
            ]);
        }
        (params, KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap())
    };
    let [root, middle, leaf] = [
        params("root", true),
        params("middle", true),
        params("leaf", false),
    ];
    let issued = |(params, key): &(CertificateParams, KeyPair),
                  by: &(CertificateParams, KeyPair)| {
        params
            .signed_by(key, &Issuer::from_params(&by.0, &by.1))
            .unwrap()
            .der()
            .to_vec()
    };
    let request = leaf.0.serialize_request(&leaf.1).unwrap().der().to_vec();
    [
        issued(&leaf, &middle),
        issued(&middle, &root),
        issued(&root, &root),
        request,
    ]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = (
        Certificate::from_der(input),
        SigningRequest::from_der(input),
        PublicKey::from_der(input),
    );
    let mut edited = GOOD.clone();
    for &[which, place, byte] in input.as_chunks().0 {
        let der = &mut edited[usize::from(which & 3)];
        let place = (usize::from(which >> 2) << 8 | usize::from(place)) % der.len();
        der[place] = byte;
    }
    let is_intact = |range: std::ops::Range<usize>| edited[range.clone()] == GOOD[range];
    assert_eq!(
        SigningRequest::from_der(&edited[3]).is_ok(),
        is_intact(3..4)
    );

    let Ok(chain) =
        Result::<Vec<_>, _>::from_iter(edited[..3].iter().map(|der| Certificate::from_der(der)))
    else {
        return assert!(!is_intact(0..3));
    };
    let _ = chain[0].check_host("a.test");
    // A root is trusted as it stands, so its edits try the rules and not the signatures.
    let is_accepted = verify_chain(&chain[..2], &chain[2..], Usage::Client, NOW).is_ok();
    assert!(if is_accepted {
        is_intact(0..2)
    } else {
        !is_intact(0..3)
    });
});
