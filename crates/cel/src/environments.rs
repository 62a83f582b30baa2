//! The inputs that each of Kubernetes' uses of CEL declares.

use std::collections::HashMap;
use std::sync::Arc;

use crate::env::Env;
use crate::shape::{InputShape, ItemIdentity};

/// The most that a device selector may be estimated to cost.
pub const DEVICE_SELECTOR_COST_LIMIT: u64 = 1_000_000;

/// Which of the optional names an admission expression may use.
#[derive(Debug, Clone, Copy, Default)]
pub struct AdmissionInputs {
    /// `params`
    pub params: bool,
    /// `authorizer` and `authorizer.requestResource`
    pub authorizer: bool,
    /// `variables`, which [`Env::add_variable`] fills.
    pub variables: bool,
}

fn text() -> Arc<InputShape> {
    InputShape::string(None)
}

fn list(items: Arc<InputShape>) -> Arc<InputShape> {
    InputShape::list(items, ItemIdentity::Position, None)
}

/// An object with the named string fields, and the others.
fn object<const N: usize>(
    strings: &[&str],
    others: [(&str, Arc<InputShape>); N],
) -> Arc<InputShape> {
    let fields = strings.iter().map(|name| (*name, text())).chain(others);
    InputShape::object(fields.map(|(name, shape)| (name.into(), shape)), |_| false)
}

fn user_info() -> Arc<InputShape> {
    object(
        &["username", "uid"],
        [
            ("groups", list(text())),
            ("extra", InputShape::map(list(text()), None)),
        ],
    )
}

fn admission_request() -> Arc<InputShape> {
    let kind = object(&["group", "version", "kind"], []);
    let resource = object(&["group", "version", "resource"], []);
    object(
        &[
            "subResource",
            "requestSubResource",
            "name",
            "namespace",
            "operation",
        ],
        [
            ("kind", kind.clone()),
            ("requestKind", kind),
            ("resource", resource.clone()),
            ("requestResource", resource),
            ("userInfo", user_info()),
            ("dryRun", InputShape::bool()),
            ("options", InputShape::any()),
        ],
    )
}

fn namespace() -> Arc<InputShape> {
    let metadata = object(
        &[
            "name",
            "generateName",
            "namespace",
            "uid",
            "UID",
            "resourceVersion",
        ],
        [
            ("labels", InputShape::map(text(), None)),
            ("annotations", InputShape::map(text(), None)),
            ("creationTimestamp", InputShape::date_time()),
            ("deletionTimestamp", InputShape::date_time()),
            ("deletionGracePeriodSeconds", InputShape::int()),
            ("generation", InputShape::int()),
            ("finalizers", list(text())),
        ],
    );
    let condition = object(
        &["status", "type", "message", "reason"],
        [("lastTransitionTime", InputShape::date_time())],
    );
    let status = object(&["phase"], [("conditions", list(condition))]);
    object(
        &[],
        [
            ("metadata", metadata),
            ("spec", object(&[], [("finalizers", list(text()))])),
            ("status", status),
        ],
    )
}

impl Env {
    /// For admission policies and webhooks' match conditions: `object`, `oldObject`, `request` and `namespaceObject`.
    pub fn admission(optional: AdmissionInputs) -> Self {
        let mut env = Self::default()
            .with_input("object", InputShape::any())
            .with_input("oldObject", InputShape::any())
            .with_input("request", admission_request())
            .with_input("namespaceObject", namespace());
        env.authorizer = optional.authorizer;
        env.variables = optional.variables.then(HashMap::new);
        if optional.params {
            env.with_input("params", InputShape::any())
        } else {
            env
        }
    }

    /// For a JWT authenticator's claim rules and mappings: `claims`.
    pub fn claims() -> Self {
        Self::default().with_input("claims", InputShape::map(InputShape::any(), None))
    }

    /// For a JWT authenticator's user rules: `user`, a UserInfo.
    pub fn user() -> Self {
        Self::default().with_input("user", user_info())
    }

    /// For an authorization webhook's match conditions: `request`, the spec of a SubjectAccessReview.
    pub fn access_review() -> Self {
        let requirement = object(&["key", "operator"], [("values", list(text()))]);
        let selector = object(&["rawSelector"], [("requirements", list(requirement))]);
        let resource = object(
            &[
                "namespace",
                "verb",
                "group",
                "version",
                "resource",
                "subresource",
                "name",
            ],
            [
                ("fieldSelector", selector.clone()),
                ("labelSelector", selector),
            ],
        );
        let spec = object(
            &["user", "uid"],
            [
                ("resourceAttributes", resource),
                ("nonResourceAttributes", object(&["path", "verb"], [])),
                ("groups", list(text())),
                ("extra", InputShape::map(list(text()), None)),
            ],
        );
        Self::default().with_input("request", spec)
    }

    /// For the device selectors of dynamic resource allocation: `device`.
    pub fn device() -> Self {
        let by_domain = |values| {
            InputShape::map_with_keys(
                63,
                InputShape::map_with_keys(32, values, Some(32)),
                Some(32),
            )
        };
        let device = object(
            &[],
            [
                ("driver", InputShape::string(Some(63))),
                ("attributes", by_domain(InputShape::int_or_string(Some(64)))),
                ("capacity", by_domain(InputShape::quantity())),
                ("allowMultipleAllocations", InputShape::bool()),
            ],
        );
        let mut env = Self::default().with_input("device", device);
        env.bindings = true;
        env
    }
}
