//! IP addresses and CIDR ranges.
//!
//! Older fields are read leniently: leading zeros are decimal, and an IPv4-mapped IPv6 address is
//! its IPv4 address. Newer fields refuse both, because other software reads them differently.

use std::net::{IpAddr, Ipv4Addr};

pub use ipnet::IpNet;

const NOT_AN_IP: &str = "must be a valid IP address, such as 10.9.8.7 or 2001:db8::ffff";
const NOT_A_CIDR: &str = "must be a valid CIDR range, such as 10.9.8.0/24 or 2001:db8::/64";

fn decimal(text: &str) -> Option<u8> {
    text.bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| text.parse().ok())?
}

fn lenient_v4(text: &str) -> Option<Ipv4Addr> {
    let mut parts = text.split('.').map(decimal);
    let address = Ipv4Addr::new(
        parts.next()??,
        parts.next()??,
        parts.next()??,
        parts.next()??,
    );
    parts.next().is_none().then_some(address)
}

fn lenient(text: &str) -> Option<IpAddr> {
    match text.rsplit_once(':') {
        None => lenient_v4(text).map(IpAddr::V4),
        Some((head, tail)) if tail.contains('.') => {
            format!("{head}:{}", lenient_v4(tail)?).parse().ok()
        }
        Some(_) => text.parse().ok(),
    }
}

/// Reads an address leniently.
pub fn parse(text: &str) -> Option<IpAddr> {
    lenient(text).map(|address| address.to_canonical())
}

/// Reads an address that has one meaning everywhere.
pub fn parse_strict(text: &str) -> Result<IpAddr, &'static str> {
    match text.parse::<IpAddr>() {
        Ok(address) if address == address.to_canonical() => Ok(address),
        Ok(_) => Err("must not be an IPv4-mapped IPv6 address"),
        Err(_) if lenient(text).is_some() => Err("must not have leading zeros"),
        Err(_) => Err(NOT_AN_IP),
    }
}

/// Checks that [`parse`] accepts the text.
pub fn check(text: &str) -> Result<(), &'static str> {
    lenient(text).map(drop).ok_or(NOT_AN_IP)
}

/// Reads a range leniently. Its address may have bits set past the prefix.
pub fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let (address, length) = (lenient(address)?, decimal(length)?);
    match length.checked_sub(96) {
        Some(length) if address != address.to_canonical() => {
            IpNet::new(address.to_canonical(), length).ok()
        }
        _ => IpNet::new(address, length).ok(),
    }
}

/// Reads a range that has one meaning everywhere. Its address may have bits set past the prefix.
pub fn parse_cidr_strict(text: &str) -> Result<IpNet, &'static str> {
    let range = parse_cidr(text).ok_or(NOT_A_CIDR)?;
    let (address, length) = text.split_once('/').ok_or(NOT_A_CIDR)?;
    parse_strict(address)?;
    if length.len() > 1 && length.starts_with('0') {
        return Err("must not have leading zeros");
    }
    Ok(range)
}

/// Checks that [`parse_cidr`] accepts the text.
pub fn check_cidr(text: &str) -> Result<(), &'static str> {
    parse_cidr(text).map(drop).ok_or(NOT_A_CIDR)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses() {
        for (text, read, strict) in [
            ("10.0.0.1", Some("10.0.0.1"), true),
            ("010.0.0.01", Some("10.0.0.1"), false),
            ("::ffff:1.2.3.04", Some("1.2.3.4"), false),
            ("2001:DB8::0001", Some("2001:db8::1"), true),
            ("1.2.3", None, false),
            ("1.2.3.256", None, false),
            ("+1.2.3.4", None, false),
            ("fe80::1%eth0", None, false),
        ] {
            assert_eq!(
                parse(text).map(|address| address.to_string()).as_deref(),
                read,
                "{text}"
            );
            assert_eq!(parse_strict(text).is_ok(), strict, "{text}");
        }
    }

    #[test]
    fn ranges() {
        for (text, read, strict) in [
            ("10.0.0.1/8", Some("10.0.0.1/8"), true),
            ("10.0.0.0/08", Some("10.0.0.0/8"), false),
            ("::ffff:1.2.3.0/120", Some("1.2.3.0/24"), false),
            ("10.0.0.0/33", None, false),
            ("10.0.0.0", None, false),
        ] {
            assert_eq!(
                parse_cidr(text).map(|range| range.to_string()).as_deref(),
                read,
                "{text}"
            );
            assert_eq!(parse_cidr_strict(text).is_ok(), strict, "{text}");
        }
    }
}
