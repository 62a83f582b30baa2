//! Who may act for a signer, and so publish its trust anchors.

use pintle_api::certificates_v1beta1::ClusterTrustBundle;
use pintle_request::Access;

use super::prelude::*;

const GROUP: &str = "certificates.k8s.io";

/// Whether the user has a verb on the signer, or on all of its domain.
pub(super) async fn may_act_for(
    context: &Context,
    request: &Attributes<'_>,
    verb: &str,
    signer: &str,
) -> bool {
    for name in [
        signer,
        &format!("{}/*", signer.split('/').next().unwrap_or_default()),
    ] {
        let access = Access {
            verb,
            group: GROUP,
            version: "*",
            resource: "signers",
            name,
            ..Access::default()
        };
        if context.allows(request.user, access).await {
            return true;
        }
    }
    false
}

/// Writing a signer's bundle needs `attest` on that signer.
pub(crate) struct BundleAttestation(pub Context);

impl BundleAttestation {
    async fn check(&self, request: &Attributes<'_>, object: &Value) -> Verdict {
        let signer = ClusterTrustBundle::new(object).spec().signer_name().get();
        if signer.is_empty()
            || request
                .old
                .is_some_and(|old| apart_from_collection(old) == apart_from_collection(object))
        {
            return Ok(());
        }
        if may_act_for(&self.0, request, "attest", signer).await {
            return Ok(());
        }
        Err(request.forbidden(
            object,
            format_args!("user not permitted to attest for signerName {signer:?}"),
        ))
    }
}

/// An object without what the garbage collector changes.
fn apart_from_collection(object: &Value) -> Value {
    let mut object = object.clone();
    object
        .metadata_mut()
        .fields_mut()
        .retain(|field, _| !matches!(field, "ownerReferences" | "finalizers" | "managedFields"));
    object
}

impl Plugin for BundleAttestation {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        matches!(
            request.target(),
            (Create | Update, GROUP, "clustertrustbundles", _)
        )
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(self.check(request, object))
    }
}
