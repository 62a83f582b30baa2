//! YAML and JSON configuration files.

use std::path::Path;

use pintle_value::{Value, yaml};

use crate::error::ConfigError;

/// Reads a YAML or JSON file that holds one object.
pub fn read_config(path: &Path) -> Result<Value, ConfigError> {
    let bytes = std::fs::read(path).map_err(|error| ConfigError::in_file(path, error))?;
    parse_config(&bytes).map_err(|problem| ConfigError::in_file(path, problem))
}

/// Parses the contents of such a file. A repeated key is a mistake.
pub fn parse_config(bytes: &[u8]) -> Result<Value, String> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    match yaml::parse_strict(bytes).map_err(|error| error.to_string())? {
        config @ Value::Object(_) => Ok(config),
        Value::Null => Err("the file is empty".into()),
        other => Err(format!("expected an object, found {}", other.type_name())),
    }
}

/// Checks that `object`, found at the path `at`, has only known fields, each of the right type.
///
/// A field is written as its name and a suffix for its type: none for a string, `?` for a boolean,
/// `#` for a number, `{}` for an object, `[]` for a list of strings and `[{}]` for a list of objects.
/// A misspelt or mistyped field would otherwise read as absent, which can weaken a security setting.
pub fn check_fields(object: &Value, at: &str, fields: &[&str]) -> Result<(), String> {
    let path = |name: &str| {
        if at.is_empty() {
            name.to_owned()
        } else {
            format!("{at}.{name}")
        }
    };
    for (name, value) in object.fields().iter() {
        let mut suffixes = fields.iter().filter_map(|field| field.strip_prefix(name));
        let Some(suffix) = suffixes.find(|suffix| !suffix.starts_with(char::is_alphanumeric))
        else {
            return Err(format!("unknown field {:?}", path(name)));
        };
        let all =
            |test: fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().all(test));
        let (fits, expected) = match suffix {
            "?" => (value.as_bool().is_some(), "true or false"),
            "#" => (value.as_i64().is_some(), "a whole number"),
            "{}" => (value.as_object().is_some(), "an object"),
            "[]" => (all(|item| item.as_str().is_some()), "a list of strings"),
            "[{}]" => (all(|item| item.as_object().is_some()), "a list of objects"),
            "" => (value.as_str().is_some(), "a string"),
            _ => return Err(format!("unknown field {:?}", path(name))),
        };
        if !fits && !value.is_null() {
            return Err(format!("{} must be {expected}", path(name)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_name_the_field() {
        let check = |text: &str| {
            check_fields(
                &parse_config(text.as_bytes())?,
                "spec",
                &["users[]", "user", "on?"],
            )
        };
        assert_eq!(check("\u{feff}user: a\r\n\r\nusers: [b]\r\n"), Ok(()));
        assert_eq!(check("use: a"), Err("unknown field \"spec.use\"".into()));
        assert_eq!(
            check("users: a"),
            Err("spec.users must be a list of strings".into())
        );
        assert_eq!(check(""), Err("the file is empty".into()));
    }
}
