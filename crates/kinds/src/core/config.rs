//! ConfigMaps and Secrets.

use base64::Engine;
use pintle_api::core_v1::{ConfigMap, Secret, SecretMut};

use crate::formats::pem;
use crate::prelude::*;

const MAX_BYTES: usize = 1 << 20;
const FROZEN: &str = "field is immutable when `immutable` is set";

pub(super) fn config_maps() -> Row {
    Kind::<ConfigMap>::namespaced("configmaps")
        .short_names(&["cm"])
        .validate(validate_config_map)
        .validate_update(keep_immutable_data)
        .column("Data", |map| {
            (map.data().len() + map.binary_data().len()).into()
        })
        .age()
        .row()
}

pub(super) fn secrets() -> Row {
    Kind::<Secret>::namespaced("secrets")
        .defaults(default_secret)
        .validate(validate_secret)
        .validate_update(|new, old, errors| {
            errors.immutable(new.r#type(), old.r#type());
            keep_immutable_data(new.cast(), old.cast(), errors);
        })
        .warn(|secret, warnings| {
            if secret.r#type() == "kubernetes.io/tls" {
                warnings.extend(
                    pem::check_key_pair(
                        &secret.data().at("tls.crt").get(),
                        &secret.data().at("tls.key").get(),
                    )
                    .err()
                    .map(String::from),
                );
            }
        })
        .selectable("type", |secret| secret.r#type().get().into())
        .column("Type", |secret| secret.r#type().into())
        .column("Data", |secret| secret.data().len().into())
        .age()
        .row()
}

fn validate_config_map(map: ConfigMap<'_>, errors: &mut FieldErrors) {
    let mut size = 0;
    for (key, text) in map.data().iter() {
        errors.check_at(text, key, names::config_key);
        if map.binary_data().contains_key(key) {
            errors.invalid(text, key, "duplicate of key present in binaryData");
        }
        size += text.len();
    }
    for (key, bytes) in map.binary_data().iter() {
        errors.check_at(bytes, key, names::config_key);
        size += bytes.len();
    }
    if size > MAX_BYTES {
        errors.too_long("[]", MAX_BYTES);
    }
}

fn keep_immutable_data(new: ConfigMap<'_>, old: ConfigMap<'_>, errors: &mut FieldErrors) {
    if old.immutable().get() {
        for field in ["immutable", "data", "binaryData"]
            .into_iter()
            .filter(|field| new.tree()[*field] != old.tree()[*field])
        {
            errors.forbidden(field, FROZEN);
        }
    }
}

fn default_secret(mut secret: SecretMut<'_>) {
    secret.r#type().default_if_zero("Opaque");
    if secret.string_data().is_set() {
        let plain = secret.string_data().take();
        let encoded = plain
            .fields()
            .iter()
            .map(|(key, text)| (key, base64::prelude::BASE64_STANDARD.encode(text.text())));
        secret.data().tree_mut().fields_mut().extend(encoded);
    }
}

/// No fault may quote the data.
fn validate_secret(secret: Secret<'_>, errors: &mut FieldErrors) {
    const ACCOUNT: &str = "kubernetes.io/service-account.name";
    let data = secret.data();
    data.iter()
        .for_each(|(key, bytes)| errors.check_at(bytes, key, names::config_key));
    if data.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > MAX_BYTES {
        errors.too_long(data, MAX_BYTES);
    }
    let needed: &[&str] = match secret.r#type().get() {
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/basic-auth"
            if !data.contains_key("username") && !data.contains_key("password") =>
        {
            &["username", "password"]
        }
        "kubernetes.io/ssh-auth" if data.at("ssh-privatekey").is_empty() => {
            return errors.required(data.at("ssh-privatekey"), "");
        }
        "kubernetes.io/service-account-token"
            if secret.metadata().annotations().at(ACCOUNT).is_empty() =>
        {
            return errors.required(secret.metadata().annotations().at(ACCOUNT), "");
        }
        _ => &[],
    };
    for key in needed {
        if !data.contains_key(key) {
            errors.required(data.at(key), "");
        } else if key.starts_with(".docker")
            && !matches!(
                pintle_value::json::parse(&data.at(key).get()),
                Ok(Value::Object(_) | Value::Null)
            )
        {
            errors.invalid(
                data.at(key),
                "<secret contents redacted>",
                "must be a JSON object",
            );
        }
    }
}
