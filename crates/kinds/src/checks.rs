//! Checks that the kinds of several API groups share.

use pintle_value::ip;
use pintle_value::names::Verdict;

use crate::prelude::*;

pub(crate) const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];

/// The alternatives of a union, of which only one may be set.
#[derive(Default)]
pub(crate) struct Union {
    is_chosen: bool,
}

impl Union {
    /// The member, if it is the first that is set. A later one is a fault.
    pub(crate) fn member<'a, V: View<'a>>(
        &mut self,
        member: V,
        errors: &mut FieldErrors,
    ) -> Option<V> {
        let member = member.present()?;
        if std::mem::replace(&mut self.is_chosen, true) {
            errors.forbidden(
                member,
                "may not be set together with another of its alternatives",
            );
            return None;
        }
        Some(member)
    }

    /// One member must have been set.
    pub(crate) fn require(self, at: impl Into<Path>, what: &str, errors: &mut FieldErrors) {
        if !self.is_chosen {
            errors.required(at, format_args!("must specify {what}"));
        }
    }
}

/// How many of the conditions hold.
pub(crate) fn count<const N: usize>(conditions: [bool; N]) -> usize {
    conditions.into_iter().filter(|holds| *holds).count()
}

/// A path without a `..` step.
pub(crate) fn no_backsteps(path: &str) -> Verdict {
    if path.split('/').any(|step| step == "..") {
        Err("must not contain '..'")
    } else {
        Ok(())
    }
}

/// A relative path without a `..` step.
pub(crate) fn descending_path(path: &str) -> Verdict {
    if path.starts_with('/') {
        Err("must be a relative path")
    } else {
        no_backsteps(path)
    }
}

/// For the kinds whose `generateName` later releases judge only by the name that it gives.
pub(crate) fn forgive_prefix(errors: &mut FieldErrors, features: Features) {
    if features.has(Gate::PrefixesUnchecked) {
        errors.retain(|fault| fault.path.as_str() != "metadata.generateName");
    }
}

const EMPTY_DRIVER_NAME: &str = "the name of a driver must not be empty";

/// Only earlier releases call an empty driver name invalid as well as required.
pub(crate) fn restate_driver_names(errors: &mut FieldErrors, features: Features) {
    if features.has(Gate::DeclaredDeviceFaults) {
        errors.retain(|fault| fault.detail != EMPTY_DRIVER_NAME);
    }
}

/// The name of a storage or device driver, which may have capitals.
pub(crate) fn validate_driver_name(name: Text<'_>, errors: &mut FieldErrors) {
    if !errors.require(name) {
        return errors.invalid(name, name, EMPTY_DRIVER_NAME);
    }
    errors.max_length(name, 63);
    errors.check_at(name, &name.to_lowercase(), names::dns_subdomain);
}

/// An address that other machines can reach.
pub(crate) fn routable_ip(text: &str) -> Verdict {
    use std::net::IpAddr::{V4, V6};
    ip::check(text)?;
    match ip::parse(text) {
        Some(address) if address.is_unspecified() => Err("may not be unspecified"),
        Some(address) if address.is_loopback() => {
            Err("may not be in the loopback range (127.0.0.0/8, ::1/128)")
        }
        Some(V4(address))
            if address.is_link_local() || address.octets().starts_with(&[224, 0, 0]) =>
        {
            Err("may not be link-local (169.254.0.0/16, 224.0.0.0/24)")
        }
        Some(V6(address))
            if address.is_unicast_link_local() || address.segments()[0] & 0xff0f == 0xff02 =>
        {
            Err("may not be link-local (fe80::/10, ff02::/16)")
        }
        _ => Ok(()),
    }
}

/// Whether a list of addresses or ranges has no more than one of each family.
pub(crate) fn one_of_each_family<'a>(addresses: impl Iterator<Item = &'a str>) -> bool {
    let family = |text: &&str| {
        ip::parse(text.split('/').next().unwrap_or("")).map(|address| address.is_ipv6())
    };
    let families: Vec<Option<bool>> = addresses.map(|text| family(&text)).collect();
    matches!(
        families[..],
        [] | [_] | [Some(true), Some(false)] | [Some(false), Some(true)]
    )
}

/// Warns of an address that is accepted but that other software may read differently.
pub(crate) fn warn_of_ip(text: Text<'_>, warnings: &mut Vec<String>) {
    if let Some(address) = ip::parse(&text)
        && address.to_string() != *text
    {
        warnings.push(format!(
            "{}: non-standard IP address {text:?}: use \"{address}\"",
            text.field_path()
        ));
    }
}

/// The same for a range.
pub(crate) fn warn_of_cidr(text: Text<'_>, warnings: &mut Vec<String>) {
    let Some(range) = ip::parse_cidr(&text) else {
        return;
    };
    let path = text.field_path();
    if range != range.trunc() {
        warnings.push(format!(
            "{path}: CIDR value {text:?} is ambiguous: it has bits set past the prefix of \"{}\"",
            range.trunc()
        ));
    }
    if range.to_string() != *text {
        warnings.push(format!(
            "{path}: non-standard CIDR value {text:?}: use \"{range}\""
        ));
    }
}

/// Reports the faults of a list that an annotation holds at that annotation.
pub(crate) fn under_annotation<'a>(
    annotations: Dict<'a, Text<'a>>,
    key: &str,
    errors: &mut FieldErrors,
    validate: impl FnOnce(&mut FieldErrors),
) {
    let mut faults = FieldErrors::new();
    validate(&mut faults);
    for mut fault in faults {
        fault.path = format!("{}.{key}{}", annotations.field_path(), fault.path).into();
        errors.push(fault);
    }
}
