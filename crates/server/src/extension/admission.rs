//! Connects webhooks and admission policies to what the server serves.

use std::sync::Arc;

use pintle_auth::Authorization;
use pintle_kinds::Resource;
use pintle_registry::Table;
use pintle_request::{Access, BoxFuture};
use pintle_value::{FieldErrors, NULL, Status, Value};
use pintle_webhooks::{Directory, Plugins};

use crate::pipeline::{Hooks, Operation, Pending};
use crate::routes::Routes;
use crate::setup::Setup;
use crate::start::Foundation;

const GROUP: &str = "admissionregistration.k8s.io";
const POLICIES: &str = "validatingadmissionpolicies";

/// What makes the admission plugins that call out or evaluate CEL.
pub(crate) fn admission_plugins(
    foundation: Foundation<'_>,
    authorization: &Arc<Authorization>,
) -> Result<Plugins, Status> {
    let services = super::services(foundation.registry, foundation.options)?;
    Plugins::new(
        foundation.registry,
        authorization.clone(),
        foundation.routes.clone(),
        services,
        foundation.metrics,
    )
}

pub(super) fn install(setup: &mut Setup) {
    for plural in [POLICIES, "validatingadmissionpolicybindings"] {
        setup.hook(GROUP, plural, Arc::new(ParamAccess));
    }
}

impl Directory for Routes {
    fn equivalents(&self, resource: &Resource) -> Vec<Arc<Resource>> {
        let served = self.find(&resource.group, &resource.version, &resource.plural);
        served
            .iter()
            .flat_map(|served| served.versions.iter())
            .filter(|row| row.api_version != resource.api_version)
            .cloned()
            .collect()
    }

    fn find_kind(&self, api_version: &str, kind: &str) -> Option<(Arc<Resource>, Table)> {
        let directory = self.directory();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let served = directory
            .group_version(group, version)?
            .resources
            .values()
            .find(|served| served.resource.kind == kind)?;
        Some((served.resource.clone(), served.table.clone()?))
    }

    fn convert<'a>(
        &'a self,
        object: Value,
        to: &'a Resource,
    ) -> BoxFuture<'a, Result<Value, Status>> {
        Box::pin(async move {
            let served = self
                .directory()
                .versions(&to.group)
                .find_map(|version| version.resources.get(&to.plural).cloned());
            match served {
                Some(served) if to.is_custom => served.to_version(object, &to.api_version).await,
                _ if object.api_version() == to.api_version => Ok(object),
                _ => to.rules.convert(object, &to.api_version),
            }
        })
    }
}

/// A policy's messages can reveal its parameters, so whoever chooses those must be able to read them.
struct ParamAccess;

impl Hooks for ParamAccess {
    fn begin<'a>(
        &'a self,
        operation: Operation<'a>,
        old: Option<&'a Value>,
        object: &'a mut Value,
    ) -> BoxFuture<'a, Result<Option<Pending>, Status>> {
        Box::pin(async move {
            let core = operation.core;
            let row = operation.resource();
            let spec = &object["spec"];
            let field = if row.plural == POLICIES {
                "paramKind"
            } else {
                "paramRef"
            };
            let is_unchanged = old.is_some_and(|old| {
                [field, "policyName"]
                    .iter()
                    .all(|field| old["spec"][*field] == spec[*field])
            });
            if spec[field].is_null() || is_unchanged || !operation.subresource.is_empty() {
                return Ok(None);
            }
            let policy = core
                .registry
                .table(GROUP, POLICIES)?
                .consult("", spec["policyName"].text())?;
            let kind = spec.get("paramKind").unwrap_or(
                policy
                    .as_ref()
                    .map_or(&NULL, |policy| &policy["spec"]["paramKind"]),
            );
            let found = core.routes.find_kind(kind.api_version(), kind.kind());
            let reference = &spec["paramRef"];
            // What cannot be told yet could turn out to be anything.
            let (group, version) = if kind.is_null() {
                ("*", "*")
            } else {
                kind.api_version()
                    .split_once('/')
                    .unwrap_or(("", kind.api_version()))
            };
            let access = Access {
                verb: "get",
                group,
                version,
                resource: found.as_ref().map_or("*", |(row, _)| &row.plural),
                namespace: if reference.is_null() {
                    "*"
                } else {
                    reference["namespace"].text()
                },
                name: if reference.is_null() {
                    "*"
                } else {
                    reference["name"].text()
                },
                ..Access::default()
            };
            if core
                .authorizer()
                .authorize(operation.user, access)
                .await
                .allowed
            {
                return Ok(None);
            }
            let mut errors = FieldErrors::new();
            errors.forbidden(
                format!("spec.{field}"),
                format_args!(
                    "user {:?} must have \"get\" permission on the parameters ({})",
                    operation.user.name, access.resource
                ),
            );
            Err(Status::invalid(
                &row.group,
                &row.kind,
                object.name(),
                &errors,
            ))
        })
    }
}
