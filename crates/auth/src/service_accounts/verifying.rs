//! Decides whether a token is good at this moment.

use std::sync::Arc;
use std::time::Duration;

use pintle_net::{Fingerprint, JsonShape};
use pintle_request::Notes;
use pintle_value::Str;
use pintle_value::time::Time;

use super::claims::{Claims, LEEWAY_SECONDS};
use super::issuer::ServiceAccounts;
use super::keys::Keys;
use super::legacy;
use crate::identity::{Identification, Identified, intersection};
use crate::jose::Jwt;

/// How long a good signature is remembered. A token's times and objects are checked at every use.
const SIGNATURE_MEMORY: Duration = Duration::from_secs(600);
/// The same with an external signer, which may withdraw a key.
const EXTERNAL_SIGNATURE_MEMORY: Duration = Duration::from_secs(10);
const PUBLIC_CLAIMS: JsonShape =
    JsonShape::Object(&[("sub", JsonShape::Text), ("jti", JsonShape::Text)]);

impl ServiceAccounts {
    /// `None` if the token does not claim to be one of this server's.
    pub(crate) async fn identify(
        &self,
        token: &str,
        fingerprint: Fingerprint,
        wanted: &[Str],
        notes: &Notes,
    ) -> Option<Identification> {
        if let Some(claims) = self.verified.get(fingerprint) {
            return Some(self.accept(&claims, wanted, notes).await);
        }
        let jwt = Jwt::parse(token)?;
        let is_legacy = jwt.issuer() == legacy::ISSUER;
        if !is_legacy && !self.issuers.iter().any(|issuer| issuer == jwt.issuer()) {
            return None;
        }
        let identify = async {
            self.check_signature(&jwt).await?;
            PUBLIC_CLAIMS.check(&jwt.claims)?;
            if is_legacy {
                let user = self.legacy_user(token, &jwt.claims, notes).await?;
                let audiences = intersection(&self.audiences, wanted)?;
                return Ok(Identified { user, audiences });
            }
            let claims = Arc::new(Claims::read(&jwt.claims, self.features)?);
            let memory = match self.keys {
                Keys::Files { .. } => SIGNATURE_MEMORY,
                Keys::External(_) => EXTERNAL_SIGNATURE_MEMORY,
            };
            self.verified.put(fingerprint, claims.clone(), memory);
            self.accept(&claims, wanted, notes).await
        };
        Some(Box::pin(identify).await)
    }

    /// Only a key that is unknown makes a signer be asked again, not a signature that is wrong.
    async fn check_signature(&self, jwt: &Jwt<'_>) -> Result<(), String> {
        match self.keys.find(|key| jwt.may_be_by(key)).await? {
            Some(ring) if ring.keys.iter().any(|key| jwt.is_signed_by(key)) => Ok(()),
            _ => Err("the token is not signed by any of the service-account keys".into()),
        }
    }

    async fn accept(&self, claims: &Claims, wanted: &[Str], notes: &Notes) -> Identification {
        let now = Time::now().unix();
        if now - LEEWAY_SECONDS > claims.expires {
            return Err("the service account token has expired".into());
        }
        if now + LEEWAY_SECONDS < claims.not_before {
            return Err("the service account token is not valid yet".into());
        }
        let audiences = intersection(
            if claims.audiences.is_empty() {
                &self.audiences
            } else {
                &claims.audiences
            },
            wanted,
        )?;
        let namespace = claims.namespace.as_str();
        let bindings = [
            (&self.accounts, namespace, Some(&claims.account)),
            (&self.secrets, namespace, claims.secret.as_ref()),
            (&self.pods, namespace, claims.pod.as_ref()),
            (&self.nodes, "", claims.node.as_ref()),
        ];
        for (table, namespace, binding) in bindings {
            let Some(binding) = binding.filter(|binding| !binding.holds(table, namespace, now))
            else {
                continue;
            };
            // Another server may have created the object a moment ago.
            if table.sync().await.is_err() || !binding.holds(table, namespace, now) {
                return Err(format!(
                    "the token's {} {:?} has been deleted",
                    table.resource().kind,
                    binding.name
                ));
            }
        }
        if let Some(stale_after) = claims.stale_after.filter(|&stale_after| now > stale_after) {
            let detail = format_args!(
                "subject: {}, seconds after warning threshold: {}",
                claims.user.name,
                now - stale_after
            );
            notes.annotate("authentication.k8s.io/stale-token", detail);
        }
        Ok(Identified {
            user: claims.user.clone(),
            audiences,
        })
    }
}
