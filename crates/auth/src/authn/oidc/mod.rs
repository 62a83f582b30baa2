//! Tokens from an OpenID Connect issuer.

mod key_set;
mod mapping;

use key_set::KeySet;
use mapping::Mapping;
use pintle_net::{Client, ClientOptions, Endpoint, Trust, check_fields};
use pintle_release::{Features, Gate};
use pintle_request::User;
use pintle_value::time::Time;
use pintle_value::{Value, format_str};

use super::CREDENTIAL_ID;
use crate::jose::{self, Jwt};

/// How far the issuer's clock may be ahead.
const SKEW_SECONDS: i64 = 300;

pub(super) struct Issuer {
    pub url: String,
    audiences: Vec<String>,
    algorithms: Vec<String>,
    keys: KeySet,
    mapping: Mapping,
}

impl Issuer {
    /// Reads one entry of a configuration's `jwt`. Nothing is fetched until a token comes.
    pub fn new(settings: &Value, algorithms: Vec<String>) -> Result<Self, String> {
        check_fields(
            settings,
            "",
            &[
                "issuer{}",
                "claimValidationRules[{}]",
                "claimMappings{}",
                "userValidationRules[{}]",
            ],
        )?;
        let issuer = &settings["issuer"];
        check_fields(
            issuer,
            "issuer",
            &[
                "url",
                "discoveryURL",
                "certificateAuthority",
                "audiences[]",
                "audienceMatchPolicy",
            ],
        )?;
        let url = https_url(issuer, "url")?;
        let discovery = match issuer["discoveryURL"].text() {
            "" => format!(
                "{}/.well-known/openid-configuration",
                url.trim_end_matches('/')
            ),
            _ => https_url(issuer, "discoveryURL")?,
        };
        let audiences: Vec<_> = issuer["audiences"].texts().map(String::from).collect();
        match (audiences.len(), issuer["audienceMatchPolicy"].text()) {
            _ if audiences.is_empty() || audiences.iter().any(String::is_empty) => {
                return Err("issuer.audiences is required".into());
            }
            (1, "") | (_, "MatchAny") => {}
            _ => {
                return Err(
                    "issuer.audienceMatchPolicy must be MatchAny, or absent with one audience"
                        .into(),
                );
            }
        }
        let trust = Trust::from_bundle(issuer["certificateAuthority"].text().as_bytes());
        let trust = trust.map_err(|problem| format!("issuer.certificateAuthority: {problem}"))?;
        let keys = KeySet::new(
            Client::new(ClientOptions {
                trust,
                ..ClientOptions::default()
            }),
            url.clone(),
            discovery,
        );
        Ok(Self {
            url,
            audiences,
            algorithms,
            keys,
            mapping: Mapping::new(settings)?,
        })
    }

    /// The user of a token that names this issuer.
    pub async fn identify(&self, jwt: &Jwt<'_>, features: Features) -> Result<User, String> {
        let (claims, now) = (&jwt.claims, Time::now().unix());
        if !self
            .algorithms
            .iter()
            .any(|algorithm| algorithm == jwt.algorithm())
        {
            return Err(format!(
                "the token's algorithm is not one of {:?}",
                self.algorithms
            ));
        }
        let audiences = jose::strings(&claims["aud"]).unwrap_or_default();
        if !self
            .audiences
            .iter()
            .any(|audience| audiences.contains(&audience.as_str()))
        {
            return Err(format!(
                "the token is not for any of the audiences {:?}",
                self.audiences
            ));
        }
        if jose::seconds(claims, "exp")?.is_none_or(|expiry| expiry < now) {
            return Err("the token has expired".into());
        }
        if jose::seconds(claims, "nbf")?.is_some_and(|start| start > now + SKEW_SECONDS) {
            return Err("the token is not valid yet".into());
        }
        self.keys.verify(jwt).await?;
        let mut user = self.mapping.user(claims)?;
        if let Some(id) = claims["jti"]
            .as_str()
            .filter(|id| !id.is_empty() && features.has(Gate::ServiceAccountTokenJTI))
        {
            user.extra
                .insert(CREDENTIAL_ID.into(), vec![format_str!("JTI={id}")]);
        }
        self.mapping.check_user(&user)?;
        Ok(user)
    }
}

fn https_url(issuer: &Value, field: &str) -> Result<String, String> {
    let url = issuer[field].text();
    if url.starts_with("https://") && !url.contains(['?', '#']) && Endpoint::from_url(url).is_ok() {
        Ok(url.into())
    } else {
        Err(format!(
            "issuer.{field} must be an https URL without a query or a fragment"
        ))
    }
}
