//! Tokens that expire, and that end with the objects they are bound to.

use std::sync::Arc;

use pintle_net::Shape::{self, Object, Text};
use pintle_registry::Table;
use pintle_release::{Features, Gate};
use pintle_request::{Notes, User};
use pintle_value::time::Time;
use pintle_value::{Str, Value, format_str};

use super::ServiceAccounts;
use crate::identity::{
    CREDENTIAL_ID, Identification, Identified, authenticated, intersection, user_of_account,
};
use crate::jose;

/// Allowed for clocks that differ, and for a pod to finish after its deletion is due.
const LEEWAY_SECONDS: i64 = 60;
const REFERENCE: Shape = Object(&[("name", Text), ("uid", Text)]);
const PRIVATE_CLAIMS: Shape = Object(&[
    ("namespace", Text),
    ("serviceaccount", REFERENCE),
    ("pod", REFERENCE),
    ("secret", REFERENCE),
    ("node", REFERENCE),
]);

/// What a token with a good signature says.
pub(super) struct Claims {
    user: Arc<User>,
    audiences: Vec<Str>,
    not_before: i64,
    expires: i64,
    stale_after: Option<i64>,
    namespace: Str,
    account: Binding,
    secret: Option<Binding>,
    pod: Option<Binding>,
    node: Option<Binding>,
}

struct Binding {
    name: Str,
    uid: Str,
}

impl Claims {
    pub fn read(claims: &Value, features: Features) -> Result<Self, String> {
        let private = &claims["kubernetes.io"];
        PRIVATE_CLAIMS.check(private)?;
        let binding = |key: &str| {
            let reference = &private[key];
            (!reference.is_null()).then(|| Binding {
                name: reference["name"].text().into(),
                uid: reference["uid"].text().into(),
            })
        };
        let namespace = private["namespace"].text();
        let pod = binding("pod");
        let node = binding("node")
            .filter(|_| pod.is_none() || features.has(Gate::ServiceAccountTokenPodNodeInfo));
        if node.is_some()
            && pod.is_none()
            && !features.has(Gate::ServiceAccountTokenNodeBindingValidation)
        {
            return Err(
                "the token is bound to a node, and ServiceAccountTokenNodeBindingValidation is off"
                    .into(),
            );
        }
        let account = binding("serviceaccount").ok_or("the token names no service account")?;
        let mut user = user_of_account(namespace, &account.name, &account.uid);
        let mut note = |key: Str, text: Str| {
            user.extra
                .extend((!text.is_empty()).then(|| (key, vec![text])))
        };
        for (kind, binding) in [("pod", &pod), ("node", &node)] {
            let Some(Binding { name, uid }) = binding else {
                continue;
            };
            note(
                format_str!("authentication.kubernetes.io/{kind}-name"),
                name.clone(),
            );
            note(
                format_str!("authentication.kubernetes.io/{kind}-uid"),
                uid.clone(),
            );
        }
        if let Some(id) = claims["jti"]
            .as_str()
            .filter(|id| !id.is_empty() && features.has(Gate::ServiceAccountTokenJTI))
        {
            note(CREDENTIAL_ID.into(), format_str!("JTI={id}"));
        }
        let audiences =
            jose::strings(&claims["aud"]).ok_or("the token's audiences are not strings")?;
        Ok(Self {
            user: authenticated(user),
            audiences: audiences.into_iter().map(Str::from).collect(),
            not_before: jose::seconds(claims, "nbf")?
                .max(jose::seconds(claims, "iat")?)
                .unwrap_or(0),
            expires: jose::seconds(claims, "exp")?.unwrap_or(i64::MAX),
            stale_after: jose::seconds(private, "warnafter")?,
            namespace: namespace.into(),
            account,
            secret: binding("secret"),
            // A pod's token names its node only for information.
            node: node.filter(|_| pod.is_none()),
            pod,
        })
    }
}

impl ServiceAccounts {
    pub(super) async fn accept(
        &self,
        claims: &Claims,
        wanted: &[Str],
        notes: &Notes,
    ) -> Identification {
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

impl Binding {
    fn holds(&self, table: &Table, namespace: &str, now: i64) -> bool {
        let Some(object) = table.stored(namespace, &self.name) else {
            return false;
        };
        let field = |name| table.decode_field(&object, &["metadata", name]);
        let is_present = |deleted: Value| {
            deleted.is_null()
                || Time::parse(deleted.text()).is_ok_and(|time| time.unix() >= now - LEEWAY_SECONDS)
        };
        field("uid").is_ok_and(|uid| uid == self.uid.as_str())
            && field("deletionTimestamp").is_ok_and(is_present)
    }
}
