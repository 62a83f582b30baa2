//! The parts of a status that need a permission of their own. No flag turns this off.

use std::collections::BTreeSet;

use pintle_api::resource_v1::{AllocationResult, ResourceClaim};
use pintle_release::Gate;
use pintle_request::{Access, User};
use pintle_value::FieldErrors;

use super::prelude::*;
use super::signers::may_act_for;

pub(crate) struct StatusWriters(pub Context);

impl StatusWriters {
    async fn check(&self, request: &Attributes<'_>, object: &Value) -> Verdict {
        let (mut errors, old, resource) =
            (FieldErrors::new(), request.old_or_null(), request.resource);
        let signer = old["spec"]["signerName"].text();
        if resource.plural == "resourceclaims" {
            self.check_claim(request, ResourceClaim::new(object), &mut errors)
                .await;
        } else if old["status"] != object["status"]
            && !may_act_for(&self.0, request, "sign", signer).await
        {
            errors.forbidden(
                "spec.signerName",
                format_args!(
                    "User {:?} is not permitted to \"sign\" for signer {signer:?}",
                    request.user.name
                ),
            );
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Status::invalid(
                &resource.group,
                &resource.kind,
                request.name,
                &errors,
            ))
        }
    }

    async fn check_claim(
        &self,
        request: &Attributes<'_>,
        claim: ResourceClaim<'_>,
        errors: &mut FieldErrors,
    ) {
        let (new, old) = (
            claim.status(),
            ResourceClaim::new(request.old_or_null()).status(),
        );
        let verb = if request.is_patch { "patch" } else { "update" };
        let access = Access {
            verb,
            group: &request.resource.group,
            version: &request.resource.version,
            resource: "resourceclaims",
            subresource: "binding",
            ..Access::default()
        };
        let is_rebound =
            new.allocation() != old.allocation() || new.reserved_for() != old.reserved_for();
        if is_rebound && !self.0.allows(request.user, access).await {
            errors.forbidden(new.allocation(), format_args!(r#"changing status.allocation or status.reservedFor requires resource="resourceclaims/binding", verb="{verb}" permission"#));
        }
        if !new.allocation().is_set() {
            return;
        }
        let changed = [(new, old), (old, new)]
            .into_iter()
            .flat_map(|(own, other)| {
                own.devices()
                    .iter()
                    .filter(move |device| !other.devices().iter().any(|same| same == *device))
            });
        let drivers: BTreeSet<&str> = changed.map(|device| device.driver().get()).collect();
        let mut verbs = vec![format!("arbitrary-node:{verb}")];
        verbs.extend(
            is_on_its_node(request.user, new.allocation())
                .then(|| format!("associated-node:{verb}")),
        );
        'drivers: for name in drivers {
            for verb in &verbs {
                if self
                    .0
                    .allows(
                        request.user,
                        Access {
                            verb,
                            subresource: "driver",
                            namespace: request.namespace,
                            name,
                            ..access
                        },
                    )
                    .await
                {
                    continue 'drivers;
                }
            }
            errors.forbidden(new.devices(), format_args!(r#"changing status.devices requires resource="resourceclaims/driver", verb="[{}]" permission for {name:?}"#, verbs.join(" ")));
        }
    }
}

/// Whether the user is a service account of a pod on the one node that has the devices.
fn is_on_its_node(user: &User, allocation: AllocationResult<'_>) -> bool {
    let node = user
        .extra
        .get("authentication.kubernetes.io/node-name")
        .map(Vec::as_slice);
    let Some([node]) = node.filter(|_| user.name.starts_with("system:serviceaccount:")) else {
        return false;
    };
    let only_there =
        value!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
    *allocation.node_selector().node_selector_terms().tree() == only_there
}

impl Plugin for StatusWriters {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        match request.target() {
            (Update, "resource.k8s.io", "resourceclaims", "status") => self
                .0
                .features
                .has(Gate::DRAResourceClaimGranularStatusAuthorization),
            target => {
                target
                    == (
                        Update,
                        "certificates.k8s.io",
                        "podcertificaterequests",
                        "status",
                    )
            }
        }
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(self.check(request, object))
    }
}
