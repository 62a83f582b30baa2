//! No token is signed by a key whose private half nobody has, whatever its header says, and no
//! published key can crash the check.

#![no_main]

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jose::{Jwt, TokenKey};
use pintle_value::{json, value};

#[allow(unused, reason = "only what reads strangers' bytes is fuzzed")]
#[path = "../../crates/auth/src/jose/mod.rs"]
mod jose;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = str::from_utf8(input).map(Jwt::parse);
    let mut parts = input.splitn(4, |byte| *byte == b'\n');
    let [header, claims, jwk, signature] = [0; 4].map(|_| parts.next().unwrap_or_default());
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let number = |length: usize| {
        encode(&Vec::from_iter(
            signature.iter().copied().chain([0xc5]).cycle().take(length),
        ))
    };
    let keys = [
        json::parse(jwk).unwrap_or_default(),
        value!({"kty": "RSA", "n": number(256), "e": "AQAB"}),
        value!({"kty": "EC", "crv": "P-256", "x": number(32), "y": number(32)}),
        value!({"kty": "EC", "crv": "P-521", "x": number(66), "y": number(66)}),
    ];
    // Half of the time the header is one that gets as far as the signature.
    let algorithms = ["RS256", "PS384", "ES256", "ES512", "HS256", "none"];
    let plain = value!({"alg": algorithms[input.len() / 2 % algorithms.len()]}).to_string();
    let (header, claims) = if input.len() % 2 == 0 {
        (header, claims)
    } else {
        (plain.as_bytes(), &b"{}"[..])
    };
    let token = [header, claims, signature].map(encode).join(".");
    if let Some(jwt) = Jwt::parse(&token) {
        assert!(
            !keys
                .iter()
                .filter_map(TokenKey::from_jwk)
                .any(|key| jwt.is_signed_by(&key))
        );
    }
});
