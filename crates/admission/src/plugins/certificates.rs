//! Who may approve and sign certificate requests, and what may be requested.

use pintle_api::certificates_v1::CertificateSigningRequest;
use pintle_crypto::x509::SigningRequest;
use pintle_request::User;

use super::prelude::*;

const GROUP: &str = "certificates.k8s.io";
const REQUESTS: &str = "certificatesigningrequests";

/// Writing a subresource of a request needs a verb on its signer.
pub(crate) struct SignerPermission {
    context: Context,
    subresource: &'static str,
    verb: &'static str,
}

impl SignerPermission {
    pub fn approval(context: &Context) -> Self {
        Self {
            context: context.clone(),
            subresource: "approval",
            verb: "approve",
        }
    }

    pub fn signing(context: &Context) -> Self {
        Self {
            context: context.clone(),
            subresource: "status",
            verb: "sign",
        }
    }

    async fn check(&self, request: &Attributes<'_>, object: &Value) -> Verdict {
        let old = CertificateSigningRequest::new(request.old_or_null());
        if self.verb == "sign" && old.status() == CertificateSigningRequest::new(object).status() {
            return Ok(());
        }
        let (verb, signer) = (self.verb, old.spec().signer_name().get());
        if super::signers::may_act_for(&self.context, request, verb, signer).await {
            return Ok(());
        }
        Err(request.forbidden(
            object,
            format_args!("user not permitted to {verb} requests with signerName {signer:?}"),
        ))
    }
}

impl Plugin for SignerPermission {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.target() == (Update, GROUP, REQUESTS, self.subresource)
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(self.check(request, object))
    }
}

/// A certificate for `system:masters` could be neither limited nor revoked.
pub(crate) struct SubjectRestriction;

impl Check for SubjectRestriction {
    fn validate(&self, _: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        let signer = "kubernetes.io/kube-apiserver-client";
        if request.target() != (Create, GROUP, REQUESTS, "")
            || CertificateSigningRequest::new(object).spec().signer_name() != signer
        {
            return Ok(());
        }
        let subject = Subject::requested_in(object)
            .ok_or_else(|| request.forbidden(object, "the certificate request cannot be read"))?;
        let why = || {
            format!(
                "use of {signer} signer with {} group is not allowed",
                User::MASTERS
            )
        };
        request.refuse_if(
            object,
            subject
                .groups
                .iter()
                .any(|group| group == User::MASTERS)
                .then(why),
        )
    }
}

/// The user that a certificate would stand for.
pub(super) struct Subject {
    pub name: String,
    groups: Vec<String>,
}

impl Subject {
    /// `None` if any of it cannot be read: a signer might read it differently.
    pub fn requested_in(object: &Value) -> Option<Self> {
        let text = CertificateSigningRequest::new(object)
            .spec()
            .request()
            .get();
        let subject = SigningRequest::from_pem(&text).ok()?.subject;
        Some(Self {
            name: subject.common_name().into(),
            groups: subject.organizations().map(String::from).collect(),
        })
    }
}
