//! The types of a document's fields, checked as Go's decoder checks them.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use pintle_value::Value;

/// What a value must be. As in Go, `null` passes for anything, and unknown fields are ignored.
#[derive(Clone, Copy, Debug)]
pub enum JsonShape {
    /// Anything.
    Any,
    /// A string.
    Text,
    /// A boolean.
    Flag,
    /// A whole number that fits 32 bits.
    Int32,
    /// A string of base64.
    Bytes,
    /// A list of these.
    List(&'static JsonShape),
    /// An object with any keys, and these as values.
    Map(&'static JsonShape),
    /// An object whose known fields have these shapes.
    Object(&'static [(&'static str, JsonShape)]),
}

impl JsonShape {
    /// A `Status`.
    pub const STATUS: Self = Self::Object(&[
        ("apiVersion", Self::Text),
        ("kind", Self::Text),
        ("metadata", Self::Object(&[])),
        ("status", Self::Text),
        ("message", Self::Text),
        ("reason", Self::Text),
        ("code", Self::Int32),
        (
            "details",
            Self::Object(&[
                ("name", Self::Text),
                ("group", Self::Text),
                ("kind", Self::Text),
                ("uid", Self::Text),
                ("retryAfterSeconds", Self::Int32),
                (
                    "causes",
                    Self::List(&Self::Object(&[
                        ("reason", Self::Text),
                        ("message", Self::Text),
                        ("field", Self::Text),
                    ])),
                ),
            ]),
        ),
    ]);

    /// The error names the first field at fault, and never quotes its value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.fault(value).map_or(Ok(()), |(path, expected)| {
            let path = path.strip_prefix('.').unwrap_or("the document");
            Err(format!("{path} must be {expected}"))
        })
    }

    fn fault(&self, value: &Value) -> Option<(String, &'static str)> {
        let (fits, expected) = match self {
            _ if value.is_null() => return None,
            Self::Any => return None,
            Self::Text => (value.as_str().is_some(), "a string"),
            Self::Flag => (value.as_bool().is_some(), "true or false"),
            Self::Int32 => (
                matches!(value, Value::Int(number) if i32::try_from(*number).is_ok()),
                "a whole number",
            ),
            Self::Bytes => (decode_base64(value).is_some(), "base64"),
            Self::List(_) => (value.as_array().is_some(), "a list"),
            Self::Map(_) | Self::Object(_) => (value.as_object().is_some(), "an object"),
        };
        let in_field = |name: &str, shape: &Self| {
            let (path, expected) = shape.fault(&value[name])?;
            Some((format!(".{}{path}", name.escape_debug()), expected))
        };
        match self {
            _ if !fits => Some((String::new(), expected)),
            Self::List(shape) => value
                .items()
                .iter()
                .enumerate()
                .find_map(|(position, item)| {
                    let (path, expected) = shape.fault(item)?;
                    Some((format!("[{position}]{path}"), expected))
                }),
            Self::Map(shape) => value
                .fields()
                .iter()
                .find_map(|(name, _)| in_field(name, shape)),
            Self::Object(fields) => fields
                .iter()
                .find_map(|(name, shape)| in_field(name, shape)),
            _ => None,
        }
    }
}

/// The bytes of a JSON field, as Go reads them: base64, perhaps in lines, or a list of numbers.
pub fn decode_base64(field: &Value) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    match field.as_array() {
        _ if field.is_null() => Some(Vec::new()),
        Some(numbers) => numbers
            .iter()
            .map(|number| number.as_i64()?.try_into().ok())
            .collect(),
        None => LENIENT
            .decode(field.as_str()?.replace(['\r', '\n'], ""))
            .ok(),
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::value;

    use super::*;

    #[test]
    fn a_fault_is_named_by_its_path() {
        for (status, expected) in [
            (value!({"code": 403, "reason": null, "other": 1}), Ok(())),
            (value!({"code": "403"}), Err("code must be a whole number")),
            (
                value!({"details": {"causes": [{}, {"field": 1}]}}),
                Err("details.causes[1].field must be a string"),
            ),
            (value!("Failure"), Err("the document must be an object")),
        ] {
            assert_eq!(
                JsonShape::STATUS.check(&status),
                expected.map_err(String::from)
            );
        }
        assert_eq!(decode_base64(&"W1\r\n0=\n".into()).unwrap(), b"[]");
        assert_eq!(decode_base64(&"W1 0=".into()), None);
    }
}
