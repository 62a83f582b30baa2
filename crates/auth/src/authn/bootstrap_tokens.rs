//! The `abcdef.0123456789abcdef` tokens with which nodes join, kept in kube-system's Secrets.

use pintle_net::Fingerprint;
use pintle_registry::Table;
use pintle_request::User;
use pintle_value::time::Time;
use pintle_value::{Str, format_str};

use crate::secrets::secret_text;

const GROUP: &str = "system:bootstrappers";

pub(super) fn identify(secrets: &Table, token: &str) -> Option<User> {
    let is_part = |text: &str, length| text.len() == length && text.bytes().all(is_plain);
    let (id, password) = token
        .split_once('.')
        .filter(|(id, password)| is_part(id, 6) && is_part(password, 16))?;
    let secret = secrets
        .get("kube-system", &format!("bootstrap-token-{id}"))
        .ok()??;
    let data = |key| secret_text(&secret, key);
    let expiration = data("expiration");
    let is_valid = secret["type"] == "bootstrap.kubernetes.io/token"
        && !secret.is_terminating()
        && data("token-id") == id
        && Fingerprint::of_text(&data("token-secret")) == Fingerprint::of_text(password)
        && data("usage-bootstrap-authentication") == "true"
        && (expiration.is_empty()
            || Time::parse(&expiration).is_ok_and(|expiration| Time::now() < expiration));
    let extra_groups = data("auth-extra-groups");
    let mut groups: Vec<_> = extra_groups
        .split(',')
        .filter(|_| !extra_groups.is_empty())
        .map(Str::from)
        .collect();
    if !is_valid || !groups.iter().all(|group| is_bootstrap_group(group)) {
        return None;
    }
    groups.push(GROUP.into());
    groups.sort();
    groups.dedup();
    Some(User {
        name: format_str!("system:bootstrap:{id}"),
        groups,
        ..User::default()
    })
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// Whoever can write such a Secret must not be able to join any other group by it.
fn is_bootstrap_group(group: &str) -> bool {
    let name = group
        .strip_prefix(GROUP)
        .and_then(|rest| rest.strip_prefix(':'))
        .unwrap_or_default();
    name.len() <= 256
        && name.bytes().last().is_some_and(is_plain)
        && name
            .bytes()
            .all(|byte| is_plain(byte) || matches!(byte, b':' | b'-'))
}
