//! Whether a certificate is for the host that was called. The errors have Go's phrases, which
//! people search for.

use std::net::IpAddr;

use super::extensions::AlternativeNames;

/// The most names that an error lists.
const LISTED: usize = 20;

impl AlternativeNames {
    /// Whether a certificate with these names is for a host name or an IP address.
    pub fn cover(&self, host: &str) -> bool {
        check(self, "", host).is_ok()
    }
}

pub(super) fn check(names: &AlternativeNames, common_name: &str, host: &str) -> Result<(), String> {
    let held: Vec<String> = if let Ok(address) = host.parse::<IpAddr>() {
        let is_it = |held: &IpAddr| held.to_canonical() == address.to_canonical();
        if names.addresses.iter().any(is_it) {
            return Ok(());
        }
        if names.addresses.is_empty() {
            return Err(format!(
                "x509: cannot validate certificate for {host} because it doesn't contain any IP SANs"
            ));
        }
        names
            .addresses
            .iter()
            .take(LISTED)
            .map(IpAddr::to_string)
            .collect()
    } else {
        if names.dns.iter().any(|pattern| matches(pattern, host)) {
            return Ok(());
        }
        if names.is_empty() && matches(common_name, host) {
            return Err(
                "x509: certificate relies on legacy Common Name field, use SANs instead".into(),
            );
        }
        let shown = names.dns.iter().take(LISTED);
        shown.map(|name| name.escape_debug().to_string()).collect()
    };
    Err(match held.join(", ").as_str() {
        "" => format!("x509: certificate is not valid for any names, but wanted to match {host}"),
        held => format!("x509: certificate is valid for {held}, not {host}"),
    })
}

/// A wildcard stands for the whole of the first label, and for no more.
fn matches(pattern: &str, host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => !host.is_empty() && pattern.eq_ignore_ascii_case(host),
    }
}
