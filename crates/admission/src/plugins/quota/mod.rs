//! Charges new objects to their namespace's ResourceQuotas.
//!
//! A charge is a conditional write of the quota's status before the object is stored, so racing
//! requests, on one server or several, cannot exceed it. Requests that come together share that write. The quota controller gives usage back.

mod batch;
mod bill;
mod devices;
mod tally;
mod usage;

pub use tally::{is_counted_by, quota_usage};

use batch::Desks;
use bill::Bill;
use pintle_net::check_fields;
use pintle_registry::Table;
use pintle_value::GroupResource;

use super::prelude::*;

/// How often a charge is tried again when other servers or the controller write the quota first.
const MAX_ATTEMPTS: usize = 16;

pub(crate) struct Quota {
    context: Context,
    quotas: Table,
    /// The resources that may be used only where a quota covers them.
    limited: Value,
    desks: Desks,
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
            desks: Desks::default(),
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
        if request.resource.group_resource()
            == GroupResource::new("resource.k8s.io", "resourceclaims")
        {
            let claim = request
                .resource
                .rules
                .convert(object.clone(), "resource.k8s.io/v1")?;
            bill.add(devices::usage_of(&self.context, &claim)?);
        }
        let plan = |quotas: &[Value], settled: &[_]| bill.plan(quotas, &self.limited, settled);
        let stored = || self.quotas.consult_all(request.namespace);
        if plan(&stored()?, &[]).is_ok_and(|updates| updates.is_empty()) {
            return Ok(());
        }
        self.quotas.sync().await?;
        if request.dry_run {
            return plan(&stored()?, &[]).map(drop);
        }
        let (desk, mut settled) = (self.desks.of(request.namespace), Vec::new());
        for _ in 0..MAX_ATTEMPTS {
            if desk.charge(&self.quotas, &mut settled, plan).await? {
                return Ok(());
            }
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
