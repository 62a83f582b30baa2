//! Any bytes are blocks or are skipped, and writing the blocks out again changes nothing.

#![no_main]

use pintle_crypto::keys::PrivateKey;
use pintle_crypto::pem::{blocks, encode};
use pintle_crypto::x509::{Certificate, SigningRequest};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let contents = |text: &[u8]| Vec::from_iter(blocks(text).map(|block| (block.label, block.der)));
    let found = contents(text);
    let written: String = found
        .iter()
        .map(|(label, der)| encode(label, der))
        .collect();
    assert_eq!(contents(written.as_bytes()), found);

    let _ = (Certificate::from_pem(text), PrivateKey::from_pem(text));
    // What admission judges is the first block, which is the one that a signer takes.
    if let Ok(request) = SigningRequest::from_pem(text) {
        assert_eq!(
            SigningRequest::from_der(&found[0].1).unwrap().subject,
            request.subject
        );
    }
});
