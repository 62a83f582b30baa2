//! The stored policies of one sort, each with its bindings.

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_admission::Attributes;
use pintle_registry::{Derived, Table};
use pintle_resource::Resource;
use pintle_value::{Status, Value};

use super::compiled::Policy;
use crate::matching::{Criteria, REGISTRATION, is_namespace};
use crate::plugins::Plugins;

pub(crate) struct Policies {
    pub(super) plugins: Plugins,
    /// Those that have a binding, in the order of their names.
    /// While a policy or a binding cannot be read, its error refuses every write.
    pub(super) bound: Derived<Result<Vec<Bound>, Status>>,
}

pub(super) struct Bound {
    pub policy: Arc<Policy>,
    pub bindings: Vec<Binding>,
}

pub(super) struct Binding {
    pub object: Value,
    criteria: Criteria,
}

impl Policies {
    /// `sort` is `validating` or `mutating`. `None` if those are not served.
    pub fn new(plugins: &Plugins, sort: &str) -> Option<Self> {
        let table = |ending| {
            plugins
                .registry
                .find(REGISTRATION, &format!("{sort}admissionpolic{ending}"))
        };
        let (policies, bindings) = (table("ies")?, table("ybindings")?);
        let tables = [policies.clone(), bindings.clone()];
        let bound = Derived::new(tables, move |last: Option<&Result<Vec<Bound>, Status>>| {
            let last = last.and_then(|last| last.as_deref().ok());
            bind(&policies, &bindings, last.unwrap_or_default())
        });
        Some(Self {
            plugins: plugins.clone(),
            bound,
        })
    }

    /// Policies and bindings are exempt so that a bad one can be removed, and reviews because they store nothing.
    pub(super) fn may_apply(&self, request: &Attributes<'_>) -> bool {
        let (group, plural) = (&request.resource.group, &request.resource.plural);
        let is_exempt = (group == REGISTRATION && plural.contains("admissionpolic"))
            || matches!(&**group, "authentication.k8s.io" | "authorization.k8s.io");
        !is_exempt && !matches!(self.bound.get().as_deref(), Ok([]))
    }

    /// The row under which both a policy and its binding match a request, if they do.
    pub(super) fn matched(
        &self,
        policy: &Policy,
        binding: &Binding,
        request: &Attributes<'_>,
        object: &Value,
    ) -> Result<Option<Arc<Resource>>, Status> {
        let Some(matched) = policy.criteria.matches(&self.plugins, request, object)? else {
            return Ok(None);
        };
        Ok(binding
            .criteria
            .matches(&self.plugins, request, object)?
            .and(Some(matched)))
    }

    /// `namespaceObject`
    pub(super) fn namespace_of(&self, request: &Attributes<'_>) -> Result<Value, Status> {
        if request.namespace.is_empty() || is_namespace(request) {
            return Ok(Value::Null);
        }
        self.plugins.namespace(request.namespace)
    }

    /// Why a policy that fails closed refuses all that it matches, whatever its bindings match.
    pub(super) fn misconfiguration(
        &self,
        policy: &Policy,
        request: &Attributes<'_>,
        object: &Value,
    ) -> Option<String> {
        let kind = policy.object["spec"]
            .get("paramKind")
            .filter(|_| !policy.fails_open())?;
        let is_broken = self
            .plugins
            .directory
            .find_kind(kind.api_version(), kind.kind())
            .is_none()
            && !matches!(
                policy.criteria.matches(&self.plugins, request, object),
                Ok(None)
            );
        is_broken.then(|| {
            format!(
                "failed to find resource referenced by paramKind: '{}, Kind={}'",
                kind.api_version(),
                kind.kind()
            )
        })
    }
}

/// Pairs the policies with their bindings. Those in `last` that are unchanged are not compiled again.
fn bind(policies: &Table, bindings: &Table, last: &[Bound]) -> Result<Vec<Bound>, Status> {
    let mut by_policy = BTreeMap::<_, Vec<_>>::new();
    for object in bindings.consult_all("")? {
        let mut criteria = Criteria::new(&object["spec"]["matchResources"]);
        criteria.matches_by_default = true;
        by_policy
            .entry(object["spec"]["policyName"].text().to_owned())
            .or_default()
            .push(Binding { object, criteria });
    }
    let pair = |object: Value| {
        let bindings = by_policy.remove(object.name())?;
        let kept = last.iter().map(|bound| &bound.policy).find(|policy| {
            policy.object.name() == object.name() && policy.object["spec"] == object["spec"]
        });
        let policy = kept
            .cloned()
            .unwrap_or_else(|| Policy::compile(object).into());
        Some(Bound { policy, bindings })
    };
    Ok(policies
        .consult_all("")?
        .into_iter()
        .filter_map(pair)
        .collect())
}
