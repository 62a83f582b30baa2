//! Name constraints: the names that an authority may and may not vouch for.

use std::net::IpAddr;

use super::extensions::{AlternativeNames, CertificateExtensions};

/// Bounds the work that a stranger's chain can cause.
const MAX_COMPARISONS: usize = 250_000;

/// Checks the names of a certificate against the constraints of an authority above it.
pub(super) fn check(
    authority: &CertificateExtensions,
    names: &AlternativeNames,
) -> Result<(), String> {
    let (permitted, excluded) = (&authority.permitted, &authority.excluded);
    if permitted.is_empty() && excluded.is_empty() {
        return Ok(());
    }
    let excludes_host = |name: &String, domain: &String| {
        // A wildcard would match the one host that is excluded.
        let parent = domain.split_once('.').map(|(_, parent)| parent);
        let covers = |rest: &str| parent.is_some_and(|parent| parent.eq_ignore_ascii_case(rest));
        Some(is_in_domain(name, domain)? || name.strip_prefix("*.").is_some_and(covers))
    };
    let host = |name: &String, domain: &String| is_in_domain(name, domain);
    let network = |address: &IpAddr, network: &ipnet::IpNet| Some(network.contains(address));
    check_form(&names.dns, &permitted.dns, &[], host)?;
    check_form(&names.dns, &[], &excluded.dns, excludes_host)?;
    check_form(
        &names.emails,
        &permitted.emails,
        &excluded.emails,
        |name, constraint| is_mailbox_in(name, constraint),
    )?;
    check_form(
        &names.uris,
        &permitted.uris,
        &excluded.uris,
        |uri, domain| is_in_domain(host_of(uri)?, domain),
    )?;
    check_form(
        &names.addresses,
        &permitted.addresses,
        &excluded.addresses,
        network,
    )
}

/// `matches` gives `None` for a name that cannot be compared, which no constraint lets through.
fn check_form<N: std::fmt::Debug, C>(
    names: &[N],
    permitted: &[C],
    excluded: &[C],
    matches: impl Fn(&N, &C) -> Option<bool>,
) -> Result<(), String> {
    if names.len() * (permitted.len() + excluded.len()) > MAX_COMPARISONS {
        return Err("x509: issuer has too many name constraints".into());
    }
    let is_allowed = |name: &&N| {
        let is = |verdict, constraint: &C| matches(name, constraint) == Some(verdict);
        excluded.iter().all(|constraint| is(false, constraint))
            && (permitted.is_empty() || permitted.iter().any(|constraint| is(true, constraint)))
    };
    match names.iter().find(|name| !is_allowed(name)) {
        Some(name) => Err(format!(
            "x509: a root or intermediate certificate is not authorized to sign for this name: {name:?}"
        )),
        None => Ok(()),
    }
}

/// A constraint with a leading dot covers only what is below it; an empty one covers everything.
fn is_in_domain(name: &str, constraint: &str) -> Option<bool> {
    let is_well_formed = |name: &str| {
        let is_label =
            |label: &str| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_graphic());
        name.split('.').all(is_label)
    };
    if constraint.is_empty() {
        return Some(true);
    }
    let domain = constraint.strip_prefix('.').unwrap_or(constraint);
    (is_well_formed(name) && is_well_formed(domain)).then(|| {
        let (name, lowered) = (name.to_ascii_lowercase(), domain.to_ascii_lowercase());
        match name.strip_suffix(&lowered) {
            Some("") => domain == constraint,
            below => below.is_some_and(|below| below.ends_with('.')),
        }
    })
}

fn is_mailbox_in(mailbox: &str, constraint: &str) -> Option<bool> {
    let (local, domain) = mailbox.split_once('@')?;
    // A quoted local part has several spellings, so it cannot be compared as text.
    if local.is_empty() || local.contains(['"', '\\']) || domain.contains('@') {
        return None;
    }
    match constraint.split_once('@') {
        Some((wanted, host)) => Some(local == wanted && domain.eq_ignore_ascii_case(host)),
        None => is_in_domain(domain, constraint),
    }
}

/// `None` unless the URI has a host, and that is a name.
fn host_of(uri: &str) -> Option<&str> {
    let (_, rest) = uri.split_once(':')?;
    let authority = rest.strip_prefix("//")?.split(['/', '?', '#']).next()?;
    let host = authority.rsplit('@').next()?.split(':').next()?;
    let is_name = !host.is_empty() && !host.contains(['[', '%']) && host.parse::<IpAddr>().is_err();
    is_name.then_some(host)
}
