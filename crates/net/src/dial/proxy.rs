//! Which proxy a call goes through.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use percent_encoding::percent_decode_str;

use super::no_proxy::NoProxy;
use crate::endpoint::Endpoint;

/// The proxies that a client uses.
#[derive(Clone, Debug, Default)]
pub enum Proxy {
    /// Those that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` name. Loopback is always called directly.
    #[default]
    Environment,
    /// None.
    Direct,
    /// This one, for every call.
    Always(Box<Hop>),
}

impl Proxy {
    /// The proxy at an `http`, `https` or `socks5` URL.
    pub fn from_url(url: &str) -> Result<Self, String> {
        Hop::parse(url).map(Box::new).map(Self::Always)
    }

    pub(super) fn choices(&self) -> Choices {
        let for_all = |hop: Option<Hop>| Choices {
            https: Ok(hop.clone()),
            http: Ok(hop),
            exempt: None,
        };
        match self {
            Self::Environment => Choices::from_variables(|name| std::env::var(name).ok()),
            Self::Direct => for_all(None),
            Self::Always(hop) => for_all(Some(Hop::clone(hop))),
        }
    }
}

/// One proxy.
#[derive(Clone)]
pub struct Hop {
    pub(super) endpoint: Endpoint,
    pub(super) is_socks: bool,
    pub(super) credentials: Option<(String, String)>,
}

impl Hop {
    /// No error quotes the URL, which may hold a password.
    fn parse(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let (user, address) = authority.rsplit_once('@').unzip();
        let address = address.unwrap_or(authority);
        let has_port = address
            .rsplit(']')
            .next()
            .is_some_and(|end| end.contains(':'));
        let (url, is_socks) = match scheme.to_ascii_lowercase().as_str() {
            scheme @ ("http" | "https") => (format!("{scheme}://{address}"), false),
            "socks5" | "socks5h" if has_port => (format!("http://{address}"), true),
            "socks5" | "socks5h" => (format!("http://{address}:1080"), true),
            _ => return Err("a proxy's scheme must be http, https or socks5".into()),
        };
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = user.map(|user| user.split_once(':').unwrap_or((user, "")));
        Ok(Self {
            endpoint: Endpoint::from_url(&url)
                .or(Err("the proxy's host or port is invalid"))?
                .0,
            is_socks,
            credentials: credentials.map(|(user, password)| (decoded(user), decoded(password))),
        })
    }

    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.credentials.as_ref()?;
        let encoded = STANDARD.encode(format!("{user}:{password}"));
        let mut header = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}

impl fmt::Debug for Hop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.endpoint)
    }
}

/// A proxy for each scheme. One that is misspelt fails the calls that it should have carried.
pub(super) struct Choices {
    https: Result<Option<Hop>, String>,
    http: Result<Option<Hop>, String>,
    exempt: Option<NoProxy>,
}

impl Choices {
    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| {
            let set = |name: &str| variable(name).filter(|text| !text.is_empty());
            set(name).or_else(|| set(&name.to_lowercase()))
        };
        let hop = |name: &str| {
            let hop = either_case(name).map(|url| Hop::parse(&url)).transpose();
            hop.map_err(|problem| format!("{name}: {problem}"))
        };
        Self {
            https: hop("HTTPS_PROXY"),
            http: hop("HTTP_PROXY"),
            exempt: Some(NoProxy::parse(&either_case("NO_PROXY").unwrap_or_default())),
        }
    }

    pub fn hop_for(&self, to: &Endpoint) -> Result<Option<&Hop>, String> {
        let (host, port) = to.origin();
        let choice = if to.tls_name.is_some() {
            &self.https
        } else {
            &self.http
        };
        match choice {
            Ok(None) => Ok(None),
            _ if to.socket.is_some() => Ok(None),
            _ if self
                .exempt
                .as_ref()
                .is_some_and(|exempt| exempt.covers(host, port)) =>
            {
                Ok(None)
            }
            choice => choice.as_ref().map(Option::as_ref).map_err(String::clone),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_chooses_by_scheme_and_by_the_urls_host() {
        let choices = |https: &'static str| {
            Choices::from_variables(move |name| match name {
                "HTTPS_PROXY" => Some(String::new()),
                "https_proxy" => Some(https.into()),
                "NO_PROXY" => Some(".svc".into()),
                _ => None,
            })
        };
        let chosen = |https, to: Endpoint| format!("{:?}", choices(https).hop_for(&to));
        let hook = || Endpoint::https("10.0.0.7", 443);
        assert_eq!(chosen("gate:3128", hook()), "Ok(Some(gate:3128))");
        assert_eq!(
            chosen("socks5://a:b%40@[::1]/", hook()),
            "Ok(Some([::1]:1080))"
        );
        assert_eq!(
            chosen("gate", hook().standing_for("a.b.svc", 443)),
            "Ok(None)"
        );
        assert_eq!(chosen("gate", Endpoint::http("10.0.0.7", 80)), "Ok(None)");
        assert_eq!(
            chosen("ftp://gate", Endpoint::https("localhost", 1)),
            "Ok(None)"
        );
        let refused = chosen("http://a:secret@gate:port", hook());
        assert!(refused.starts_with("Err(\"HTTPS_PROXY") && !refused.contains("secret"));
    }
}
