//! Where a call goes.

use std::fmt::{self, Display};

use http::Uri;

/// An address to dial, and the name to expect there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// A host name, or an IP address without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
    /// The name that the server's certificate must hold; `None` for plain HTTP.
    pub tls_name: Option<String>,
}

impl Endpoint {
    /// A host that is called over TLS under its own name.
    pub fn https(host: &str, port: u16) -> Self {
        Self {
            host: host.into(),
            port,
            tls_name: Some(host.into()),
        }
    }

    /// A host that is called without TLS.
    pub fn http(host: &str, port: u16) -> Self {
        Self {
            host: host.into(),
            port,
            tls_name: None,
        }
    }

    /// The same address, called over TLS under another name.
    pub fn named(self, tls_name: impl Into<String>) -> Self {
        Self {
            tls_name: Some(tls_name.into()),
            ..self
        }
    }

    /// The endpoint of an `http` or `https` URL, and its path and query.
    pub fn from_url(url: &str) -> Result<(Self, Uri), String> {
        let uri: Uri = url
            .parse()
            .map_err(|error| format!("{url:?} is not a URL: {error}"))?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        // `Uri` takes a port that is out of range for none at all, which would mean the default one.
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if uri.port_u16().is_none()
            && !authority
                .trim_end_matches(':')
                .ends_with(uri.host().unwrap_or_default())
        {
            return Err(format!("{url:?} has an invalid port"));
        }
        let endpoint = match uri.scheme_str() {
            Some("https") if !host.is_empty() => Self::https(host, uri.port_u16().unwrap_or(443)),
            Some("http") if !host.is_empty() => Self::http(host, uri.port_u16().unwrap_or(80)),
            _ => return Err(format!("{url:?} is not an http or https URL")),
        };
        let path = match uri.query() {
            Some(query) => format!("{}?{query}", uri.path()),
            None => uri.path().into(),
        };
        Ok((endpoint, path.parse().unwrap_or_default()))
    }

    /// What a request's `Host` says unless its sender sets one.
    pub(crate) fn authority(&self) -> String {
        match (&self.tls_name, self.port) {
            (Some(name), 443) => bracketed(name),
            (None, 80) => bracketed(&self.host),
            (name, port) => format!("{}:{port}", bracketed(name.as_ref().unwrap_or(&self.host))),
        }
    }
}

fn bracketed(host: &str) -> String {
    if host.contains(':') {
        format!("[{host}]")
    } else {
        host.into()
    }
}

impl Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", bracketed(&self.host), self.port)
    }
}
