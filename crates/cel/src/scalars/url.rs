//! URLs, read as Go reads them: nothing is normalised but the scheme.

/// An absolute URL or an absolute path, in its parts as written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Url {
    /// In lower case.
    pub scheme: String,
    /// What comes before an `@`.
    pub user: Option<String>,
    /// With the port, if there is one.
    pub host: String,
    /// Empty in a URL such as `mailto:a@b`, which has `opaque` instead.
    pub path: String,
    /// What follows the scheme, if that does not start with a slash.
    pub opaque: String,
    /// What follows a `?`.
    pub query: String,
    /// What follows a `#`.
    pub fragment: String,
}

impl Url {
    /// Reads a URL, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err("it has a control character");
        }
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && is_made_of(scheme, "+-.")
        };
        let (scheme, rest) = rest
            .split_once(':')
            .filter(|(scheme, _)| is_scheme(scheme))
            .unwrap_or(("", rest));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query: query.into(),
            fragment: fragment.into(),
            ..Self::default()
        };
        match rest.strip_prefix("//") {
            Some(rest) if !scheme.is_empty() || !rest.starts_with('/') => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                url.read_authority(authority)?;
                url.path = path.into();
            }
            _ if rest.starts_with('/') || text == "*" => url.path = rest.into(),
            _ if scheme.is_empty() => return Err("invalid URI for request"),
            _ => url.opaque = rest.into(),
        }
        if [&url.path, &url.host, &url.fragment]
            .into_iter()
            .all(|part| has_valid_escapes(part))
        {
            Ok(url)
        } else {
            Err("it has an invalid escape")
        }
    }

    /// Reads a URL as an HTTP request would have it, where a `#` cannot end the host.
    pub fn parse_request(text: &str) -> Result<Self, &'static str> {
        let url = Self::parse(text)?;
        let ends_at_host = [&url.path, &url.query, &url.opaque]
            .into_iter()
            .all(String::is_empty);
        if ends_at_host && text.contains('#') {
            Err("its host is invalid")
        } else {
            Ok(url)
        }
    }

    fn read_authority(&mut self, authority: &str) -> Result<(), &'static str> {
        let (user, host) = authority
            .rsplit_once('@')
            .map_or((None, authority), |(user, host)| (Some(user), host));
        if user
            .is_some_and(|user| !is_made_of(user, "-._:~!$&'()*+,;=%@") || !has_valid_escapes(user))
        {
            return Err("its user information is invalid");
        }
        let (name, port) = split_port(host);
        if !port.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("its port is invalid");
        }
        let ascii: String = name.chars().filter(char::is_ascii).collect();
        let (address, zone) = name
            .split_once("%25")
            .filter(|_| name.starts_with('['))
            .unwrap_or((name, ""));
        let is_address = || {
            address[1..]
                .trim_end_matches(']')
                .parse::<std::net::Ipv6Addr>()
                .is_ok()
                && zone != "]"
        };
        // In a host only what is not ASCII may be escaped, and a percent sign.
        let escapes_ascii = address.split('%').skip(1).any(|after| {
            after.starts_with(|digit| ('0'..'8').contains(&digit)) && !after.starts_with("25")
        });
        if escapes_ascii
            || (name.contains('[') && !(name.starts_with('[') && is_address()))
            || name.starts_with('[') != name.ends_with(']')
            || !is_made_of(&ascii, "-._~!$&'()*+,;=:[]<>\"%")
        {
            return Err("its host is invalid");
        }
        (self.user, self.host) = (user.map(Into::into), host.into());
        Ok(())
    }
}

pub(crate) fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub(crate) fn has_valid_escapes(text: &str) -> bool {
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    text.split('%')
        .skip(1)
        .all(|after| after.as_bytes().get(..2).is_some_and(is_hex))
}

pub(crate) fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .unwrap_or((host, ""))
}
