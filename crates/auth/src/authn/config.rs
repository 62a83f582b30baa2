//! The AuthenticationConfiguration file, and the `--oidc` flags that abbreviate one.

use std::sync::Arc;

use parking_lot::Mutex;
use pintle_net::{ConfigError, Egress, Reloaded, check_fields, parse_config};
use pintle_release::{Features, Gate};
use pintle_value::{Value, value};

use super::oidc::Issuer;
use crate::jose::ALGORITHMS;
use crate::options::{AuthOptions, OidcOptions};
use crate::setting::{Setting, check_config_kind};

const MAX_ISSUERS: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Config {
    pub issuers: Arc<[Issuer]>,
    pub anonymous: Option<Anonymous>,
}

/// Where requests need no credentials.
#[derive(Clone, PartialEq)]
pub(super) enum Anonymous {
    Nowhere,
    Everywhere,
    At(Vec<String>),
}

impl Anonymous {
    pub fn allows(&self, path: &str) -> bool {
        match self {
            Self::Nowhere => false,
            Self::Everywhere => true,
            Self::At(paths) => paths.iter().any(|allowed| allowed == path),
        }
    }

    fn parse(settings: &Value) -> Result<Self, String> {
        check_fields(settings, "anonymous", &["enabled?", "conditions[{}]"])?;
        let path = |condition: &Value| {
            check_fields(condition, "anonymous.conditions", &["path"])
                .map(|()| condition["path"].text().into())
        };
        let paths = settings["conditions"]
            .items()
            .iter()
            .map(path)
            .collect::<Result<Vec<_>, _>>()?;
        match (settings["enabled"].is_true(), paths.is_empty()) {
            (true, true) => Ok(Self::Everywhere),
            (true, false) => Ok(Self::At(paths)),
            (false, true) => Ok(Self::Nowhere),
            (false, false) => Err("anonymous.conditions needs anonymous.enabled".into()),
        }
    }
}

impl Config {
    /// The configuration that the flags give. A file's replacements may change only its issuers.
    pub fn load(
        options: &AuthOptions,
        setting: Setting<'_>,
    ) -> Result<Reloaded<Self>, ConfigError> {
        let (features, egress) = (setting.features, setting.egress.clone());
        let Some(path) = &options.authentication.authentication_config else {
            return Self::from_flags(&options.oidc, features, &egress).map(Reloaded::fixed);
        };
        if !options.oidc.oidc_issuer_url.is_empty() {
            return Err(ConfigError::new(
                "--authentication-config and the --oidc flags cannot be used together",
            ));
        }
        if !features.has(Gate::StructuredAuthenticationConfiguration) {
            return Err(ConfigError::new(
                "--authentication-config needs the feature gate StructuredAuthenticationConfiguration",
            ));
        }
        let own_issuers = options.service_accounts.service_account_issuer.to_vec();
        let in_force = Mutex::new(None::<Self>);
        Reloaded::file(path, move |bytes| {
            let (config, mut in_force) = (
                Self::parse(bytes, &own_issuers, features, &egress)?,
                in_force.lock(),
            );
            if let Some(earlier) = &*in_force {
                if earlier.anonymous != config.anonymous {
                    return Err("anonymous cannot change without a restart".into());
                }
                for issuer in config.issuers.iter() {
                    earlier
                        .issuer(issuer.url())
                        .inspect(|earlier| issuer.succeed(earlier));
                }
            }
            Ok(in_force.insert(config).clone())
        })
    }

    pub fn issuer(&self, url: &str) -> Option<&Issuer> {
        self.issuers.iter().find(|issuer| issuer.url() == url)
    }

    /// `own_issuers` are this server's, which no other may claim to be.
    fn parse(
        bytes: &[u8],
        own_issuers: &[String],
        features: Features,
        egress: &Egress,
    ) -> Result<Self, String> {
        let config = parse_config(bytes)?;
        check_config_kind(&config, "AuthenticationConfiguration")?;
        check_fields(
            &config,
            "",
            &["apiVersion", "kind", "jwt[{}]", "anonymous{}"],
        )?;
        if config["jwt"].items().len() > MAX_ISSUERS {
            return Err(format!("jwt may have at most {MAX_ISSUERS} entries"));
        }
        let mut issuers = Vec::<Issuer>::new();
        for (position, settings) in config["jwt"].items().iter().enumerate() {
            let issuer = Issuer::new(
                settings,
                ALGORITHMS.map(String::from).into(),
                features,
                egress,
            )
            .map_err(|problem| format!("jwt[{position}]: {problem}"))?;
            if own_issuers.iter().any(|own| own == issuer.url())
                || issuers.iter().any(|other| other.url() == issuer.url())
            {
                return Err(format!(
                    "jwt[{position}]: issuer.url is already that of another issuer"
                ));
            }
            issuers.push(issuer);
        }
        let anonymous = Some(&config["anonymous"]).filter(|settings| !settings.is_null());
        if anonymous.is_some() && !features.has(Gate::AnonymousAuthConfigurableEndpoints) {
            return Err(
                "anonymous needs the feature gate AnonymousAuthConfigurableEndpoints".into(),
            );
        }
        Ok(Self {
            issuers: issuers.into(),
            anonymous: anonymous.map(Anonymous::parse).transpose()?,
        })
    }

    fn from_flags(
        flags: &OidcOptions,
        features: Features,
        egress: &Egress,
    ) -> Result<Self, ConfigError> {
        match (
            flags.oidc_issuer_url.is_empty(),
            flags.oidc_client_id.is_empty(),
        ) {
            (true, true) => return Ok(Self::default()),
            (false, false) => {}
            _ => {
                return Err(ConfigError::new(
                    "--oidc-issuer-url and --oidc-client-id must be given together",
                ));
            }
        }
        if let Some(unknown) = flags
            .oidc_signing_algs
            .iter()
            .find(|name| !ALGORITHMS.contains(&name.as_str()))
        {
            return Err(ConfigError(format!(
                "--oidc-signing-algs: {unknown:?} is not one of {}",
                ALGORITHMS.join(", ")
            )));
        }
        let read =
            |path| std::fs::read_to_string(path).map_err(|error| ConfigError::in_file(path, error));
        let authority = flags.oidc_ca_file.as_deref().map(read).transpose()?;
        let prefix = match flags.oidc_username_prefix.as_str() {
            "" if flags.oidc_username_claim != "email" => format!("{}#", flags.oidc_issuer_url),
            "-" => String::new(),
            prefix => prefix.into(),
        };
        let required = flags.oidc_required_claim.iter().map(|flag| {
            let (claim, required) = flag.split_once('=').unwrap_or((flag, ""));
            value!({"claim": claim.trim(), "requiredValue": required.trim()})
        });
        let settings = value!({
            "issuer": {
                "url": &flags.oidc_issuer_url,
                "audiences": [&flags.oidc_client_id],
                "certificateAuthority": authority,
            },
            "claimValidationRules": required.collect::<Value>(),
            "claimMappings": {
                "username": {"claim": &flags.oidc_username_claim, "prefix": prefix},
                "groups": {"claim": &flags.oidc_groups_claim, "prefix": &flags.oidc_groups_prefix},
            },
        });
        let issuer = Issuer::new(&settings, flags.oidc_signing_algs.clone(), features, egress);
        Ok(Self {
            issuers: [
                issuer.map_err(|problem| ConfigError(format!("the --oidc flags: {problem}")))?
            ]
            .into(),
            anonymous: None,
        })
    }
}
