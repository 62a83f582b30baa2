//! A policy's messages can reveal its parameters, so whoever chooses those must be able to read them.

use std::sync::Arc;

use pintle_directory::{Directory, Pending, WriteHook, Writing};
use pintle_registry::Table;
use pintle_request::{Access, Authorizer, BoxFuture};
use pintle_value::{FieldErrors, NULL, Status, Value};

/// For one kind of admission policy, and for its bindings.
pub struct ParamAccess {
    /// The policies.
    pub policies: Table,
    /// Where their parameters' kinds are looked up.
    pub directory: Arc<Directory>,
    /// Who says what a user may read.
    pub authorizer: Arc<dyn Authorizer>,
}

impl ParamAccess {
    /// `reference` is a binding's, or null for a policy, which can be bound to any object of the kind.
    async fn check(
        &self,
        writing: Writing<'_>,
        kind: &Value,
        reference: &Value,
    ) -> Result<(), String> {
        let api_version = kind.api_version();
        // What cannot be told yet could turn out to be anything.
        let (group, version) = match api_version.split_once('/') {
            _ if kind.is_null() => ("*", "*"),
            split => split.unwrap_or(("", api_version)),
        };
        let listing = self.directory.listing().clone();
        let found = listing
            .api_version(api_version)
            .and_then(|it| it.of_kind(kind.kind()));
        let [namespace, name] = ["namespace", "name"].map(|field| {
            if reference.is_null() {
                "*"
            } else {
                reference[field].text()
            }
        });
        let access = Access {
            verb: if name.is_empty() { "list" } else { "get" },
            group,
            version,
            resource: found.map_or("*", |served| &served.resource.plural),
            namespace,
            name,
            ..Access::default()
        };
        if self
            .authorizer
            .authorize(writing.user, access)
            .await
            .allowed
        {
            return Ok(());
        }
        Err(format!(
            "user {:?} must have {:?} permission on the parameters ({})",
            writing.user.name, access.verb, access.resource
        ))
    }
}

impl WriteHook for ParamAccess {
    fn begin<'a>(
        &'a self,
        writing: Writing<'a>,
        old: Option<&'a Value>,
        object: &'a mut Value,
    ) -> BoxFuture<'a, Result<Option<Pending>, Status>> {
        Box::pin(async move {
            let (row, spec) = (writing.resource, &object["spec"]);
            let (kind, reference) = (&spec["paramKind"], &spec["paramRef"]);
            // Any change to a binding counts: one to its actions can turn a refusal into a warning.
            let is_new_kind =
                !kind.is_null() && old.is_none_or(|old| old["spec"]["paramKind"] != *kind);
            let (field, outcome) = if !writing.subresource.is_empty() {
                return Ok(None);
            } else if is_new_kind {
                ("spec.paramKind", self.check(writing, kind, &NULL).await)
            } else if !reference.is_null() {
                self.policies.sync().await?;
                let policy = self.policies.consult("", spec["policyName"].text())?;
                let kind = &policy.unwrap_or_default()["spec"]["paramKind"];
                ("spec.paramRef", self.check(writing, kind, reference).await)
            } else {
                return Ok(None);
            };
            outcome.map(|()| None).map_err(|why| {
                let mut errors = FieldErrors::new();
                errors.forbidden(field, why);
                Status::invalid(&row.group, &row.kind, object.name(), &errors)
            })
        })
    }
}
