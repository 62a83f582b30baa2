//! What a token says: its user, its times, and the objects with which it ends.

use std::sync::Arc;

use pintle_net::JsonShape::{self, Object, Text};
use pintle_registry::Table;
use pintle_release::{Features, Gate};
use pintle_request::User;
use pintle_value::time::Time;
use pintle_value::{Str, Value, format_str};

use crate::identity::{CREDENTIAL_ID, authenticated, user_of_account};
use crate::jose;

/// Allowed for clocks that differ, and for a pod to finish after its deletion is due.
pub(super) const LEEWAY_SECONDS: i64 = 60;
const REFERENCE: JsonShape = Object(&[("name", Text), ("uid", Text)]);
const PRIVATE_CLAIMS: JsonShape = Object(&[
    ("namespace", Text),
    ("serviceaccount", REFERENCE),
    ("pod", REFERENCE),
    ("secret", REFERENCE),
    ("node", REFERENCE),
]);

/// What a token with a good signature says.
pub(super) struct Claims {
    pub user: Arc<User>,
    pub audiences: Vec<Str>,
    pub not_before: i64,
    pub expires: i64,
    pub stale_after: Option<i64>,
    pub namespace: Str,
    pub account: Binding,
    pub secret: Option<Binding>,
    pub pod: Option<Binding>,
    pub node: Option<Binding>,
}

pub(super) struct Binding {
    pub name: Str,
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

impl Binding {
    pub fn holds(&self, table: &Table, namespace: &str, now: i64) -> bool {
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
