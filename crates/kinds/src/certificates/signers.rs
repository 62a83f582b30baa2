//! Signers' names, and what pods may ask of a signer.

use pintle_value::names::Verdict;

use crate::prelude::*;

const HOUR: i64 = 3600;

pub(crate) fn signer_name(name: &str) -> Verdict {
    let (domain, path) = name
        .split_once('/')
        .ok_or("must be a fully qualified domain and path of the form 'example.com/signer-name'")?;
    names::dns_subdomain(domain).and(names::fully_qualified_domain(domain))?;
    path.split('.').try_for_each(names::dns_subdomain)
}

/// A subdomain, after its signer's name with colons for slashes if the bundle has a signer.
pub(crate) fn bundle_name(name: &str) -> Verdict {
    names::dns_subdomain(name.rsplit(':').next().unwrap_or(name))
}

pub(crate) fn validate_lifetime(seconds: Int<'_>, signer: &str, errors: &mut FieldErrors) {
    let domain = signer.split('/').next().unwrap_or("");
    let days = if domain == "kubernetes.io" || domain.ends_with(".kubernetes.io") {
        1
    } else {
        91
    };
    errors.optional_within(seconds, HOUR..=days * 24 * HOUR);
}

pub(crate) fn validate_user_annotations<'a>(
    annotations: Dict<'a, Text<'a>>,
    errors: &mut FieldErrors,
) {
    pintle_resource::meta::validate_annotations(annotations, errors);
    for key in annotations.keys().filter(|key| !key.contains('/')) {
        errors.invalid(
            annotations,
            key,
            r#"must be a domain-prefixed key (such as "acme.io/foo")"#,
        );
    }
}
