//! Where a call goes.

use std::fmt::{self, Display};
use std::path::PathBuf;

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
    /// A Unix socket to connect to instead.
    pub(crate) socket: Option<PathBuf>,
    /// The host and port of the URL that was resolved to this address.
    alias: Option<(String, u16)>,
}

impl Endpoint {
    /// A host that is called over TLS under its own name.
    pub fn https(host: &str, port: u16) -> Self {
        Self::http(host, port).named(host)
    }

    /// A host that is called without TLS.
    pub fn http(host: &str, port: u16) -> Self {
        Self {
            host: host.into(),
            port,
            tls_name: None,
            socket: None,
            alias: None,
        }
    }

    /// A Unix socket, called without TLS unless it is [`Endpoint::named`]. A leading `@` stands
    /// for Linux's abstract namespace.
    pub fn unix(path: impl Into<PathBuf>) -> Self {
        Self {
            socket: Some(path.into()),
            ..Self::http("localhost", 80)
        }
    }

    /// The same address, as what a URL's host and port were resolved to. They go in the `Host`
    /// header, and decide on a proxy, which is asked for them and not for the address.
    pub fn standing_for(self, host: &str, port: u16) -> Self {
        Self {
            alias: Some((host.into(), port)),
            ..self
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

    /// The host and port that a URL for this endpoint would have.
    pub(crate) fn origin(&self) -> (&str, u16) {
        match &self.alias {
            Some((host, port)) => (host, *port),
            None => (&self.host, self.port),
        }
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls_name.is_some() {
            "https"
        } else {
            "http"
        }
    }

    /// What a request's `Host` says unless its sender sets one.
    pub(crate) fn authority(&self) -> String {
        match (&self.alias, &self.tls_name, self.port) {
            (Some((host, port)), ..) => host_port(host, *port),
            _ if self.socket.is_some() => self.host.clone(),
            (_, Some(name), 443) => bracketed(name),
            (_, None, 80) => bracketed(&self.host),
            (_, name, port) => host_port(name.as_ref().unwrap_or(&self.host), port),
        }
    }
}

pub(crate) fn host_port(host: &str, port: u16) -> String {
    format!("{}:{port}", bracketed(host))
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
        match &self.socket {
            Some(path) => path.display().fmt(formatter),
            None => formatter.write_str(&host_port(&self.host, self.port)),
        }
    }
}
