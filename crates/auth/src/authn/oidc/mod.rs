//! Tokens from an OpenID Connect issuer.

mod mapping;
mod provider;

use std::sync::Arc;
use std::time::Duration;

use pintle_net::{
    Client, ClientOptions, Egress, Endpoint, Fingerprint, Trust, Verdicts, check_fields,
};
use pintle_release::{Features, Gate};
use pintle_request::User;
use pintle_value::{Value, format_str};

use self::mapping::Mapping;
pub use self::provider::KeyFetches;
pub(super) use self::provider::issuer_of;
use self::provider::{Expected, Provider};
use crate::identity::CREDENTIAL_ID;
use crate::jose::Jwt;

/// How long another provider's keys are kept, for the claims that it vouches for.
const OTHER_PROVIDER_MEMORY: Duration = Duration::from_secs(86_400);
/// How long a distributed claim is kept, so that each request does not fetch it. kube-apiserver
/// keeps a token's whole verdict for as long.
const CLAIM_MEMORY: Duration = Duration::from_secs(10);

pub(super) struct Issuer {
    provider: Arc<Provider>,
    expected: Expected,
    mapping: Mapping,
    features: Features,
    others: Verdicts<Arc<Provider>>,
    distributed: Verdicts<Value>,
}

impl Issuer {
    /// Reads one entry of a configuration's `jwt`. Nothing is fetched until a token comes.
    pub fn new(
        settings: &Value,
        algorithms: Vec<String>,
        features: Features,
        egress: &Egress,
    ) -> Result<Self, String> {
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
                "egressSelectorType",
            ],
        )?;
        let url = https_url(issuer, "url")?.ok_or("issuer.url is required")?;
        let discovery_url = https_url(issuer, "discoveryURL")?;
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
        let client = Client::new(ClientOptions {
            trust: trust.map_err(|problem| format!("issuer.certificateAuthority: {problem}"))?,
            tunnel: match issuer["egressSelectorType"].text() {
                "" => None,
                _ if !features.has(Gate::StructuredAuthenticationConfigurationEgressSelector) => {
                    return Err("issuer.egressSelectorType needs the feature gate StructuredAuthenticationConfigurationEgressSelector".into());
                }
                name => egress
                    .named(name)
                    .map_err(|problem| format!("issuer.egressSelectorType: {problem}"))?,
            },
            ..ClientOptions::default()
        });
        Ok(Self {
            provider: Arc::new(Provider::new(client, &url, discovery_url)),
            expected: Expected {
                audiences,
                algorithms,
            },
            mapping: Mapping::new(settings)?,
            features,
            others: Verdicts::default(),
            distributed: Verdicts::default(),
        })
    }

    pub fn url(&self) -> &str {
        &self.provider.url
    }

    pub fn fetches(&self) -> KeyFetches {
        *self.provider.fetches.lock()
    }

    /// Keeps the keys of the entry that this one replaces, until it has fetched its own.
    pub fn succeed(&self, earlier: &Self) {
        self.provider.keys.inherit(&earlier.provider.keys);
        *self.provider.fetches.lock() = earlier.fetches();
    }

    /// The user of a token that names this issuer.
    pub async fn identify(&self, jwt: &Jwt<'_>) -> Result<User, String> {
        self.provider.verify(jwt, &self.expected).await?;
        let mut claims = with_doubles(&jwt.claims);
        if let Some(name) = self
            .mapping
            .groups_claim()
            .filter(|name| claims.get(name).is_none())
            && let Some(source) = claims["_claim_names"][name].as_str()
            && !claims["_claim_sources"][source]["endpoint"].is_zero()
        {
            let fetched = self
                .fetch_claim(name, &claims["_claim_sources"][source])
                .await;
            claims.set(
                name,
                fetched.map_err(|problem| format!("the distributed claim {name:?}: {problem}"))?,
            );
        }
        let mut user = self.mapping.user(&claims)?;
        if let Some(id) = claims["jti"]
            .as_str()
            .filter(|id| !id.is_empty() && self.features.has(Gate::ServiceAccountTokenJTI))
        {
            user.extra
                .insert(CREDENTIAL_ID.into(), vec![format_str!("JTI={id}")]);
        }
        self.mapping.check_user(&user)?;
        Ok(user)
    }

    /// A claim that the token leaves to another service, which answers with a token of its own. The
    /// issuer has signed that service's address, so whichever provider it names is believed.
    async fn fetch_claim(&self, name: &str, source: &Value) -> Result<Value, String> {
        let (url, access_token) = (source["endpoint"].text(), source["access_token"].text());
        let key = Fingerprint::of([url.as_bytes(), access_token.as_bytes()]);
        if let Some(claim) = self.distributed.get(key) {
            return Ok(claim);
        }
        let answer = self.provider.get(url, access_token).await?;
        let jwt = str::from_utf8(&answer)
            .ok()
            .and_then(|text| Jwt::parse(text.trim()));
        let jwt = jwt.ok_or("its source did not answer with a token")?;
        self.provider_at(issuer_of(&jwt))
            .verify(&jwt, &self.expected)
            .await?;
        let claim = with_doubles(jwt.claims.get(name).ok_or("its source's token lacks it")?);
        self.distributed.put(key, claim.clone(), CLAIM_MEMORY);
        Ok(claim)
    }

    fn provider_at(&self, url: &str) -> Arc<Provider> {
        if url == self.url() {
            return self.provider.clone();
        }
        let key = Fingerprint::of_text(url);
        self.others.get(key).unwrap_or_else(|| {
            let other = Arc::new(Provider::new(self.provider.client.clone(), url, None));
            self.others.put(key, other.clone(), OTHER_PROVIDER_MEMORY);
            other
        })
    }
}

/// Go decodes every number of a claim as a double, and expressions are written for that.
fn with_doubles(claim: &Value) -> Value {
    match claim {
        Value::Int(number) => Value::Float(*number as f64),
        Value::Array(_) => claim.items().iter().map(with_doubles).collect(),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(name, field)| (name, with_doubles(field)));
            pintle_value::Map::from_iter(fields).into()
        }
        other => other.clone(),
    }
}

fn https_url(issuer: &Value, field: &str) -> Result<Option<String>, String> {
    let url = issuer[field].text();
    let authority = url
        .strip_prefix("https://")
        .and_then(|rest| rest.split('/').next());
    match authority {
        _ if url.is_empty() => Ok(None),
        Some(host)
            if !host.contains('@')
                && !url.contains(['?', '#'])
                && Endpoint::from_url(url).is_ok() =>
        {
            Ok(Some(url.into()))
        }
        _ => Err(format!(
            "issuer.{field} must be an https URL without a user, a query or a fragment"
        )),
    }
}
