//! TokenRequests.

use pintle_registry::Table;
use pintle_release::Gate;
use pintle_request::Notes;
use pintle_value::time::Time;
use pintle_value::{FieldErrors, GroupResource, Status, Value, random, value};

use super::issuer::{LONGEST_SECONDS, SHORTEST_SECONDS, ServiceAccounts};
use crate::identity::user_of_account;

const DEFAULT_SECONDS: i64 = 3600;
/// The odd life that marks the token that pods get by default. Old clients never read that one again.
const PROJECTED_SECONDS: i64 = 3607;
const EXTENDED_SECONDS: i64 = 365 * 86_400;

impl ServiceAccounts {
    /// Answers a TokenRequest for the account `name`, filling in its defaults and its status.
    /// `admit` judges the request with its defaults, before anything is signed.
    pub async fn issue<F: Future<Output = Result<(), Status>>>(
        &self,
        namespace: &str,
        name: &str,
        request: &mut Value,
        notes: &Notes,
        admit: impl FnOnce(Value) -> F,
    ) -> Result<(), Status> {
        let Some(issuer) = self.issuers.first().filter(|_| self.keys.can_sign()) else {
            return Err(Status::internal(
                "tokens cannot be issued without --service-account-signing-key-file",
            ));
        };
        self.accounts.sync().await?;
        let account = find(&self.accounts, namespace, name)?;
        self.complete(request, &account, notes)?;
        admit(request.clone()).await?;
        self.shorten(request, notes);
        let (spec, now) = (&request["spec"], Time::now().unix());
        let announced = spec["expirationSeconds"]
            .as_i64()
            .unwrap_or(DEFAULT_SECONDS);
        let mut private = value!({"namespace": namespace, "serviceaccount": reference(&account)});
        self.bind(&spec["boundObjectRef"], &account, &mut private)?;

        let is_for_this_server = spec["audiences"]
            .texts()
            .all(|audience| self.audiences.iter().any(|own| own == audience));
        let is_projected =
            announced == PROJECTED_SECONDS && !private["pod"].is_null() && is_for_this_server;
        let mut life = announced;
        if is_projected && self.options.service_account_extend_token_expiration {
            private.set("warnafter", now + announced);
            life = self.holders_limit.min(EXTENDED_SECONDS);
        }
        let mut claims = value!({
            "iss": issuer,
            "sub": user_of_account(namespace, name, "").name,
            "aud": spec["audiences"].clone(),
            "iat": now, "nbf": now, "exp": now + life, "kubernetes.io": private,
        });
        if self.features.has(Gate::ServiceAccountTokenJTI) {
            let id = random::uid();
            notes.annotate(
                "authentication.kubernetes.io/issued-credential-id",
                format_args!("JTI={id}"),
            );
            claims.set("jti", id);
        }
        let signed = self.keys.sign(&claims).await;
        let token = signed.map_err(|problem| {
            Status::internal(format_args!("failed to generate token: {problem}"))
        })?;
        let time = |seconds| Time::from_unix(seconds, 0).to_rfc3339();
        request.metadata_mut().set("creationTimestamp", time(now));
        request.set(
            "status",
            value!({"token": token, "expirationTimestamp": time(now + announced)}),
        );
        Ok(())
    }

    fn longest_life(&self) -> i64 {
        match self.options.service_account_max_token_expiration.as_secs() {
            0 => self.holders_limit,
            seconds => seconds as i64,
        }
    }

    /// Checks a request, and fills in what it leaves to the server.
    fn complete(&self, request: &mut Value, account: &Value, notes: &Notes) -> Result<(), Status> {
        let mut errors = FieldErrors::new();
        for field in ["name", "namespace"] {
            let (given, own) = (&request.metadata()[field], &account.metadata()[field]);
            if !given.is_zero() && given != own {
                errors.invalid(
                    format!("metadata.{field}"),
                    given.clone(),
                    "must match the service account's, if it is given",
                );
            }
            request.metadata_mut().set(field, own.clone());
        }
        let asked = request["spec"]["expirationSeconds"]
            .as_i64()
            .unwrap_or(DEFAULT_SECONDS);
        if errors.is_empty() && !(SHORTEST_SECONDS..=LONGEST_SECONDS).contains(&asked) {
            errors.invalid(
                "spec.expirationSeconds",
                asked,
                "must be between 10 minutes and 2^32 seconds",
            );
        }
        if !errors.is_empty() {
            return Err(Status::invalid(
                "authentication.k8s.io",
                "TokenRequest",
                account.name(),
                &errors,
            ));
        }
        let is_mismatch = !request.uid().is_empty() && request.uid() != account.uid();
        if is_mismatch
            && !self
                .features
                .has(Gate::TokenRequestServiceAccountUIDValidation)
        {
            let (asked, own) = (request.uid(), account.uid());
            notes.annotate(
                "authentication.k8s.io/token-request-uid-mismatch",
                format_args!("the request has the uid {asked}, and the service account {own}"),
            );
        } else if is_mismatch {
            let resource = GroupResource::new("authentication.k8s.io", "TokenRequest");
            return Err(Status::conflict(
                resource,
                account.name(),
                "metadata.uid is not the service account's",
            ));
        }
        if self
            .features
            .has(Gate::TokenRequestServiceAccountUIDValidation)
        {
            request.metadata_mut().set("uid", account.uid());
        }
        let spec = request.at("spec");
        spec.set("expirationSeconds", asked);
        if spec["audiences"].is_zero() {
            spec.set("audiences", Value::from_iter(&*self.audiences));
        }
        Ok(())
    }

    fn shorten(&self, request: &mut Value, notes: &Notes) {
        let (asked, longest) = (&request["spec"]["expirationSeconds"], self.longest_life());
        if asked.as_i64() > Some(longest) {
            notes.warn(format!(
                "requested expiration of {asked} seconds shortened to {longest} seconds"
            ));
            request.at("spec").set("expirationSeconds", longest);
        }
    }

    fn bind(&self, wanted: &Value, account: &Value, private: &mut Value) -> Result<(), Status> {
        let names_nodes = self.features.has(Gate::ServiceAccountTokenNodeBinding);
        let has_group = wanted.api_version().contains('/');
        let (table, namespace) = match (has_group, wanted.kind()) {
            _ if wanted.is_null() => return Ok(()),
            (false, "Pod") => (&self.pods, account.namespace()),
            (false, "Secret") => (&self.secrets, account.namespace()),
            (false, "Node") if names_nodes => (&self.nodes, ""),
            (_, kind) => {
                let api_version = wanted.api_version();
                return Err(Status::bad_request(format_args!(
                    "cannot bind a token to a {kind:?} of {api_version:?}"
                )));
            }
        };
        let object = find(table, namespace, wanted["name"].text())?;
        let kind = wanted.kind();
        if kind == "Pod" && object["spec"]["serviceAccountName"] != account.name() {
            let why = format_args!(
                "cannot bind a token for the service account {:?} to a pod that runs as another",
                account.name()
            );
            return Err(Status::bad_request(why));
        }
        if !wanted["uid"].is_zero() && wanted["uid"] != object.uid() {
            let why = "the uid in boundObjectRef is not the object's; it may have \
                 been deleted and created again";
            return Err(Status::conflict(
                GroupResource::new("", kind),
                object.name(),
                why,
            ));
        }
        private.set(&kind.to_lowercase(), reference(&object));
        let tells_node = self.features.has(Gate::ServiceAccountTokenPodNodeInfo);
        if let Some(node) = object["spec"]["nodeName"].as_str().filter(|_| tells_node) {
            let known = self.nodes.get("", node)?;
            private.set(
                "node",
                known
                    .as_ref()
                    .map_or_else(|| value!({"name": node}), reference),
            );
        }
        Ok(())
    }
}

fn find(table: &Table, namespace: &str, name: &str) -> Result<Value, Status> {
    table
        .get(namespace, name)?
        .ok_or_else(|| Status::not_found(table.resource().group_resource(), name))
}

fn reference(object: &Value) -> Value {
    value!({"name": object.name(), "uid": object.uid()})
}
