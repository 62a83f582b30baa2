//! Signed JSON Web Tokens. Only asymmetric algorithms exist here, so `none` and HMAC confusion cannot.

mod fetched;
mod keys;
mod text;

pub(crate) use fetched::{FetchedKeys, KeyRing};
pub(crate) use keys::{ALGORITHMS, SigningKey, TokenKey};
use pintle_net::JsonShape;
use pintle_value::{Value, json, value};
pub(crate) use text::{decode, encode};

const HEADER: JsonShape = JsonShape::Object(&[("alg", JsonShape::Text), ("kid", JsonShape::Text)]);

/// A token that has been split and parsed, but not verified.
pub(crate) struct Jwt<'a> {
    header: Value,
    /// Not to be believed before [`Jwt::is_signed_by`].
    pub claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    /// `None` unless it has the compact form.
    pub fn parse(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let object = |part| {
            json::parse(&decode(part)?)
                .ok()
                .filter(|value| value.as_object().is_some())
        };
        // No extension is understood, so a token that insists on one is not valid.
        let header = object(header)
            .filter(|header| header["crit"].is_null() && HEADER.check(header).is_ok())?;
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

    pub fn issuer(&self) -> &str {
        self.claims["iss"].text()
    }

    /// Whether the token names this key, or names none.
    pub fn may_be_by(&self, key: &TokenKey) -> bool {
        ["", &key.id].contains(&self.header["kid"].text())
    }

    /// Whether this key signed it, and is the one that it names, if it names any.
    pub fn is_signed_by(&self, key: &TokenKey) -> bool {
        self.may_be_by(key)
            && key.verifies(self.algorithm(), self.signed.as_bytes(), &self.signature)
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
