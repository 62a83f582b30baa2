//! The EncryptionConfiguration file.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use pintle_flags::FlagValue;
use pintle_net::{Endpoint, check_fields};
use pintle_value::Value;

use super::keys::Key;
use super::kms::{Plugin, PluginSettings};
use super::provider::Provider;

const KMS_TIMEOUT: Duration = Duration::from_secs(3);

/// Which resources are encrypted, and with which keys.
#[derive(Default)]
pub(crate) struct Encryption {
    rules: Vec<Rule>,
    plugins: Vec<Arc<Plugin>>,
}

struct Rule {
    group: String,
    resource: String,
    /// The first writes, and all read.
    providers: Vec<Provider>,
}

impl Rule {
    fn covers(&self, group: &str, resource: &str) -> bool {
        (self.group == "*" || self.group == group)
            && (self.resource == "*" || self.resource == resource)
    }
}

impl Encryption {
    /// A KMS plugin that `earlier` has with the same settings is kept, with the secrets that it knows.
    pub fn parse(config: &Value, earlier: &Encryption) -> Result<Self, String> {
        check_fields(config, "", &["apiVersion", "kind", "resources[{}]"])?;
        if !matches!(
            (config.api_version(), config.kind()),
            ("apiserver.config.k8s.io/v1", "EncryptionConfiguration") | ("v1", "EncryptionConfig")
        ) {
            return Err(
                "expected kind EncryptionConfiguration of apiserver.config.k8s.io/v1".into(),
            );
        }
        let mut parsed = Self::default();
        for (at, entry) in required(config, "", "resources")? {
            check_fields(entry, &at, &["resources[]", "providers[{}]"])?;
            let mut providers = Vec::new();
            for (at, provider) in required(entry, &at, "providers")? {
                providers.extend(parsed.read_provider(provider, &at, earlier)?);
            }
            let names = required(entry, &at, "resources")?;
            for (position, (at, name)) in names.iter().enumerate() {
                let (group, resource) = split(name.text());
                let rule = Rule {
                    group: group.into(),
                    resource: resource.into(),
                    providers: providers.clone(),
                };
                let overlaps = |(_, other): &(String, &Value)| {
                    let (group, resource) = split(other.text());
                    rule.covers(group, resource)
                };
                let problem = if names[..position].iter().any(overlaps) {
                    Some("repeats or overlaps another resource in its list")
                } else {
                    fault_of(name.text()).or_else(|| parsed.add(rule))
                };
                if let Some(problem) = problem {
                    return Err(format!("{at}: {name} {problem}"));
                }
            }
        }
        Ok(parsed)
    }

    /// Returns why the rule cannot be added, if it cannot.
    fn add(&mut self, rule: Rule) -> Option<&'static str> {
        let mut covering = self
            .rules
            .iter_mut()
            .filter(|earlier| earlier.covers(&rule.group, &rule.resource));
        match covering.next_back() {
            Some(earlier) if earlier.resource == "*" => {
                return Some("is masked by an earlier wildcard");
            }
            Some(earlier) => earlier.providers.extend(rule.providers),
            None => self.rules.push(rule),
        }
        None
    }

    fn read_provider(
        &mut self,
        provider: &Value,
        at: &str,
        earlier: &Encryption,
    ) -> Result<Vec<Provider>, String> {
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
        let at = format!("{at}.{kind}");
        match kind {
            "identity" => check_fields(settings, &at, &[]).map(|()| vec![Provider::Identity]),
            "kms" => {
                let settings = read_plugin(settings, &at)?;
                if self
                    .plugins
                    .iter()
                    .any(|other| other.settings.name == settings.name)
                {
                    return Err(format!("{at}.name: another KMS provider has this name"));
                }
                let kept = earlier
                    .plugins
                    .iter()
                    .find(|plugin| plugin.settings == settings);
                let plugin = kept
                    .cloned()
                    .unwrap_or_else(|| Arc::new(Plugin::new(settings)));
                self.plugins.push(plugin.clone());
                Ok(vec![Provider::Kms(plugin)])
            }
            _ => {
                check_fields(settings, &at, &["keys[{}]"])?;
                let keys = required(settings, &at, "keys")?;
                keys.iter()
                    .map(|(at, key)| read_key(kind, key, at))
                    .collect()
            }
        }
    }

    pub(super) fn providers(&self, group: &str, resource: &str) -> &[Provider] {
        let rule = self.rules.iter().find(|rule| rule.covers(group, resource));
        rule.map_or(&[], |rule| &rule.providers)
    }

    pub(super) fn all_providers(&self) -> impl Iterator<Item = &Provider> {
        self.rules.iter().flat_map(|rule| &rule.providers)
    }

    pub fn covers(&self, group: &str, resource: &str) -> bool {
        !self.providers(group, resource).is_empty()
    }

    /// Whether anything is written encrypted.
    pub fn encrypts(&self) -> bool {
        let mut writers = self.rules.iter().filter_map(|rule| rule.providers.first());
        writers.any(|writer| !matches!(writer, Provider::Identity))
    }

    pub fn has_plugins(&self) -> bool {
        !self.plugins.is_empty()
    }

    /// Whether a plugin guards what the server itself reads, such as roles and webhooks. It then
    /// cannot tell what to allow without it.
    pub fn needs_plugins_to_start(&self) -> bool {
        self.rules.iter().any(|rule| {
            rule.providers
                .iter()
                .any(|provider| matches!(provider, Provider::Kms(_)))
                && !matches!(
                    (&*rule.group, &*rule.resource),
                    ("", "secrets" | "configmaps")
                )
        })
    }

    pub async fn check_plugins(&self) -> Result<(), String> {
        let checks = self.plugins.iter().map(|plugin| plugin.check());
        futures_util::future::join_all(checks)
            .await
            .into_iter()
            .collect()
    }

    pub async fn fetch_secrets(&self, values: &[Bytes]) {
        for plugin in &self.plugins {
            plugin.fetch_secrets(values).await;
        }
    }

    /// Whether a value has been left unread for want of a plugin, since the last call.
    pub fn take_missed(&self) -> bool {
        self.plugins
            .iter()
            .filter(|plugin| plugin.take_missed())
            .count()
            > 0
    }
}

/// The group and the resource of `resource.group`.
fn split(name: &str) -> (&str, &str) {
    name.split_once('.')
        .map_or(("", name), |(resource, group)| (group, resource))
}

/// Why listing this name would not encrypt what its author meant.
fn fault_of(name: &str) -> Option<&'static str> {
    match split(name) {
        ("events.k8s.io", _) => Some("is stored in the core group: list \"events\""),
        ("extensions", _) => Some("is in a group that no longer exists"),
        ("", "apiserveripinfo" | "serviceipallocations" | "servicenodeportallocations") => {
            Some("is not a resource of the API")
        }
        (group, resource)
            if name == "*"
                || (group == "*" && resource != "*")
                || name.contains(char::is_uppercase) =>
        {
            Some("is not a resource, resource.group, *.group, *. or *.*")
        }
        _ => None,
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

fn read_key(kind: &str, key: &Value, at: &str) -> Result<Provider, String> {
    check_fields(key, at, &["name", "secret"])?;
    let name = Some(key["name"].text())
        .filter(|name| !name.is_empty())
        .ok_or(format!("{at}.name is required"))?;
    let secret = STANDARD
        .decode(key["secret"].text().trim().replace(['\r', '\n'], ""))
        .map_err(|_| format!("{at}.secret is not base64"))?;
    let key = Key::new(kind, name, &secret)
        .map_err(|length| format!("{at}.secret must be {length} bytes long"))?;
    Ok(Provider::Key(Arc::new(key)))
}

fn read_plugin(settings: &Value, at: &str) -> Result<PluginSettings, String> {
    check_fields(
        settings,
        at,
        &["apiVersion", "name", "endpoint", "timeout", "cachesize#"],
    )?;
    if settings["apiVersion"] != "v2" {
        return Err(format!(
            "{at}.apiVersion must be v2; have kube-apiserver rewrite what KMS v1 encrypted"
        ));
    }
    if !settings["cachesize"].is_null() {
        return Err(format!("{at}.cachesize is not supported in v2"));
    }
    let name = settings["name"].text();
    if name.is_empty() || name.contains(':') {
        return Err(format!("{at}.name is required, and may not hold a colon"));
    }
    let timeout = match settings["timeout"].as_str() {
        Some(text) => Duration::parse(text)
            .ok()
            .filter(|timeout| !timeout.is_zero()),
        None => Some(KMS_TIMEOUT),
    };
    // `unix:///@name` is in Linux's abstract namespace.
    let path = settings["endpoint"].text().strip_prefix("unix:");
    let path = path
        .map(|path| path.strip_prefix("//").unwrap_or(path))
        .filter(|path| path.starts_with('/'));
    let path = path.ok_or(format!("{at}.endpoint must be like unix:///path/to/socket"))?;
    Ok(PluginSettings {
        name: name.into(),
        endpoint: Endpoint::unix(if path.starts_with("/@") {
            &path[1..]
        } else {
            path
        }),
        timeout: timeout.ok_or(format!("{at}.timeout must be a positive duration"))?,
    })
}
