//! A kubelet gets tokens and certificates only for itself and for its own pods.

use pintle_api::certificates_v1::CertificateSigningRequest;
use pintle_api::certificates_v1beta1::PodCertificateRequest;
use pintle_api::core_v1::{PersistentVolume, PersistentVolumeClaim, Pod, Volume};
use pintle_api::storage_v1::CSIDriver;
use pintle_kinds::pod::MIRROR_ANNOTATION;
use pintle_release::Gate;
use pintle_request::Access;

use super::case::Case;
use crate::plugins::certificates::Subject;
use crate::plugins::prelude::*;

/// The volume sources of Kubernetes' own that a CSI driver now serves.
const MIGRATED: [(&str, &str); 7] = [
    ("awsElasticBlockStore", "ebs.csi.aws.com"),
    ("azureDisk", "disk.csi.azure.com"),
    ("azureFile", "file.csi.azure.com"),
    ("cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "pd.csi.storage.gke.io"),
    ("portworxVolume", "pxd.portworx.com"),
    ("vsphereVolume", "csi.vsphere.vmware.com"),
];

impl Case<'_> {
    pub(super) async fn token(self) -> Verdict {
        let spec = &self.object["spec"];
        let bound = &spec["boundObjectRef"];
        let names_pod = bound.api_version() == "v1"
            && bound.kind() == "Pod"
            && !bound["name"].is_zero()
            && !bound["uid"].is_zero();
        self.require(names_pod, "bind each token to a pod, by name and uid")?;
        let pod = self.own_pod(bound["name"].text()).await?;
        self.require(bound["uid"] == pod.uid(), "give the pod's present uid")?;
        if !self
            .context
            .features
            .has(Gate::ServiceAccountNodeAudienceRestriction)
        {
            return Ok(());
        }
        self.require(
            spec["audiences"].items().len() <= 1,
            "ask for at most one audience",
        )?;
        let audience = spec["audiences"][0].text();
        let Attributes {
            namespace,
            name,
            user,
            ..
        } = *self.request;
        let verb = "request-serviceaccounts-token-audience";
        let grant = Access {
            verb,
            version: "v1",
            resource: audience,
            namespace,
            name,
            ..Access::default()
        };
        let is_allowed =
            self.is_audience_of(&pod, audience)? || self.context.allows(user, grant).await;
        self.require(
            is_allowed,
            "ask only for audiences that the pod or its CSI drivers \
             name, or that it has been granted",
        )
    }

    /// A volume whose driver cannot be found refuses the request, unless another names the audience.
    fn is_audience_of(self, pod: &Value, audience: &str) -> Result<bool, Status> {
        let mut outcome = Ok(false);
        for volume in Pod::new(pod).spec().volumes() {
            let mut tokens = volume
                .projected()
                .sources()
                .iter()
                .filter_map(|source| source.service_account_token().present());
            let driver = self.driver_of(pod, volume);
            let mut requests = CSIDriver::new(driver.as_ref().unwrap_or(&pintle_value::NULL))
                .spec()
                .token_requests()
                .iter();
            if tokens.any(|token| token.audience() == audience)
                || requests.any(|token| token.audience() == audience)
            {
                return Ok(true);
            }
            if let Err(missing) = driver {
                outcome = Err(self.request.forbidden(
                    self.object,
                    format_args!(
                        "error validating audience {audience:?}: {}",
                        missing.message
                    ),
                ));
            }
        }
        outcome
    }

    /// Null for a volume that no CSI driver serves.
    fn driver_of(self, pod: &Value, volume: Volume<'_>) -> Result<Value, Status> {
        let get = |group, plural, namespace, name: &str| {
            let table = self.context.registry.table(group, plural)?;
            table
                .get(namespace, name)?
                .ok_or_else(|| Status::not_found(table.resource().group_resource(), name))
        };
        let claim = match volume.persistent_volume_claim().claim_name().opt() {
            None if volume.ephemeral().is_set() => {
                Some(format!("{}-{}", pod.name(), volume.name()))
            }
            name => name.map(String::from),
        };
        let source = match claim {
            Some(claim) => {
                let claim = get("", "persistentvolumeclaims", pod.namespace(), &claim)?;
                let bound = get(
                    "",
                    "persistentvolumes",
                    "",
                    &PersistentVolumeClaim::new(&claim).spec().volume_name(),
                )?;
                Value::from(PersistentVolume::new(&bound).spec())
            }
            None => volume.into(),
        };
        let migrated = MIGRATED
            .iter()
            .find(|(field, _)| source.get(field).is_some())
            .map(|(_, driver)| *driver);
        source["csi"]["driver"]
            .as_str()
            .or(migrated)
            .map_or(Ok(Value::Null), |driver| {
                get("storage.k8s.io", "csidrivers", "", driver)
            })
    }

    pub(super) async fn pod_certificate(self) -> Verdict {
        let (spec, namespace) = (
            PodCertificateRequest::new(self.object).spec(),
            self.request.namespace,
        );
        let is_create = self.request.operation == Create && self.request.subresource.is_empty();
        self.require(
            is_create && spec.node_name() == self.node,
            "only create PodCertificateRequests, in its own name",
        )?;
        // What is not there yet is no refusal, so that the kubelet asks again.
        let named = async |plural, namespace, name: &str, uid: &str| match self
            .find(plural, namespace, name)
            .await
        {
            Ok(object) if object.uid() == uid => Ok(object),
            _ => Err(Status::new(
                500,
                "",
                format_args!("{plural} has no {name:?} with the uid {uid:?}"),
            )),
        };
        named("nodes", "", self.node, spec.node_uid().get()).await?;
        let pod = named(
            "pods",
            namespace,
            spec.pod_name().get(),
            spec.pod_uid().get(),
        )
        .await?;
        let own = Pod::new(&pod).spec();
        self.require(
            own.node_name() == self.node && pod.annotation(MIRROR_ANNOTATION).is_none() && own.service_account_name() == spec.service_account_name(),
            "request certificates only for the service accounts of its own pods, and not for mirror pods",
        )?;
        named(
            "serviceaccounts",
            namespace,
            spec.service_account_name().get(),
            spec.service_account_uid().get(),
        )
        .await
        .map(drop)
    }

    pub(super) fn certificate_request(self) -> Verdict {
        let signer = CertificateSigningRequest::new(self.object)
            .spec()
            .signer_name()
            .get();
        let is_for_kubelets = matches!(
            signer,
            "kubernetes.io/kubelet-serving" | "kubernetes.io/kube-apiserver-client-kubelet"
        );
        let is_own = || {
            Subject::requested_in(self.object)
                .is_some_and(|subject| subject.name == self.request.user.name)
        };
        self.require(
            !is_for_kubelets || is_own(),
            "only request kubelet certificates in its own name",
        )
    }
}
