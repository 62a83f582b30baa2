//! Collects the descriptions of the built-in types from `k8s-openapi`, and deflates them.

use std::error::Error;
use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use schemars::SchemaGenerator;

/// A generator that has seen these types, and so all that they refer to.
macro_rules! generator_for {
    ($($($module:ident)::+: $($name:ident),+;)+) => {{
        let mut generator = SchemaGenerator::default();
        $({
            use k8s_openapi::$($module)::+ as module;
            $(generator.subschema_for::<module::$name>();)+
        })+
        generator
    }};
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let generator = generator_for! {
        api::admissionregistration::v1: MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding,
            MutatingWebhookConfiguration, ValidatingAdmissionPolicy,
            ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration;
        api::apps::v1: ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet;
        api::authentication::v1: SelfSubjectReview, TokenRequest, TokenReview;
        api::authorization::v1: LocalSubjectAccessReview, SelfSubjectAccessReview,
            SelfSubjectRulesReview, SubjectAccessReview;
        api::autoscaling::v1: HorizontalPodAutoscaler, Scale;
        api::autoscaling::v2: HorizontalPodAutoscaler;
        api::batch::v1: CronJob, Job;
        api::certificates::v1: CertificateSigningRequest;
        api::certificates::v1beta1: ClusterTrustBundle, PodCertificateRequest;
        api::coordination::v1: Lease;
        api::coordination::v1beta1: LeaseCandidate;
        api::core::v1: Binding, ComponentStatus, ConfigMap, Endpoints, Event, LimitRange, Namespace,
            Node, PersistentVolume, PersistentVolumeClaim, Pod, PodTemplate, ReplicationController,
            ResourceQuota, Secret, Service, ServiceAccount;
        api::discovery::v1: EndpointSlice;
        api::events::v1: Event;
        api::flowcontrol::v1: FlowSchema, PriorityLevelConfiguration;
        api::networking::v1: Ingress, IngressClass, IPAddress, NetworkPolicy, ServiceCIDR;
        api::node::v1: RuntimeClass;
        api::policy::v1: Eviction, PodDisruptionBudget;
        api::rbac::v1: ClusterRole, ClusterRoleBinding, Role, RoleBinding;
        api::resource::v1: DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice;
        api::resource::v1beta1: ResourceClaim, ResourceSlice;
        api::resource::v1beta2: DeviceTaintRule;
        api::scheduling::v1: PriorityClass;
        api::storage::v1: CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment,
            VolumeAttributesClass;
        api::storagemigration::v1beta1: StorageVersionMigration;
        apiextensions_apiserver::pkg::apis::apiextensions::v1: CustomResourceDefinition;
        apimachinery::pkg::apis::meta::v1: APIGroup, APIGroupList, APIResourceList, APIVersions,
            Status, DeleteOptions, Patch;
        kube_aggregator::pkg::apis::apiregistration::v1: APIService;
        apimachinery::pkg::runtime: RawExtension;
    };
    let mut out = DeflateEncoder::new(Vec::new(), Compression::best());
    for (name, schema) in generator.definitions() {
        let fields = schema["properties"].as_object().into_iter().flatten();
        for (field, described) in fields
            .map(|(field, schema)| (field.as_str(), schema))
            .chain([("", schema)])
        {
            if let Some(text) = described["description"].as_str() {
                write!(out, "{name}/{field}\0{text}\0")?;
            }
        }
    }
    std::fs::write(
        Path::new(&std::env::var("OUT_DIR")?).join("descriptions.deflate"),
        out.finish()?,
    )?;
    Ok(())
}
