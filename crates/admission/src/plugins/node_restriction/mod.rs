//! A kubelet changes only its own node and pods, and cannot use them to gain access.

mod case;
mod credentials;

use pintle_api::core_v1::{Node, Pod, Volume};
use pintle_api::meta_v1::ObjectMeta;

use pintle_auth::pod_references;
use pintle_kinds::pod::MIRROR_ANNOTATION;

use self::case::Case;
use super::prelude::*;
use crate::Round;

/// The labels in Kubernetes' own domains that a kubelet may set, beside those under [`OWN_DOMAINS`].
const OWN_LABELS: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];
const OWN_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
/// The parts of a claim's status that a kubelet reports while it expands a volume.
const EXPANSION_FIELDS: [&str; 4] = [
    "capacity",
    "conditions",
    "allocatedResources",
    "allocatedResourceStatuses",
];

pub(crate) struct NodeRestriction(pub Context);

impl Plugin for NodeRestriction {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.user.node().is_some() && matches!(request.operation, Create | Update | Delete)
    }

    fn mutate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a mut Value,
        _: &'a mut Round,
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(
            Case {
                context: &self.0,
                node: request.user.node().unwrap_or_default(),
                request,
                object,
            }
            .judge(),
        )
    }
}

impl Case<'_> {
    async fn judge(self) -> Verdict {
        let (request, old) = (self.request, self.request.old_or_null());
        self.require(!self.node.is_empty(), "have a name")?;
        let is_own = if request.operation == Create {
            self.object.name()
        } else {
            request.name
        } == self.node;
        match request.target() {
            (Create, "", "pods", "") => self.mirror_pod().await,
            (Delete, "", "pods", "") | (Create, "", "pods", "eviction") => {
                self.own_pod(request.name).await.map(drop)
            }
            (Update, "", "pods", "status") => self.pod_status(),
            (_, "", "pods", _) => self.require(
                false,
                "only create mirror pods, and update the status of, evict or delete its own",
            ),
            (_, "", "nodes", _) => self
                .require(is_own, "only change its own Node")
                .and_then(|()| self.node_change()),
            (_, "", "persistentvolumeclaims", _) => {
                let only_expands = request.subresource == "status"
                    && apart_from_expansion(old) == apart_from_expansion(self.object);
                self.require(
                    only_expands,
                    "only report the expansion of a claim, in its status",
                )
            }
            (Create, "", "serviceaccounts", "token") => self.token().await,
            (_, "coordination.k8s.io", "leases", _) => self.require(
                is_own && request.namespace == "kube-node-lease",
                "only change its own Lease, in kube-node-lease",
            ),
            (_, "storage.k8s.io", "csinodes", _) => {
                self.require(is_own, "only change its own CSINode")
            }
            (operation @ (Create | Delete), "resource.k8s.io", "resourceslices", _) => {
                let slice = if operation == Create {
                    self.object
                } else {
                    old
                };
                self.require(
                    slice["spec"]["nodeName"] == self.node,
                    "only create and delete its own ResourceSlices",
                )
            }
            (Create, "certificates.k8s.io", "certificatesigningrequests", "") => {
                self.certificate_request()
            }
            (_, "certificates.k8s.io", "podcertificaterequests", _) => self.pod_certificate().await,
            _ => Ok(()),
        }
    }

    async fn mirror_pod(self) -> Verdict {
        let pod = Pod::new(self.object);
        self.require(
            self.object.annotation(MIRROR_ANNOTATION).is_some(),
            "only create mirror pods",
        )?;
        self.require(
            pod.spec().node_name() == self.node,
            "only create pods that are bound to it",
        )?;
        let owners = pod.metadata().owner_references();
        let owner = pod.metadata().owner_references().at(0);
        let is_node =
            owner.api_version() == "v1" && owner.kind() == "Node" && owner.name() == self.node;
        let is_proper = owners.len() == 1
            && is_node
            && owner.controller().get()
            && !owner.block_owner_deletion().get();
        self.require(
            is_proper,
            "be the one owner and controller of its mirror pods, without blockOwnerDeletion",
        )?;
        self.require(
            owner.uid() == self.find("nodes", "", self.node).await?.uid(),
            "give its own uid as a mirror pod's owner",
        )?;
        let is_plain =
            pod_references(self.object).is_empty() && pod.spec().resource_claims().is_empty();
        self.require(
            is_plain && !pod.spec().volumes().iter().any(needs_the_api),
            "not create pods that refer to other API objects",
        )
    }

    fn pod_status(self) -> Verdict {
        let (new, old) = (Pod::new(self.object), Pod::new(self.request.old_or_null()));
        self.require(
            old.spec().node_name() == self.node,
            "only update the status of pods that are bound to it",
        )?;
        self.require(
            new.tree().labels() == old.tree().labels(),
            "not change a pod's labels",
        )?;
        self.require(
            new.status().resource_claim_statuses() == old.status().resource_claim_statuses()
                && new.status().extended_resource_claim_status()
                    == old.status().extended_resource_claim_status(),
            "not change a pod's resource claims",
        )
    }

    fn node_change(self) -> Verdict {
        if self.request.operation == Delete {
            return Ok(());
        }
        let (new, old) = (self.object, self.request.old_or_null());
        let (spec, old_spec) = (Node::new(new).spec(), Node::new(old).spec());
        self.require(
            !spec.config_source().is_set() || spec.config_source() == old_spec.config_source(),
            "not set its configSource",
        )?;
        if self.request.operation == Update {
            self.require(spec.taints() == old_spec.taints(), "not change its taints")?;
            let owners = |node: &Value| {
                ObjectMeta::new(node.metadata())
                    .owner_references()
                    .tree()
                    .clone()
            };
            self.require(owners(new) == owners(old), "not change its owners")?;
        }
        let mut changed = new
            .labels()
            .keys()
            .chain(old.labels().keys())
            .filter(|key| new.label(key) != old.label(key));
        changed.find(|key| is_reserved(key)).map_or(Ok(()), |key| {
            self.require(false, &format!("not set the label {key}"))
        })
    }
}

fn needs_the_api(volume: Volume<'_>) -> bool {
    let mut sources = volume.projected().sources().iter();
    volume.csi().is_set()
        || volume.glusterfs().is_set()
        || sources.any(|source| !source.downward_api().is_set())
}

/// Administrators steer sensitive pods by these labels.
fn is_reserved(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |parent: &str| {
        domain
            .strip_suffix(parent)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    (is_under("kubernetes.io") || is_under("k8s.io"))
        && !OWN_LABELS.contains(&label)
        && !OWN_DOMAINS.into_iter().any(is_under)
}

fn apart_from_expansion(claim: &Value) -> Value {
    let mut claim = claim.clone();
    claim
        .metadata_mut()
        .fields_mut()
        .retain(|field, _| !matches!(field, "resourceVersion" | "managedFields"));
    claim
        .at("status")
        .fields_mut()
        .retain(|field, _| !EXPANSION_FIELDS.contains(&field));
    claim
}
