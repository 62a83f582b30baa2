//! The plugins, in the order in which they run.

use pintle_value::Value;

use crate::plugin::Step;
use crate::plugins::*;
use crate::{AdmissionOptions, Context};

/// What a plugin is made from.
pub(crate) struct Parts<'a> {
    pub context: &'a Context,
    pub options: &'a AdmissionOptions,
    /// Its entry in the configuration file, or null.
    pub settings: &'a Value,
}

pub(crate) enum Make {
    Here(fn(&Parts<'_>) -> Result<Step, String>),
    /// It lives in a later crate.
    Elsewhere,
    /// It has nothing to do here: it admits everything, or guards an API or a feature that is not served.
    Inert,
    /// It is refused, since it would promise a check that does not happen.
    Missing,
}

#[derive(PartialEq)]
pub(crate) enum ByDefault {
    On,
    Off,
}

use ByDefault::{Off, On};
use Make::{Elsewhere, Here, Inert, Missing};

macro_rules! plain {
    ($check:expr) => {
        Here(|_| Ok(Step::immediate($check)))
    };
}

#[rustfmt::skip]
pub(crate) const PLUGINS: &[(&str, ByDefault, Make)] = &[
    ("AlwaysAdmit", Off, Inert),
    ("NamespaceAutoProvision", Off, Missing),
    ("NamespaceLifecycle", On, plain!(NamespaceLifecycle)),
    ("NamespaceExists", Off, plain!(NamespaceExists)),
    ("LimitPodHardAntiAffinityTopology", Off, plain!(HardAntiAffinity)),
    ("LimitRanger", On, plain!(LimitRanger)),
    ("ServiceAccount", On, plain!(ServiceAccounts::new())),
    ("NodeRestriction", Off, Here(|parts| Ok(Step::waiting(NodeRestriction(parts.context.clone()))))),
    ("TaintNodesByCondition", On, plain!(TaintNewNodes)),
    ("AlwaysPullImages", Off, plain!(AlwaysPullImages)),
    ("ImagePolicyWebhook", Off, Here(|parts| ImagePolicy::new(parts.settings).map(Step::waiting))),
    ("PodSecurity", On, Here(|parts| PodSecurity::new(parts.settings).map(Step::immediate))),
    ("PodNodeSelector", Off, Here(|parts| PodNodeSelector::new(parts.settings).map(Step::immediate))),
    ("Priority", On, Here(|parts| Priority::new(parts.context).map(Step::immediate))),
    ("DefaultTolerationSeconds", On, Here(|parts| Ok(Step::immediate(DefaultTolerations::new(parts.options))))),
    ("PodTolerationRestriction", Off, Here(|parts| TolerationRestriction::new(parts.settings).map(Step::immediate))),
    ("EventRateLimit", Off, Here(|parts| EventRateLimit::new(parts.settings).map(Step::waiting))),
    ("ExtendedResourceToleration", Off, plain!(ExtendedResourceTolerations)),
    ("DefaultStorageClass", On, plain!(DefaultStorageClass)),
    ("StorageObjectInUseProtection", On, plain!(StorageProtection)),
    ("PodGroupProtection", On, Inert),
    ("OwnerReferencesPermissionEnforcement", Off, Here(|parts| Ok(Step::waiting(OwnerReferences(parts.context.clone()))))),
    ("PersistentVolumeClaimResize", On, plain!(ClaimResize)),
    ("RuntimeClass", On, plain!(RuntimeClasses)),
    ("CertificateApproval", On, Here(|parts| Ok(Step::waiting(SignerPermission::approval(parts.context))))),
    ("CertificateSigning", On, Here(|parts| Ok(Step::waiting(SignerPermission::signing(parts.context))))),
    ("ClusterTrustBundleAttest", On, Here(|parts| Ok(Step::waiting(BundleAttestation(parts.context.clone()))))),
    ("CertificateSubjectRestriction", On, plain!(SubjectRestriction)),
    ("DefaultIngressClass", On, plain!(DefaultIngressClass)),
    ("DenyServiceExternalIPs", Off, plain!(DenyExternalIps)),
    ("PodTopologyLabels", On, plain!(TopologyLabels)),
    ("PodGroupWorkloadExists", On, Inert),
    ("NodeDeclaredFeatureValidator", On, plain!(DeclaredFeatures)),
    ("JobValidation", On, Inert),
    ("PodResizeValidator", On, plain!(FeasibleResize)),
    ("MutatingAdmissionPolicy", On, Elsewhere),
    ("MutatingAdmissionWebhook", On, Elsewhere),
    ("ValidatingAdmissionPolicy", On, Elsewhere),
    ("ValidatingAdmissionWebhook", On, Elsewhere),
    // Last but for AlwaysDeny, so that nothing is charged for an object that another plugin refuses.
    ("ResourceQuota", On, Here(|parts| Quota::new(parts.context, parts.settings).map(Step::waiting))),
    ("AlwaysDeny", Off, plain!(AlwaysDeny)),
];
