//! Reads the Secrets that hold tokens.

use pintle_value::Value;

/// One entry of a Secret; empty if it is missing or is not text.
pub(crate) fn secret_text(secret: &Value, key: &str) -> String {
    pintle_net::decode_base64(&secret["data"][key])
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .unwrap_or_default()
}
