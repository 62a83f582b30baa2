use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;

use super::{Cipher, Encryption, Keyring, key_name};
use crate::ENCRYPTED;

fn parse(resources: &str, providers: &[&str]) -> Result<Encryption, String> {
    let spell = |provider: &&str| match provider.split_once(' ') {
        _ if provider.contains(':') => provider.to_string(),
        Some((kind, name)) => format!(
            "{kind}: {{keys: [{{name: {name}, secret: {}}}]}}",
            STANDARD.encode(name.repeat(if name == "short" { 1 } else { 32 / name.len() }))
        ),
        None => format!("{provider}: {{}}"),
    };
    let providers = providers.iter().map(spell).collect::<Vec<_>>().join("}, {");
    let text = format!(
        "{{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration,
          resources: [{{resources: [{resources}], providers: [{{{providers}}}]}}]}}"
    );
    Encryption::parse(
        &pintle_net::parse_config(text.as_bytes())?,
        &Encryption::default(),
    )
}

fn cipher(providers: &[&str]) -> Cipher {
    Keyring::new(parse("secrets", providers).unwrap(), "/registry/".into()).cipher("", "secrets")
}

fn seal(cipher: &Cipher, plain: &Bytes) -> Bytes {
    cipher.seal("secrets/", "a/b", plain, false).unwrap().bytes
}

/// The plain bytes, and whether a write would use another key.
fn open(providers: &[&str], stored: &Bytes) -> Option<(Bytes, bool)> {
    let cipher = cipher(providers);
    let (plain, mark) = cipher.open("secrets/a/b", stored.clone());
    (!plain.starts_with(ENCRYPTED)).then(|| (plain, mark != cipher.key_mark()))
}

#[test]
fn keys_rotate() {
    let plain = Bytes::from("k8s\0a password");
    for kind in ["aescbc", "aesgcm", "secretbox"] {
        let (old, new) = (&*format!("{kind} a"), &*format!("{kind} b"));
        let sealed = seal(&cipher(&[old]), &plain);
        assert!(
            sealed.starts_with(format!("k8s:enc:{kind}:v1:a:").as_bytes())
                && !sealed.ends_with(b"password")
        );
        assert_eq!(key_name(&sealed), Some(format!("{kind}:a")));
        assert_eq!(open(&[old, new], &sealed), Some((plain.clone(), false)));
        assert_eq!(open(&[new, old], &sealed), Some((plain.clone(), true)));
        assert_eq!(open(&[new, "identity"], &sealed), None);
        assert_eq!(
            open(&[new, "identity"], &plain),
            Some((plain.clone(), true))
        );
        assert_eq!(open(&[new], &plain), None);
    }
}

#[test]
fn aes_keys_may_have_24_bytes() {
    for provider in ["aescbc twelve-bytes", "aesgcm twelve-bytes"] {
        let plain = Bytes::from("text");
        assert_eq!(
            open(&[provider], &seal(&cipher(&[provider]), &plain)),
            Some((plain, false))
        );
    }
}

#[test]
fn reads_what_kube_apiserver_encrypted() {
    for line in include_str!("written-by-kube-apiserver.txt").lines() {
        let [kind, key, stored] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let (plain, _) =
            cipher(&[&format!("{kind} a")]).open(key, STANDARD.decode(stored).unwrap().into());
        assert!(plain.starts_with(b"k8s\0"), "{kind}");
    }
}

#[test]
fn gcm_binds_a_value_to_its_key() {
    let cipher = cipher(&["aesgcm a"]);
    let sealed = seal(&cipher, &Bytes::from("text"));
    assert!(cipher.open("secrets/a/c", sealed).0.starts_with(ENCRYPTED));
}

#[test]
fn wildcards_choose_resources() {
    let encryption = parse("'*.apps', secrets", &["aescbc a"]).unwrap();
    let resources = [
        ("apps", "deployments"),
        ("", "secrets"),
        ("", "pods"),
        ("x.io", "secrets"),
    ];
    assert_eq!(
        resources.map(|(group, resource)| encryption.covers(group, resource)),
        [true, true, false, false]
    );
}

#[test]
fn mistakes_name_the_field() {
    let kms = |rest: &str| format!("kms: {{apiVersion: v2, name: a, endpoint: 'unix:///a'{rest}}}");
    for (resources, provider, expected) in [
        ("secrets", "kms", "providers[0].kms.apiVersion must be v2"),
        (
            "secrets",
            &kms(", cachesize: 1"),
            "kms.cachesize is not supported",
        ),
        ("secrets", &kms(", timeout: 0s"), "kms.timeout must be"),
        (
            "secrets",
            &kms("").replace("unix", "tcp"),
            "kms.endpoint must be",
        ),
        (
            "secrets",
            "secretbox short",
            "secretbox.keys[0].secret must be 32 bytes",
        ),
        (
            "secrets",
            "aes",
            "unknown field \"resources[0].providers[0].aes\"",
        ),
        ("secrets", "identity: {keys: []}", "unknown field"),
        (
            "'*.*', secrets",
            "identity",
            "resources[1]: \"secrets\" is masked",
        ),
        ("secrets, '*.'", "identity", "repeats or overlaps"),
        ("events.events.k8s.io", "identity", "list \"events\""),
        ("", "identity", "resources[0].resources is required"),
    ] {
        let error = parse(resources, &[provider]).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}
