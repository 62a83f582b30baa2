//! Administrative access to devices may be claimed only in a namespace that is labelled for it.

use pintle_api::View;
use pintle_api::resource_v1::{ResourceClaim, ResourceClaimTemplate};
use pintle_directory::{Pending, WriteHook, Writing};
use pintle_registry::Table;
use pintle_request::BoxFuture;
use pintle_value::{FieldErrors, Path, Status, Value};

const LABEL: &str = "resource.kubernetes.io/admin-access";

/// For ResourceClaims and their templates.
pub struct AdminAccess {
    /// The table of namespaces.
    pub namespaces: Table,
}

impl WriteHook for AdminAccess {
    fn begin<'a>(
        &'a self,
        writing: Writing<'a>,
        old: Option<&'a Value>,
        object: &'a mut Value,
    ) -> BoxFuture<'a, Result<Option<Pending>, Status>> {
        Box::pin(async move {
            // A spec cannot change, and neither can an allocation that is there.
            let field = match old {
                None => requested(
                    &writing
                        .resource
                        .rules
                        .convert(object.clone(), "resource.k8s.io/v1")?,
                ),
                Some(old) if writing.subresource == "status" && allocated(old).is_none() => {
                    allocated(object)
                }
                Some(_) => None,
            };
            let Some(field) = field else { return Ok(None) };
            let namespaces = &self.namespaces;
            namespaces.sync().await?;
            if namespaces
                .consult("", writing.namespace)?
                .is_some_and(|namespace| namespace.label(LABEL) == Some("true"))
            {
                return Ok(None);
            }
            let mut errors = FieldErrors::new();
            let resource = writing.resource;
            errors.forbidden(
                field.child("adminAccess"),
                format_args!(
                    "admin access to devices requires the `{LABEL}: true` label \
                     on the containing namespace"
                ),
            );
            Err(Status::invalid(
                &resource.group,
                &resource.kind,
                object.name(),
                &errors,
            ))
        })
    }
}

/// The first request for it, in a claim or a template.
fn requested(object: &Value) -> Option<Path> {
    let specs = [
        ResourceClaim::new(object).spec(),
        ResourceClaimTemplate::new(object).spec().spec(),
    ];
    specs
        .into_iter()
        .flat_map(|spec| spec.devices().requests())
        .find(|request| request.exactly().admin_access().get())
        .map(Path::from)
}

/// The first device that was allocated with it.
fn allocated(claim: &Value) -> Option<Path> {
    ResourceClaim::new(claim)
        .status()
        .allocation()
        .devices()
        .results()
        .iter()
        .find(|result| result.admin_access().get())
        .map(Path::from)
}
