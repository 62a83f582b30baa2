//! Fills the Secrets that ask for a service account's token, and deletes them with the account.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_auth::Auth;
use pintle_value::{Status, Value};

use crate::cluster::{Kind, Topic, Turn};

const NAME: &str = "kubernetes.io/service-account.name";
const UID: &str = "kubernetes.io/service-account.uid";

pub(crate) struct Signer {
    pub auth: Arc<Auth>,
    pub root_ca: Option<String>,
}

impl Signer {
    pub async fn fill(&self, turn: &Turn<'_>, secret: Value) -> Result<(), Status> {
        if secret["type"] != "kubernetes.io/service-account-token" || secret.is_terminating() {
            return Ok(());
        }
        turn.wait_for(Topic::Change(Kind::ServiceAccount));
        let account = turn.get(
            Kind::ServiceAccount,
            secret.annotation(NAME).unwrap_or_default(),
        )?;
        let is_named = |account: &Value| {
            secret
                .annotation(UID)
                .is_none_or(|uid| uid.is_empty() || uid == account.uid())
        };
        let Some(account) = account.filter(is_named) else {
            return turn.delete(&secret).await;
        };
        let mut filled = secret.clone();
        filled
            .metadata_mut()
            .at("annotations")
            .set(UID, account.uid());
        let data = filled.at("data");
        data.set("namespace", STANDARD.encode(secret.namespace()));
        if let Some(bundle) = &self.root_ca {
            data.set("ca.crt", STANDARD.encode(bundle));
        }
        if data["token"].is_zero() {
            let token = self
                .auth
                .authenticator
                .service_accounts()
                .legacy_token(&account, secret.name())
                .await;
            data.set("token", STANDARD.encode(token.map_err(Status::internal)?));
        }
        turn.replace(&secret, filled, "").await.map(drop)
    }
}
