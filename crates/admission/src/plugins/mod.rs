//! The built-in plugins, a file for each subject.

mod certificates;
mod escalation;
mod event_rate;
mod image_policy;
mod images;
mod limit_ranger;
mod namespaces;
mod network;
mod node_restriction;
mod nodes;
mod owner_references;
mod placement;
mod pod_security;
mod priority;
mod quota;
mod runtime_classes;
mod service_accounts;
mod signers;
mod status_writers;
mod storage;
mod tolerations;

pub(crate) use certificates::{SignerPermission, SubjectRestriction};
pub(crate) use escalation::Escalation;
pub(crate) use event_rate::EventRateLimit;
pub(crate) use image_policy::ImagePolicy;
pub(crate) use images::AlwaysPullImages;
pub(crate) use limit_ranger::LimitRanger;
pub(crate) use namespaces::{NamespaceExists, NamespaceLifecycle};
pub(crate) use network::{DefaultIngressClass, DenyExternalIps};
pub(crate) use node_restriction::NodeRestriction;
pub(crate) use nodes::{DeclaredFeatures, FeasibleResize, TopologyLabels};
pub(crate) use owner_references::OwnerReferences;
pub(crate) use placement::{HardAntiAffinity, PodNodeSelector, TaintNewNodes};
pub(crate) use pod_security::PodSecurity;
use prelude::*;
pub(crate) use priority::Priority;
pub(crate) use quota::Quota;
pub use quota::{is_counted_by, quota_usage};
pub(crate) use runtime_classes::RuntimeClasses;
pub(crate) use service_accounts::ServiceAccounts;
pub(crate) use signers::BundleAttestation;
pub(crate) use status_writers::StatusWriters;
pub(crate) use storage::{ClaimResize, DefaultStorageClass, StorageProtection};
pub(crate) use tolerations::{
    DefaultTolerations, ExtendedResourceTolerations, TolerationRestriction,
};

/// What nearly every plugin uses.
mod prelude {
    pub(super) use pintle_api::View;
    pub(super) use pintle_request::BoxFuture;
    pub(super) use pintle_value::{Status, Value, value};

    pub(super) use crate::Operation::{Create, Delete, Update};
    pub(super) use crate::plugin::{Check, Verdict};
    pub(super) use crate::{Attributes, Context, Plugin};

    /// A part that many objects are given. It is known to be in normal form, so no write copies it to make sure.
    pub(super) fn shared<T: pintle_api::Type>(mut part: Value) -> Value {
        let dropped = pintle_schema::normalize(T::SCHEMA, &mut part);
        debug_assert_eq!(dropped, Ok(Vec::new()));
        part
    }
}

pub(crate) struct AlwaysDeny;

impl Check for AlwaysDeny {
    fn mutate(&self, _: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        Err(request.forbidden(object, "admission control is denying all modifications"))
    }
}

/// Of the classes that one of `annotations` marks as the default, the newest; then the first by name.
fn default_class(classes: Vec<Value>, annotations: &[&str]) -> Option<Value> {
    let marked = classes.into_iter().filter(|class| {
        annotations
            .iter()
            .any(|key| class.annotation(key) == Some("true"))
    });
    let created = |class: &Value| class.metadata()["creationTimestamp"].text().to_owned();
    marked.min_by_key(|class| std::cmp::Reverse(created(class)))
}
