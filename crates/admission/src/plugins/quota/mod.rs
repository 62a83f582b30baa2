//! Charges new objects to their namespace's ResourceQuotas.
//!
//! A charge is a conditional write of the quota's status before the object is stored, so racing
//! requests, on one server or several, cannot exceed it. The quota controller gives usage back.

mod devices;
mod usage;

use std::hash::{BuildHasher, RandomState};

use pintle_api::core_v1::{
    Pod, ResourceQuota, ResourceQuotaMut, ScopedResourceSelectorRequirement,
};
use pintle_net::check_fields;
use pintle_registry::{Revision, Table};
use pintle_value::{GroupResource, Str};
use tokio::sync::Mutex;
use usage::{Usage, containers_without, is_in_scope, is_measured, usage_of};

use super::prelude::*;

/// How often a charge is tried again when other servers or the controller write the quota first.
const MAX_ATTEMPTS: usize = 16;

pub(crate) struct Quota {
    context: Context,
    quotas: Table,
    /// The resources that may be used only where a quota covers them.
    limited: Value,
    /// Requests in one namespace take turns, which spares them conflicts with each other.
    turns: [Mutex<()>; 64],
    hasher: RandomState,
}

impl Quota {
    pub fn new(context: &Context, settings: &Value) -> Result<Self, String> {
        check_fields(
            settings,
            "",
            &["apiVersion", "kind", "limitedResources[{}]"],
        )?;
        let limited = settings["limitedResources"].clone();
        for (position, entry) in limited.items().iter().enumerate() {
            check_fields(
                entry,
                &format!("limitedResources[{position}]"),
                &["apiGroup", "resource", "matchContains[]", "matchScopes[{}]"],
            )?;
        }
        let quotas = context
            .registry
            .table("", "resourcequotas")
            .map_err(|status| status.to_string())?;
        Ok(Self {
            context: context.clone(),
            quotas,
            limited,
            turns: std::array::from_fn(|_| Mutex::new(())),
            hasher: RandomState::new(),
        })
    }

    fn has_quota(&self, namespace: &str) -> bool {
        self.quotas.collection().usage().objects > 0
            && self
                .quotas
                .snapshot()
                .in_namespace(namespace)
                .next()
                .is_some()
    }

    async fn charge(&self, request: &Attributes<'_>, object: &Value) -> Verdict {
        let mut bill = Bill::new(request, object);
        if bill.resource == GroupResource::new("resource.k8s.io", "resourceclaims") {
            let claim = request
                .resource
                .rules
                .convert(object.clone(), "resource.k8s.io/v1")?;
            bill.total.extend(devices::usage_of(&self.context, &claim)?);
            bill.increase = bill.total.clone();
        }
        if bill.plan(self, &[]).is_ok_and(|updates| updates.is_empty()) {
            return Ok(());
        }
        let _turn = self.turns[self.hasher.hash_one(request.namespace) as usize % self.turns.len()]
            .lock()
            .await;
        self.quotas.sync().await?;
        let mut charged = Vec::new();
        'attempts: for _ in 0..MAX_ATTEMPTS {
            for (quota, revision) in bill
                .plan(self, &charged)?
                .into_iter()
                .filter(|_| !request.dry_run)
            {
                match self
                    .quotas
                    .update(self.quotas.encode(&quota), revision)
                    .await
                {
                    Ok(_) => charged.push(Str::from(quota.name())),
                    Err(status) if status.is_conflict() || status.is_not_found() => {
                        continue 'attempts;
                    }
                    Err(status) => return Err(status),
                }
            }
            return Ok(());
        }
        Err(Status::modified(
            self.quotas.resource().group_resource(),
            "",
        ))
    }
}

impl Plugin for Quota {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        let can_use_more = match request.target() {
            (_, "" | "events.k8s.io", "events", _) => false,
            (Create, _, _, "") => {
                request.resource.is_namespaced && request.resource.storage.is_some()
            }
            (Update, "", "pods", "" | "resize")
            | (Update, "", "services" | "persistentvolumeclaims", "")
            | (Update, "", "persistentvolumeclaims", "status") => true,
            _ => false,
        };
        can_use_more && (!self.limited.is_null() || self.has_quota(request.namespace))
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(self.charge(request, object))
    }
}

/// What one request uses.
struct Bill<'a> {
    request: &'a Attributes<'a>,
    resource: GroupResource<'a>,
    object: &'a Value,
    total: Usage,
    /// What an update adds to the old object's usage.
    increase: Usage,
}

impl<'a> Bill<'a> {
    fn new(request: &'a Attributes<'a>, object: &'a Value) -> Self {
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

    /// The quotas as they must become, each with the revision that it replaces, or the refusal.
    fn plan(&self, plugin: &Quota, charged: &[Str]) -> Result<Vec<(Value, Revision)>, Status> {
        let snapshot = plugin.quotas.snapshot();
        let mut all = Vec::new();
        let mut updates = Vec::new();
        for stored in snapshot.in_namespace(self.request.namespace) {
            let quota = ResourceQuota::new(plugin.quotas.decode_and_keep(stored)?);
            all.push(quota);
            if self.is_covered(quota, self.object)
                && !charged.iter().any(|name| name == stored.name())
            {
                let update = self
                    .charged(quota)
                    .map_err(|why| self.request.forbidden(self.object, why))?;
                updates.extend(update.map(|update| (update, stored.revision())));
            }
        }
        self.request
            .refuse_if(self.object, self.uncovered(&plugin.limited, &all))?;
        Ok(updates)
    }

    fn is_covered(&self, quota: ResourceQuota<'_>, object: &Value) -> bool {
        scopes(quota)
            .iter()
            .all(|scope| is_in_scope(self.resource, object, View::new(scope)))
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

/// A quota's plain scopes and its scope selector, in the selector's form.
fn scopes(quota: ResourceQuota<'_>) -> Vec<Value> {
    let plain = quota
        .spec()
        .scopes()
        .texts()
        .map(|name| value!({"scopeName": name, "operator": "Exists"}));
    plain
        .chain(
            quota
                .spec()
                .scope_selector()
                .match_expressions()
                .iter()
                .map(Value::from),
        )
        .collect()
}
