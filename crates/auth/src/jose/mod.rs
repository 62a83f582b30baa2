//! Signed JSON Web Tokens. Only asymmetric algorithms exist here, so `none` and HMAC confusion cannot.

mod keys;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
pub(crate) use keys::{ALGORITHMS, PublicKey, SigningKey};
use pintle_value::{Value, json, value};

/// A token that has been split and parsed, but not verified.
pub(crate) struct Jwt<'a> {
    header: Value,
    /// Not to be believed before [`Jwt::is_signed_by`].
    pub claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let object = |part| {
            json::parse(&decode(part)?)
                .ok()
                .filter(|value| value.as_object().is_some())
        };
        // No extension is understood, so a token that insists on one is not valid.
        let header = object(header).filter(|header| header["crit"].is_null())?;
        Some(Self {
            header,
            claims: object(claims)?,
            signed,
            signature: decode(signature)?,
        })
    }

    pub fn algorithm(&self) -> &str {
        self.header["alg"].text()
    }

    pub fn key_id(&self) -> &str {
        self.header["kid"].text()
    }

    pub fn issuer(&self) -> &str {
        self.claims["iss"].text()
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        key.verifies(self.algorithm(), self.signed.as_bytes(), &self.signature)
    }
}

/// A claim that may be one string or a list of them; `None` if it is anything else.
pub(crate) fn strings(claim: &Value) -> Option<Vec<&str>> {
    match claim {
        Value::Null => Some(Vec::new()),
        _ => claim
            .as_array()
            .unwrap_or(std::slice::from_ref(claim))
            .iter()
            .map(Value::as_str)
            .collect(),
    }
}

/// A claim in seconds since the epoch, if it is there.
pub(crate) fn seconds(claims: &Value, name: &str) -> Result<Option<i64>, String> {
    match &claims[name] {
        Value::Null => Ok(None),
        claim => match claim
            .as_i64()
            .or(claim.as_f64().map(|seconds| seconds as i64))
        {
            None => Err(format!("the {name} claim is not a number")),
            seconds => Ok(seconds),
        },
    }
}

pub(crate) fn sign(key: &SigningKey, claims: &Value) -> Option<String> {
    let header = value!({"alg": key.public.algorithm(), "kid": &key.public.id});
    let signed = format!(
        "{}.{}",
        encode(json::to_vec(&header)),
        encode(json::to_vec(claims))
    );
    Some(format!("{signed}.{}", encode(key.sign(signed.as_bytes())?)))
}

pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}
