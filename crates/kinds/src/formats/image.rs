//! Container image references, as far as the default pull policy depends on them.

/// Whether a well-formed reference means the tag `latest`, by naming it or by naming neither a tag
/// nor a digest.
pub(crate) fn is_latest(reference: &str) -> bool {
    let (named, digest) = reference
        .split_once('@')
        .map_or((reference, None), |(named, digest)| (named, Some(digest)));
    let (repository, is_latest) = match named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'))
    {
        Some((repository, tag)) => (repository, tag == "latest"),
        None => (named, digest.is_none()),
    };
    is_latest && digest.is_none_or(is_digest) && is_repository(repository) && !is_hex(reference, 64)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_digest(digest: &str) -> bool {
    let lengths = [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)];
    lengths.iter().any(|(algorithm, length)| {
        digest
            .strip_prefix(algorithm)
            .is_some_and(|hex| is_hex(hex, *length))
    })
}

fn is_repository(repository: &str) -> bool {
    let path = repository
        .split_once('/')
        .filter(|(host, _)| is_registry(host))
        .map_or(repository, |(_, path)| path);
    path.len() <= 255 && path.split('/').all(is_component)
}

fn is_registry(host: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(host, |(name, _)| name);
    match name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'))
    {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => name
            .to_ascii_lowercase()
            .split('.')
            .all(|label| pintle_value::names::dns_subdomain(label).is_ok()),
    }
}

/// Runs of lowercase letters and digits, joined by a dot, one or two underscores, or hyphens.
fn is_component(component: &str) -> bool {
    let is_plain = |char: char| char.is_ascii_lowercase() || char.is_ascii_digit();
    component.starts_with(is_plain)
        && component.ends_with(is_plain)
        && component.split(is_plain).all(|joint| {
            matches!(joint, "." | "_" | "__") || joint.bytes().all(|byte| byte == b'-')
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latest_is_named_or_implied() {
        let digest = format!("@sha256:{}", "0a".repeat(32));
        for latest in [
            "nginx",
            "nginx:latest",
            "Example.com:5000/a__b/c--d",
            &format!("nginx:latest{digest}"),
        ] {
            assert!(is_latest(latest), "{latest}");
        }
        for other in [
            "",
            "nginx:1",
            "example.com/App",
            "a..b",
            "nginx:latest@sha256:0a",
            &format!("nginx{digest}"),
        ] {
            assert!(!is_latest(other), "{other}");
        }
    }
}
