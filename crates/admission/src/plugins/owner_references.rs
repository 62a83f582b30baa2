//! Owner references make the garbage collector delete things, so changing them needs more than an update does.

use pintle_api::meta_v1::{ObjectMeta, OwnerReference};
use pintle_request::Access;

use super::prelude::*;

pub(crate) struct OwnerReferences(pub Context);

impl OwnerReferences {
    async fn check(&self, request: &Attributes<'_>, object: &Value) -> Verdict {
        let [owners, before] = [object, request.old_or_null()]
            .map(|object| ObjectMeta::new(object.metadata()).owner_references());
        if owners.tree().items() == before.tree().items() {
            return Ok(());
        }
        let Attributes {
            resource,
            subresource,
            namespace,
            name,
            user,
            ..
        } = *request;
        let (group, version) = (resource.group.as_str(), resource.version.as_str());
        let deletion = Access {
            verb: "delete",
            group,
            version,
            resource: &resource.plural,
            subresource,
            namespace,
            name,
            ..Access::default()
        };
        if request.operation != Create && !self.0.allows(user, deletion).await {
            return Err(request.forbidden(
                object,
                "cannot set an ownerRef on a resource you can't delete",
            ));
        }
        let was_blocking = |owner: OwnerReference<'_>| {
            before
                .iter()
                .any(|old| old.uid() == owner.uid() && old.block_owner_deletion().get())
        };
        let blocking: Vec<_> = owners
            .iter()
            .filter(|owner| owner.block_owner_deletion().get() && !was_blocking(*owner))
            .collect();
        for owner in blocking {
            if !self.may_block(request, owner).await {
                let why = "cannot set blockOwnerDeletion if an ownerReference refers to a \
                     resource you can't set finalizers on";
                return Err(request.forbidden(object, why));
            }
        }
        Ok(())
    }

    async fn may_block(&self, request: &Attributes<'_>, owner: OwnerReference<'_>) -> bool {
        let any = Access {
            verb: "update",
            group: "*",
            version: "*",
            resource: "*",
            subresource: "finalizers",
            ..Access::default()
        };
        if self.0.allows(request.user, any).await {
            return true;
        }
        let (group, version) = owner
            .api_version()
            .get()
            .split_once('/')
            .unwrap_or(("", owner.api_version().get()));
        let Some(row) = self.0.rows.row_of(&owner.api_version(), &owner.kind()) else {
            return false;
        };
        let namespace = if row.is_namespaced {
            request.namespace
        } else {
            ""
        };
        self.0
            .allows(
                request.user,
                Access {
                    group,
                    version,
                    resource: &row.plural,
                    namespace,
                    name: owner.name().get(),
                    ..any
                },
            )
            .await
    }
}

impl Plugin for OwnerReferences {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        // A pod's status update cannot change its owners, and kubelets send many.
        matches!(request.operation, Create | Update)
            && request.target() != (Update, "", "pods", "status")
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(self.check(request, object))
    }
}
