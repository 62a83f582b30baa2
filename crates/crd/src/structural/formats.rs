//! The string formats that Kubernetes enforces.

use pintle_cel::{Url, formats};
use pintle_release::{Features, Gate};
use pintle_value::{Value, ip, names};

pub(crate) struct Format {
    pub name: &'static str,
    pub accepts: fn(&str) -> bool,
}

const fn format(name: &'static str, accepts: fn(&str) -> bool) -> Format {
    Format { name, accepts }
}

static FORMATS: &[Format] = &[
    format("bsonobjectid", |text| is_hex(text, 24)),
    format("byte", formats::is_base64),
    format("cidr", |text| ip::parse_cidr(text).is_some()),
    format("creditcard", is_credit_card),
    format("date", |text| formats::date(text).is_some()),
    format("date-time", |text| formats::date_time(text).is_some()),
    format("duration", |text| formats::duration(text).is_some()),
    format("email", is_email),
    format("hexcolor", |text| {
        [3, 6]
            .into_iter()
            .any(|length| is_hex(text.strip_prefix('#').unwrap_or(text), length))
    }),
    format("hostname", is_hostname),
    format("ipv4", |text| {
        ip::parse(text).is_some() && text.contains('.')
    }),
    format("ipv6", |text| {
        ip::parse(text).is_some() && text.contains(':')
    }),
    format("isbn", |text| is_isbn10(text) || is_isbn13(text)),
    format("isbn10", is_isbn10),
    format("isbn13", is_isbn13),
    format("k8s-long-name", |text| names::dns_subdomain(text).is_ok()),
    format("k8s-short-name", |text| names::dns_label(text).is_ok()),
    format("mac", is_mac),
    format("password", |_| true),
    format("rgbcolor", is_rgb_color),
    format("ssn", is_social_security_number),
    format("uri", |text| Url::parse_request(text).is_ok()),
    format("uuid", |text| formats::is_uuid(text, None)),
    format("uuid3", |text| formats::is_uuid(text, Some(3))),
    format("uuid4", |text| formats::is_uuid(text, Some(4))),
    format("uuid5", |text| formats::is_uuid(text, Some(5))),
];

/// Hyphens in a format's name do not count.
pub(super) fn named(name: &str, features: Features) -> Option<&'static Format> {
    let letters = |name| str::bytes(name).filter(|byte| *byte != b'-');
    FORMATS
        .iter()
        .find(|format| letters(format.name).eq(letters(name)))
        .filter(|format| !format.name.starts_with("k8s") || features.compatible_meets("34.."))
}

/// The narrower kind of number that a format asks for.
#[derive(Clone, Copy)]
pub(crate) enum Width {
    Int32,
    Float,
}

pub(super) fn width(schema: &Value, features: Features) -> Option<Width> {
    match (schema["type"].text(), schema["format"].text()) {
        _ if !features.has(Gate::NumberFormats) => None,
        ("integer", "int32") => Some(Width::Int32),
        ("number", "float") => Some(Width::Float),
        _ => None,
    }
}

/// The node's format, if it means nothing and the release warns of that.
pub(crate) fn unknown_format(schema: &Value, features: Features) -> Option<&str> {
    let format = schema["format"].as_str()?;
    let is_known = match schema["type"].text() {
        _ if !features.has(Gate::UnknownFormatWarnings) => true,
        "string" => named(format, features).is_some(),
        _ if !features.has(Gate::NumberFormats) => true,
        "" => named(format, features).is_some(),
        "integer" => matches!(format, "int32" | "int64"),
        "number" => matches!(format, "float" | "double"),
        _ => false,
    };
    (!is_known).then_some(format)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_credit_card(text: &str) -> bool {
    let digits: Vec<_> = text.chars().filter_map(|c| c.to_digit(10)).collect();
    let has_issuer = matches!(
        (digits.len(), digits.as_slice()),
        (13 | 16, [4, ..])
            | (
                16,
                [5, 1..=5, ..] | [6, 0, 1, 1, ..] | [6, 5, ..] | [3, 5, ..]
            )
            | (15, [3, 4 | 7, ..] | [2, 1, 3, 1, ..] | [1, 8, 0, 0, ..])
            | (14, [3, 0, 0..=5, ..] | [3, 6 | 8, ..])
    );
    let luhn = |(place, digit): (usize, &u32)| {
        if place % 2 == 0 {
            *digit
        } else {
            digit * 2 / 10 + digit * 2 % 10
        }
    };
    has_issuer && digits.iter().rev().enumerate().map(luhn).sum::<u32>() % 10 == 0
}

/// An RFC 5322 address, alone or in angle brackets after a name.
fn is_email(text: &str) -> bool {
    let text = text.trim();
    let address = text
        .strip_suffix('>')
        .and_then(|rest| rest.rsplit_once('<'))
        .map_or(text, |(_, address)| address);
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && atom
                .chars()
                .all(|c| !c.is_control() && !" ()<>[]:;@\\,\"".contains(c))
    };
    let is_dotted = |part: &str| part.split('.').all(is_atom);
    let is_enclosed =
        |part: &str, open, close| part.len() > 2 && part.starts_with(open) && part.ends_with(close);
    address.rsplit_once('@').is_some_and(|(local, domain)| {
        (is_dotted(local) || is_enclosed(local, '"', '"'))
            && (is_dotted(domain) || is_enclosed(domain, '[', ']'))
    })
}

fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_alphanumeric() || c == '-')
    };
    let is_top_level =
        |label: &str| label.chars().count() >= 2 && label.chars().all(char::is_alphabetic);
    text.len() <= 255
        && text.split('.').all(is_label)
        && text
            .rsplit_once('.')
            .is_none_or(|(_, last)| is_top_level(last))
}

/// The digits of an ISBN, of which a final `X` is ten.
fn isbn_digits(text: &str) -> Option<Vec<u32>> {
    let (text, ten) = text
        .strip_suffix('X')
        .map_or((text, None), |rest| (rest, Some(Some(10))));
    text.chars()
        .filter(|c| *c != '-' && !c.is_whitespace())
        .map(|c| c.to_digit(10))
        .chain(ten)
        .collect()
}

fn is_isbn10(text: &str) -> bool {
    isbn_digits(text).is_some_and(|digits| {
        digits.len() == 10
            && digits
                .iter()
                .zip(1..)
                .map(|(digit, weight)| digit * weight)
                .sum::<u32>()
                % 11
                == 0
    })
}

fn is_isbn13(text: &str) -> bool {
    let checks_out = |digits: &[u32]| {
        digits
            .iter()
            .zip([1, 3].into_iter().cycle())
            .map(|(digit, weight)| digit * weight)
            .sum::<u32>()
            % 10
            == 0
    };
    !text.ends_with('X')
        && isbn_digits(text).is_some_and(|digits| digits.len() == 13 && checks_out(&digits))
}

/// 6, 8 or 20 bytes, in pairs of digits between colons or hyphens, or in fours between dots.
fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)]
        .into_iter()
        .any(|(separator, digits)| {
            text.split(separator).all(|group| is_hex(group, digits))
                && matches!(text.split(separator).count() * digits, 12 | 16 | 40)
        })
}

fn is_rgb_color(text: &str) -> bool {
    let is_level = |level: &str| {
        level
            .parse::<u8>()
            .is_ok_and(|number| number.to_string() == level)
    };
    let levels = text
        .strip_prefix("rgb(")
        .and_then(|rest| rest.strip_suffix(')'));
    levels.is_some_and(|levels| {
        levels.split(',').count() == 3 && levels.split(',').map(str::trim).all(is_level)
    })
}

fn is_social_security_number(text: &str) -> bool {
    let fits = |(index, byte): (usize, u8)| {
        if matches!(index, 3 | 6) {
            b"- ".contains(&byte)
        } else {
            byte.is_ascii_digit()
        }
    };
    text.len() == 11 && text.bytes().enumerate().all(fits)
}
