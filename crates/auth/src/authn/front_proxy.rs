//! Users named in headers by a proxy that holds a trusted certificate.

use http::HeaderMap;
use pintle_net::ConfigError;
use pintle_release::{Features, Gate};
use pintle_request::User;
use pintle_value::Str;

use crate::headers::{header_texts, prefixed_headers, remove_prefixed};
use crate::options::AuthenticationOptions;

/// The headers that this server itself sends to aggregated servers start so. No client may supply them.
const STANDARD_PREFIX: &str = "x-remote-";

pub(super) struct FrontProxy {
    options: AuthenticationOptions,
    extra_prefixes: Vec<String>,
}

impl FrontProxy {
    pub fn new(options: &AuthenticationOptions, features: Features) -> Result<Self, ConfigError> {
        let uid_headers = &options.requestheader_uid_headers;
        if !uid_headers.is_empty() && !features.has(Gate::RemoteRequestHeaderUID) {
            return Err(ConfigError::new(
                "--requestheader-uid-headers needs the feature gate RemoteRequestHeaderUID",
            ));
        }
        if !uid_headers.is_empty()
            && !uid_headers
                .iter()
                .any(|name| name.eq_ignore_ascii_case("X-Remote-Uid"))
        {
            return Err(ConfigError::new(
                "--requestheader-uid-headers must include X-Remote-Uid",
            ));
        }
        let extra_prefixes = options
            .requestheader_extra_headers_prefix
            .iter()
            .map(|prefix| prefix.to_lowercase())
            .collect();
        Ok(Self {
            options: options.clone(),
            extra_prefixes,
        })
    }

    /// Removes the proxy's headers, whoever sent them. They count only if `proxy_name`, the common
    /// name of a certificate from the proxies' authority, is allowed.
    pub fn take_user(&self, headers: &mut HeaderMap, proxy_name: Option<&str>) -> Option<User> {
        let options = &self.options;
        let allowed = &options.requestheader_allowed_names;
        let is_proxy = proxy_name
            .is_some_and(|name| allowed.is_empty() || allowed.iter().any(|other| other == name));
        let user = is_proxy
            .then(|| self.user(headers))
            .filter(|user| !user.name.is_empty());
        let named = [
            &options.requestheader_username_headers,
            &options.requestheader_uid_headers,
            &options.requestheader_group_headers,
        ];
        for name in named.into_iter().flatten() {
            headers.remove(name);
        }
        for prefix in self
            .extra_prefixes
            .iter()
            .map(String::as_str)
            .chain([STANDARD_PREFIX])
        {
            remove_prefixed(headers, prefix);
        }
        user
    }

    fn user(&self, headers: &HeaderMap) -> User {
        let options = &self.options;
        let is_given = |text: &Str| !text.is_empty();
        let first = |names: &[String]| {
            names
                .iter()
                .find_map(|name| header_texts(headers, name).next().filter(is_given))
        };
        let groups = options
            .requestheader_group_headers
            .iter()
            .flat_map(|name| header_texts(headers, name));
        let mut user = User {
            name: first(&options.requestheader_username_headers).unwrap_or_default(),
            uid: first(&options.requestheader_uid_headers).unwrap_or_default(),
            groups: groups.filter(is_given).collect(),
            ..User::default()
        };
        for prefix in &self.extra_prefixes {
            prefixed_headers(headers, prefix, &mut user.extra);
        }
        user
    }

    pub fn published_lists(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        let options = &self.options;
        let lists = [
            (
                "requestheader-allowed-names",
                &options.requestheader_allowed_names,
            ),
            (
                "requestheader-username-headers",
                &options.requestheader_username_headers,
            ),
            (
                "requestheader-group-headers",
                &options.requestheader_group_headers,
            ),
            (
                "requestheader-extra-headers-prefix",
                &options.requestheader_extra_headers_prefix,
            ),
        ];
        let uids = Some((
            "requestheader-uid-headers",
            &options.requestheader_uid_headers,
        ))
        .filter(|(_, names)| !names.is_empty());
        lists.into_iter().chain(uids)
    }
}
