//! The EncryptionConfiguration file.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_net::check_fields;
use pintle_value::Value;

use super::Cipher;
use super::keys::Key;

type Keys = Vec<Option<Arc<Key>>>;

/// Which resources are encrypted, and with which keys.
#[derive(Default)]
pub(crate) struct Encryption {
    rules: Vec<Rule>,
    key_prefix: String,
}

struct Rule {
    group: String,
    resource: String,
    keys: Keys,
}

impl Rule {
    fn covers(&self, group: &str, resource: &str) -> bool {
        (self.group == "*" || self.group == group)
            && (self.resource == "*" || self.resource == resource)
    }
}

impl Encryption {
    /// `key_prefix` is what etcd's keys start with, such as `/registry/`.
    pub fn parse(config: &Value, key_prefix: &str) -> Result<Self, String> {
        check_fields(config, "", &["apiVersion", "kind", "resources[{}]"])?;
        if !matches!(
            (config.api_version(), config.kind()),
            ("apiserver.config.k8s.io/v1", "EncryptionConfiguration") | ("v1", "EncryptionConfig")
        ) {
            return Err(
                "expected kind EncryptionConfiguration of apiserver.config.k8s.io/v1".into(),
            );
        }
        let mut rules = Vec::<Rule>::new();
        for (at, entry) in required(config, "", "resources")? {
            check_fields(entry, &at, &["resources[]", "providers[{}]"])?;
            let mut keys = Vec::new();
            for (at, provider) in required(entry, &at, "providers")? {
                keys.extend(keys_of(provider, &at)?);
            }
            for (at, name) in required(entry, &at, "resources")? {
                let (resource, group) = name.text().split_once('.').unwrap_or((name.text(), ""));
                if name == "*"
                    || (group == "*" && resource != "*")
                    || name.text().contains(char::is_uppercase)
                {
                    return Err(format!(
                        "{at}: {name} is not a resource, resource.group, *.group, *. or *.*"
                    ));
                }
                match rules.iter_mut().find(|rule| rule.covers(group, resource)) {
                    Some(rule) if rule.group == group && rule.resource == resource => {
                        rule.keys.extend(keys.clone())
                    }
                    Some(_) => {
                        return Err(format!("{at}: {name} is masked by an earlier wildcard"));
                    }
                    None => rules.push(Rule {
                        group: group.into(),
                        resource: resource.into(),
                        keys: keys.clone(),
                    }),
                }
            }
        }
        Ok(Self {
            rules,
            key_prefix: key_prefix.into(),
        })
    }

    pub fn cipher(&self, group: &str, resource: &str) -> Cipher {
        let rule = self.rules.iter().find(|rule| rule.covers(group, resource));
        rule.map(|rule| Cipher {
            keys: rule.keys.clone(),
            key_prefix: self.key_prefix.clone(),
        })
        .unwrap_or_default()
    }
}

/// The items of a list that may not be empty, with their paths.
fn required<'a>(
    object: &'a Value,
    at: &str,
    field: &str,
) -> Result<Vec<(String, &'a Value)>, String> {
    let at = format!("{at}.{field}");
    let at = at.trim_start_matches('.');
    let items: Vec<_> = object[field]
        .items()
        .iter()
        .enumerate()
        .map(|(n, item)| (format!("{at}[{n}]"), item))
        .collect();
    if items.is_empty() {
        Err(format!("{at} is required"))
    } else {
        Ok(items)
    }
}

fn keys_of(provider: &Value, at: &str) -> Result<Keys, String> {
    check_fields(
        provider,
        at,
        &["identity{}", "aescbc{}", "aesgcm{}", "secretbox{}", "kms{}"],
    )?;
    let mut given = provider
        .fields()
        .iter()
        .filter(|(_, settings)| !settings.is_null());
    let (Some((kind, settings)), None) = (given.next(), given.next()) else {
        return Err(format!("{at} must hold exactly one provider"));
    };
    match kind {
        "identity" => return Ok(vec![None]),
        "kms" => {
            return Err(format!(
                "{at}.kms: KMS is not supported; use aescbc, aesgcm or secretbox"
            ));
        }
        _ => {}
    }
    let key = |(at, key): (String, &Value)| {
        check_fields(key, &at, &["name", "secret"])?;
        let name = Some(key["name"].text())
            .filter(|name| !name.is_empty())
            .ok_or(format!("{at}.name is required"))?;
        let secret = STANDARD
            .decode(key["secret"].text().trim())
            .map_err(|_| format!("{at}.secret is not base64"))?;
        let key = Key::new(kind, name, &secret)
            .map_err(|length| format!("{at}.secret must be {length} bytes long"))?;
        Ok(Some(Arc::new(key)))
    };
    required(settings, &format!("{at}.{kind}"), "keys")?
        .into_iter()
        .map(key)
        .collect()
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::ENCRYPTED;

    fn parse(resources: &str, providers: &[&str]) -> Result<Encryption, String> {
        let spell = |provider: &&str| match provider.split_once(' ') {
            Some((kind, name)) => format!(
                "{kind}: {{keys: [{{name: {name}, secret: {}}}]}}",
                STANDARD.encode(name.repeat(32))
            ),
            None => format!("{provider}: {{}}"),
        };
        let providers = providers.iter().map(spell).collect::<Vec<_>>().join("}, {");
        let text = format!(
            "{{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration,
              resources: [{{resources: [{resources}], providers: [{{{providers}}}]}}]}}"
        );
        Encryption::parse(&pintle_net::parse_config(text.as_bytes())?, "/registry/")
    }

    fn cipher(providers: &[&str]) -> Cipher {
        parse("secrets", providers).unwrap().cipher("", "secrets")
    }

    #[test]
    fn keys_rotate() {
        let plain = Bytes::from("k8s\0a password");
        for kind in ["aescbc", "aesgcm", "secretbox"] {
            let (old, new) = (&*format!("{kind} a"), &*format!("{kind} b"));
            let sealed = cipher(&[old]).seal("secrets/a/b", &plain).unwrap();
            assert!(
                sealed.starts_with(format!("k8s:enc:{kind}:v1:a:").as_bytes())
                    && !sealed.ends_with(b"password")
            );
            assert_eq!(
                cipher(&[old, new]).open("secrets/a/b", sealed.clone()),
                (plain.clone(), false)
            );
            assert_eq!(
                cipher(&[new, old]).open("secrets/a/b", sealed.clone()),
                (plain.clone(), true)
            );
            assert!(
                cipher(&[new, "identity"])
                    .open("secrets/a/b", sealed)
                    .0
                    .starts_with(ENCRYPTED)
            );
            assert_eq!(
                cipher(&[new, "identity"]).open("secrets/a/b", plain.clone()),
                (plain.clone(), true)
            );
            assert!(
                cipher(&[new])
                    .open("secrets/a/b", plain.clone())
                    .0
                    .starts_with(ENCRYPTED)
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
        let sealed = cipher.seal("secrets/a/b", &Bytes::from("text")).unwrap();
        assert!(cipher.open("secrets/a/c", sealed).0.starts_with(ENCRYPTED));
    }

    #[test]
    fn wildcards_choose_resources() {
        let encryption = parse("'*.apps', secrets", &["aescbc a"]).unwrap();
        let is_encrypted = |(group, resource)| !encryption.cipher(group, resource).keys.is_empty();
        assert_eq!(
            [
                ("apps", "deployments"),
                ("", "secrets"),
                ("", "pods"),
                ("x.io", "secrets")
            ]
            .map(is_encrypted),
            [true, true, false, false]
        );
    }

    #[test]
    fn mistakes_name_the_field() {
        for (resources, provider, expected) in [
            (
                "secrets",
                "kms",
                "resources[0].providers[0].kms: KMS is not supported",
            ),
            (
                "secrets",
                "secretbox ab",
                "resources[0].providers[0].secretbox.keys[0].secret must be 32 bytes",
            ),
            (
                "secrets",
                "aes",
                "unknown field \"resources[0].providers[0].aes\"",
            ),
            (
                "'*.*', secrets",
                "identity",
                "resources[0].resources[1]: \"secrets\" is masked",
            ),
            ("", "identity", "resources[0].resources is required"),
        ] {
            let error = parse(resources, &[provider]).err().unwrap();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
