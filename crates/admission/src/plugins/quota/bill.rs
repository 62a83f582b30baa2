//! What one request uses, and what that does to a quota.

use pintle_api::core_v1::{
    Pod, ResourceQuota, ResourceQuotaMut, ScopedResourceSelectorRequirement,
};
use pintle_value::{GroupResource, Str};

use super::usage::{Usage, containers_without, covers, is_in_scope, is_measured, scopes, usage_of};
use crate::plugins::prelude::*;

/// What one request uses.
pub(super) struct Bill<'a> {
    request: &'a Attributes<'a>,
    resource: GroupResource<'a>,
    object: &'a Value,
    total: Usage,
    /// What an update adds to the old object's usage.
    increase: Usage,
}

impl<'a> Bill<'a> {
    pub fn new(request: &'a Attributes<'a>, object: &'a Value) -> Self {
        let resource = request.resource.group_resource();
        let mut total = usage_of(resource, object);
        total.retain(|_, amount| amount.sign() > 0);
        let before = request
            .old
            .map(|old| usage_of(resource, old))
            .unwrap_or_default();
        let increase = total.iter().map(|(name, &amount)| {
            (
                name.clone(),
                before.get(name).map_or(amount, |&old| amount - old),
            )
        });
        let increase = increase.filter(|(_, amount)| amount.sign() > 0).collect();
        Self {
            request,
            resource,
            object,
            total,
            increase,
        }
    }

    /// Those of a namespace's quotas that this changes, as they must become, or the refusal. The `settled` ones have been charged.
    pub fn plan(
        &self,
        quotas: &[Value],
        limited: &Value,
        settled: &[Str],
    ) -> Result<Vec<Value>, Status> {
        let (all, mut updates) = (
            Vec::from_iter(quotas.iter().map(ResourceQuota::new)),
            Vec::new(),
        );
        for quota in all
            .iter()
            .filter(|quota| self.is_covered(**quota, self.object))
        {
            if !settled.iter().any(|name| name == quota.tree().name()) {
                updates.extend(
                    self.charged(*quota)
                        .map_err(|why| self.request.forbidden(self.object, why))?,
                );
            }
        }
        self.request
            .refuse_if(self.object, self.uncovered(limited, &all))?;
        Ok(updates)
    }

    /// Adds what only the plugin can work out.
    pub fn add(&mut self, usage: Usage) {
        self.total.extend(usage);
        self.increase = self.total.clone();
    }

    fn is_covered(&self, quota: ResourceQuota<'_>, object: &Value) -> bool {
        covers(quota, self.resource, object)
    }

    /// The quota with this request's usage added; `None` if that changes nothing.
    fn charged(&self, quota: ResourceQuota<'_>) -> Result<Option<Value>, String> {
        let name = quota.metadata().name();
        let hard = quota.status().hard();
        let used = quota.status().used();
        // An update that brings an object into a quota's scope is charged in full.
        let is_newcomer = self
            .request
            .old
            .is_none_or(|old| !self.is_covered(quota, old));
        let usage = if is_newcomer {
            &self.total
        } else {
            &self.increase
        };
        let is_pod = self.resource == GroupResource::new("", "pods");
        if is_pod && !is_newcomer && self.request.subresource.is_empty() {
            return Ok(None);
        }
        let limits: Vec<_> = hard
            .keys()
            .filter(|limit| {
                is_measured(self.resource, limit)
                    || (self.resource.group == "resource.k8s.io" && usage.contains_key(*limit))
            })
            .collect();
        let unspecified = limits.iter().filter(|_| is_pod).map(|limit| {
            (
                limit,
                containers_without(Pod::new(self.object).spec(), limit),
            )
        });
        let unspecified: Vec<_> = unspecified
            .filter(|(_, names)| !names.is_empty())
            .map(|(limit, names)| format!("{limit} for: {}", names.join(",")))
            .collect();
        if !unspecified.is_empty() {
            return Err(format!(
                "failed quota: {name}: must specify {}",
                unspecified.join("; ")
            ));
        }
        if let Some(unknown) = limits.iter().find(|limit| !used.contains_key(limit)) {
            return Err(format!(
                "status unknown for quota: {name}, resources: {unknown}"
            ));
        }
        let charges: Vec<_> = limits
            .into_iter()
            .filter_map(|limit| Some((limit, *usage.get(limit)?)))
            .collect();
        let exceeded: Vec<_> = charges
            .iter()
            .filter(|(limit, amount)| used.at(limit).get() + *amount > hard.at(limit).get())
            .collect();
        if !exceeded.is_empty() {
            let list = |amount: &dyn Fn(&str) -> String| {
                exceeded
                    .iter()
                    .map(|(limit, _)| format!("{limit}={}", amount(limit)))
                    .collect::<Vec<_>>()
                    .join(",")
            };
            let requested = list(&|limit| usage[limit].to_string());
            let used = list(&|limit| used.at(limit).get().to_string());
            let hard = list(&|limit| hard.at(limit).get().to_string());
            return Err(format!(
                "exceeded quota: {name}, requested: {requested}, used: {used}, limited: {hard}"
            ));
        }
        let mut update = quota.tree().clone();
        for &(limit, amount) in &charges {
            ResourceQuotaMut::new(&mut update)
                .status()
                .used()
                .at(limit)
                .set((used.at(limit).get() + amount).to_string());
        }
        Ok((!charges.is_empty()).then_some(update))
    }

    /// Why the request may not go on, if it uses something that needs a quota and has none.
    fn uncovered(&self, limited: &Value, quotas: &[ResourceQuota<'_>]) -> Option<String> {
        let applies = |entry: &&Value| {
            entry["apiGroup"].text() == self.resource.group
                && entry["resource"] == self.resource.resource
        };
        let is_limited = |name: &str| {
            quotas.iter().any(|quota| {
                quota.status().hard().contains_key(name) && self.is_covered(*quota, self.object)
            })
        };
        let matches = |scope: &Value| is_in_scope(self.resource, self.object, View::new(scope));
        let has_quota = |scope: &Value| {
            quotas
                .iter()
                .flat_map(|quota| scopes(*quota))
                .any(|own| own["scopeName"] == scope["scopeName"] && matches(&own))
        };
        limited
            .items()
            .iter()
            .filter(|_| !self.increase.is_empty())
            .find_map(|entry| {
                let needs_quota = |name: &&Str| {
                    entry["matchContains"]
                        .texts()
                        .any(|part| applies(&entry) && name.contains(part))
                };
                if let Some(name) = self
                    .total
                    .keys()
                    .filter(needs_quota)
                    .find(|name| !is_limited(name))
                {
                    return Some(format!("insufficient quota to consume: {name}"));
                }
                let scope = entry["matchScopes"]
                    .items()
                    .iter()
                    .find(|scope| matches(scope) && !has_quota(scope))?;
                Some(format!(
                    "insufficient quota to match the scope {}",
                    ScopedResourceSelectorRequirement::new(scope).scope_name()
                ))
            })
    }
}
