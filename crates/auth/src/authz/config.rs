//! The list of authorizers, from flags or from an AuthorizationConfiguration file.

use std::collections::HashSet;
use std::mem::discriminant;
use std::sync::OnceLock;

use pintle_net::{ConfigError, Egress, Reloaded, check_fields, parse_config};
use pintle_release::{Features, Gate};
use pintle_value::Value;

use super::abac::Abac;
use super::webhook::Webhook;
use crate::options::AuthorizationOptions;
use crate::setting::check_config_kind;

pub(super) enum Mode {
    AlwaysAllow,
    AlwaysDeny,
    Node,
    Rbac,
    Abac(Abac),
    Webhook(Box<Webhook>),
}

pub(super) fn modes(
    options: &AuthorizationOptions,
    features: Features,
    egress: &Egress,
) -> Result<Reloaded<Vec<Mode>>, ConfigError> {
    let names = &options.authorization_mode;
    let files = [
        (
            "Webhook",
            &options.authorization_webhook_config_file,
            "webhook-config",
        ),
        ("ABAC", &options.authorization_policy_file, "policy"),
    ];
    if let Some((mode, _, flag)) = files
        .into_iter()
        .find(|(mode, file, _)| file.is_some() != names.iter().any(|name| name == mode))
    {
        return Err(ConfigError(format!(
            "--authorization-mode={mode} and --authorization-{flag}-file must be given together"
        )));
    }
    match &options.authorization_config {
        Some(_) if !features.has(Gate::StructuredAuthorizationConfiguration) => {
            Err(ConfigError::new(
                "--authorization-config needs the feature gate StructuredAuthorizationConfiguration",
            ))
        }
        Some(path) if names.is_empty() => Reloaded::file(path, reader(features, egress.clone())),
        Some(_) => Err(ConfigError::new(
            "--authorization-config and --authorization-mode cannot be used together",
        )),
        None if names.is_empty() => Ok(Reloaded::fixed(vec![Mode::Node, Mode::Rbac])),
        None if names.iter().collect::<HashSet<_>>().len() < names.len() => {
            Err(ConfigError::new("--authorization-mode repeats a mode"))
        }
        None => names
            .iter()
            .map(|name| from_flags(name, options, features, egress))
            .collect::<Result<_, _>>()
            .map(Reloaded::fixed),
    }
}

fn plain(name: &str) -> Option<Mode> {
    match name {
        "AlwaysAllow" => Some(Mode::AlwaysAllow),
        "AlwaysDeny" => Some(Mode::AlwaysDeny),
        "Node" => Some(Mode::Node),
        "RBAC" => Some(Mode::Rbac),
        _ => None,
    }
}

fn from_flags(
    name: &str,
    options: &AuthorizationOptions,
    features: Features,
    egress: &Egress,
) -> Result<Mode, ConfigError> {
    let kubeconfig = &options.authorization_webhook_config_file;
    match (name, kubeconfig, &options.authorization_policy_file) {
        ("Webhook", Some(path), _) => Webhook::from_flags(path, options, features, egress)
            .map(Box::new)
            .map(Mode::Webhook),
        ("ABAC", _, Some(path)) => Abac::read(path).map(Mode::Abac),
        _ => plain(name).ok_or_else(|| {
            ConfigError(format!(
                "--authorization-mode: {name:?} is not Node, RBAC, Webhook, \
                 ABAC, AlwaysAllow or AlwaysDeny"
            ))
        }),
    }
}

/// Reads the file and its replacements, which may change only the webhooks and the order. Whether
/// anonymous requests are let in and whether there are bootstrap roles is settled at the start.
fn reader(features: Features, egress: Egress) -> impl Fn(&[u8]) -> Result<Vec<Mode>, String> {
    let at_start = OnceLock::new();
    move |bytes| {
        let modes = from_file(bytes, features, &egress)?;
        let built_in: HashSet<_> = modes
            .iter()
            .filter(|mode| !matches!(mode, Mode::Webhook(_)))
            .map(discriminant)
            .collect();
        if *at_start.get_or_init(|| built_in.clone()) != built_in {
            return Err("only webhooks can be added or removed without a restart".into());
        }
        Ok(modes)
    }
}

fn from_file(bytes: &[u8], features: Features, egress: &Egress) -> Result<Vec<Mode>, String> {
    let config = parse_config(bytes)?;
    check_config_kind(&config, "AuthorizationConfiguration")?;
    check_fields(&config, "", &["apiVersion", "kind", "authorizers[{}]"])?;
    let mut names = HashSet::new();
    let mode = |(position, entry): (usize, &Value)| {
        let at = format!("authorizers[{position}]");
        check_fields(entry, &at, &["type", "name", "webhook{}"])?;
        if entry["name"].is_zero() || !names.insert(entry["name"].text().to_owned()) {
            return Err(format!("{at}.name is required, and must be unique"));
        }
        match (entry["type"].text(), &entry["webhook"]) {
            (name, Value::Null) => plain(name).ok_or(format!(
                "{at}.type must be Node, RBAC, AlwaysAllow, AlwaysDeny, \
                 or Webhook with its settings"
            )),
            ("Webhook", settings) => {
                Webhook::from_settings(settings, &format!("{at}.webhook"), features, egress)
                    .map(Box::new)
                    .map(Mode::Webhook)
            }
            _ => Err(format!("{at}.webhook needs the type Webhook")),
        }
    };
    let modes = config["authorizers"]
        .items()
        .iter()
        .enumerate()
        .map(mode)
        .collect::<Result<Vec<_>, _>>()?;
    if modes.is_empty() {
        Err("authorizers must have at least one entry".into())
    } else {
        Ok(modes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reload_may_reorder_the_built_in_authorizers_and_no_more() {
        let read = reader(Features::default(), Egress::default());
        for (types, is_accepted) in [
            ("Node RBAC", true),
            ("RBAC Node", true),
            ("RBAC", false),
            ("Node RBAC AlwaysAllow", false),
        ] {
            let entries = types
                .split(' ')
                .map(|name| format!("{{type: {name}, name: {name}}}"));
            let file = format!(
                "{{apiVersion: apiserver.config.k8s.io/v1, kind: AuthorizationConfiguration, \
                 authorizers: [{}]}}",
                Vec::from_iter(entries).join(", ")
            );
            assert_eq!(read(file.as_bytes()).is_ok(), is_accepted, "{types}");
        }
    }
}
