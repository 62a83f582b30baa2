//! The kinds of name that the API accepts. Each check returns the rule that was broken.

/// The outcome of a check: the error completes "Invalid value: ...".
pub type Verdict = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

fn lower_alphanumeric(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// Whether `text` is made of `edge` bytes, with those of `inner` allowed between its ends.
fn is_word(text: &str, edge: impl Fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|first| edge(*first))
        && bytes.last().is_some_and(|last| edge(*last))
        && bytes.iter().all(|byte| edge(*byte) || inner.contains(byte))
}

fn is_label(text: &str) -> bool {
    is_word(text, lower_alphanumeric, b"-")
}

fn is_name_part(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_alphanumeric(), b"-_.")
}

/// An RFC 1123 label, such as `my-name`.
pub fn dns_label(text: &str) -> Verdict {
    require(text.len() <= 63, "must be no more than 63 characters")?;
    require(
        is_label(text),
        "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must start and end with an alphanumeric character (e.g. 'my-name',  or '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')",
    )
}

/// An RFC 1123 subdomain, such as `example.com`.
pub fn dns_subdomain(text: &str) -> Verdict {
    require(text.len() <= 253, "must be no more than 253 characters")?;
    require(
        text.split('.').all(is_label),
        "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')",
    )
}

/// A subdomain whose parts may hold underscores, as DNS search paths may.
pub fn dns_subdomain_with_underscore(text: &str) -> Verdict {
    require(text.len() <= 253, "must be no more than 253 characters")?;
    require(
        text.split('.').all(|part| {
            is_word(
                part.strip_prefix('_').unwrap_or(part),
                lower_alphanumeric,
                b"-_",
            )
        }),
        "must be a lowercase domain name: a-z, 0-9, '_', '-' and '.', with each part ending in a letter or digit",
    )
}

/// A subdomain under a wildcard, such as `*.example.com`.
pub fn wildcard_dns_subdomain(text: &str) -> Verdict {
    require(text.len() <= 253, "must be no more than 253 characters")?;
    require(
        text.strip_prefix("*.")
            .is_some_and(|rest| dns_subdomain(rest).is_ok()),
        "must be '*.' followed by a lowercase RFC 1123 subdomain",
    )
}

/// An RFC 1035 label, which starts with a letter.
pub fn dns1035_label(text: &str) -> Verdict {
    require(text.len() <= 63, "must be no more than 63 characters")?;
    require(
        is_label(text) && text.starts_with(|first: char| first.is_ascii_lowercase()),
        "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')",
    )
}

/// A label or annotation key, such as `example.com/MyName`.
pub fn qualified_name(text: &str) -> Verdict {
    let name = match text.split_once('/') {
        Some((prefix, name)) => {
            dns_subdomain(prefix).or(Err("the prefix before '/' must be a lowercase RFC 1123 subdomain of at most 253 characters"))?;
            name
        }
        None => text,
    };
    require(
        name.len() <= 63,
        "name part must be no more than 63 characters",
    )?;
    require(
        is_name_part(name),
        "name part must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')",
    )
}

/// A label's value, which may be empty.
pub fn label_value(text: &str) -> Verdict {
    require(text.len() <= 63, "must be no more than 63 characters")?;
    require(
        text.is_empty() || is_name_part(text),
        "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')",
    )
}

/// The start of a name that is safe as one segment of a URL's path.
pub fn path_segment_prefix(text: &str) -> Verdict {
    require(!text.contains(['/', '%']), "may not contain '/' or '%'")
}

/// A name that is safe as one segment of a URL's path.
pub fn path_segment(text: &str) -> Verdict {
    require(text != "." && text != "..", "may not be '.' or '..'")?;
    path_segment_prefix(text)
}

/// A key of a ConfigMap or Secret, which becomes a file's name.
pub fn config_key(text: &str) -> Verdict {
    require(text.len() <= 253, "must be no more than 253 characters")?;
    require(
        is_word(
            text,
            |byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte),
            b"",
        ),
        "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
    )?;
    require(
        text != "." && !text.starts_with(".."),
        "may not be '.' or start with '..'",
    )
}

/// An IANA service name, such as `http-2`.
pub fn port_name(text: &str) -> Verdict {
    require(text.len() <= 15, "must be no more than 15 characters")?;
    require(
        is_label(text)
            && !text.contains("--")
            && text.bytes().any(|byte| byte.is_ascii_lowercase()),
        "must be a-z, 0-9 and single inner hyphens, with at least one letter",
    )
}

/// An identifier of the C language.
pub fn c_identifier(text: &str) -> Verdict {
    require(
        is_word(
            text,
            |byte| byte.is_ascii_alphanumeric() || byte == b'_',
            b"",
        ) && !text.starts_with(|first: char| first.is_ascii_digit()),
        "must be letters, digits and '_', and not start with a digit",
    )
}

/// The name of an environment variable.
pub fn env_var_name(text: &str) -> Verdict {
    require(
        is_word(
            text,
            |byte| (b' '..=b'~').contains(&byte) && byte != b'=',
            b"",
        ),
        "must consist of printable ASCII characters other than '='",
    )
}

/// The name of an HTTP header in a probe.
pub fn http_header_name(text: &str) -> Verdict {
    require(
        is_word(
            text,
            |byte| byte.is_ascii_alphanumeric() || byte == b'-',
            b"",
        ),
        "must consist of letters, digits and '-'",
    )
}

/// A domain name of at least two parts, with an optional final dot.
pub fn fully_qualified_domain(text: &str) -> Verdict {
    let text = text.strip_suffix('.').unwrap_or(text);
    dns_subdomain(text)?;
    require(
        text.contains('.'),
        "must be a domain with at least two parts separated by dots",
    )?;
    text.split('.').try_for_each(dns_label)
}

/// A domain name of at least three parts, as a webhook's name is.
pub fn fully_qualified_name(text: &str) -> Verdict {
    dns_subdomain(text)?;
    require(
        text.split('.').count() >= 3,
        "must be a domain with at least three parts separated by dots",
    )
}

/// A domain followed by a path, such as `example.com/controller`.
pub fn domain_prefixed_path(text: &str) -> Verdict {
    const RULE: &str = "must be a domain followed by a URL path, such as 'example.com/name'";
    let (domain, path) = text.split_once('/').ok_or(RULE)?;
    dns_subdomain(domain)?;
    require(
        is_word(
            path,
            |byte| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:".contains(&byte),
            b"",
        ),
        RULE,
    )
}

/// Applies a rule for names to the start of one, which may end in a hyphen. As in Kubernetes, the
/// character before that hyphen goes unchecked too.
pub fn name_prefix(prefix: &str, rule: fn(&str) -> Verdict) -> Verdict {
    match prefix.strip_suffix('-') {
        Some(stem) if !stem.is_empty() => {
            let checked = &stem[..stem.floor_char_boundary(stem.len() - 1)];
            rule(&format!("{checked}a"))
        }
        _ => rule(prefix),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(rule: fn(&str) -> Verdict, good: &[&str], bad: &[&str]) {
        good.iter()
            .for_each(|text| assert_eq!(rule(text), Ok(()), "{text}"));
        bad.iter()
            .for_each(|text| assert!(rule(text).is_err(), "{text}"));
    }

    #[test]
    fn each_kind_of_name() {
        let long = "a".repeat(64);
        check(dns_label, &["a", "1-a"], &["", "-a", "a.b", "A", &long]);
        check(dns_subdomain, &["a.b-c", &long], &["", "a..b", "a.", "a_b"]);
        check(dns_subdomain_with_underscore, &["_a.b_c"], &["a_", "_"]);
        check(wildcard_dns_subdomain, &["*.a.b"], &["*", "a.*.b"]);
        check(dns1035_label, &["a1"], &["1a"]);
        check(
            qualified_name,
            &["A_b.c", "a.b/C"],
            &["", "/a", "a/", "a/b/c", "A/b", &long],
        );
        check(label_value, &["", "A.b"], &["a/b", "-", "é"]);
        check(path_segment, &["a:b", "..."], &["..", "a/b", "a%"]);
        check(config_key, &[".a", "A_b"], &["", ".", "..a", "a b"]);
        check(port_name, &["h2-c"], &["80", "a--b", "abcdefghijklmnop"]);
        check(c_identifier, &["_a1"], &["1a", "a-b"]);
        check(env_var_name, &["1 a"], &["", "a=b"]);
        check(fully_qualified_domain, &["a.b."], &["a"]);
        check(fully_qualified_name, &["a.b.c"], &["a.b"]);
        check(domain_prefixed_path, &["a.b/c/d"], &["a.b", "a/", "a/b c"]);
    }
}
