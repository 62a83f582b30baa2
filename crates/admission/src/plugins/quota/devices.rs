//! What a ResourceClaim counts for.

use std::collections::BTreeMap;

use pintle_api::View;
use pintle_api::meta_v1::ObjectMeta;
use pintle_api::resource_v1::{DeviceClass, ResourceClaim};
use pintle_release::Gate;
use pintle_value::quantity::Quantity;
use pintle_value::{GroupResource, Status, Str, Value, format_str};

use super::usage::{self, DEVICE_CLASS_PREFIX, DEVICE_CLASS_SUFFIX, Usage, count};
use crate::Context;

const GROUP: &str = "resource.k8s.io";
/// The scheduler sets it on a claim that stands for a pod's extended resources.
const FOR_EXTENDED_RESOURCES: &str = "resource.kubernetes.io/extended-resource-claim";
/// The most devices that one claim can be allocated.
const ALL_DEVICES: i64 = 32;

/// A claim's devices by class, and again under each name by which a container could ask for them.
pub(super) fn usage_of(context: &Context, claim: &Value) -> Result<Usage, Status> {
    let (mut usage, mut paid) = (Usage::from_iter(by_class(claim)), None);
    for (class, devices) in devices_by_class(ResourceClaim::new(claim)) {
        if !context.features.has(Gate::DRAExtendedResource) {
            continue;
        }
        let stored = context
            .consult(GROUP, "deviceclasses", "", class)?
            .unwrap_or_default();
        let Some(extended) = DeviceClass::new(&stored)
            .spec()
            .extended_resource_name()
            .opt()
        else {
            continue;
        };
        let paid = match &mut paid {
            Some(paid) => paid,
            none => none.insert(paid_by_its_pod(context, claim)?),
        };
        for name in [
            format_str!("requests.{DEVICE_CLASS_PREFIX}{class}"),
            format_str!("requests.{extended}"),
        ] {
            let unpaid = count(devices) - paid.get(&name).copied().unwrap_or_default();
            usage.extend((unpaid.sign() > 0).then_some((name, unpaid)));
        }
    }
    Ok(usage)
}

/// A claim's devices by class alone.
pub(super) fn by_class(claim: &Value) -> impl Iterator<Item = (Str, Quantity)> {
    let classes = devices_by_class(ResourceClaim::new(claim)).into_iter();
    classes.map(|(class, devices)| (format_str!("{class}{DEVICE_CLASS_SUFFIX}"), count(devices)))
}

/// A request with alternatives is charged the most that it could take of each class.
fn devices_by_class(claim: ResourceClaim<'_>) -> BTreeMap<&str, i64> {
    let mut total = BTreeMap::<&str, i64>::new();
    for request in claim.spec().devices().requests() {
        let mut most = BTreeMap::<&str, i64>::new();
        for option in request
            .first_available()
            .iter()
            .chain(request.exactly().present().map(View::cast))
        {
            let devices = if option.allocation_mode() == "All" {
                ALL_DEVICES
            } else {
                option.count().get()
            };
            let most = most.entry(option.device_class_name().get()).or_default();
            *most = devices.max(*most);
        }
        for (class, devices) in most {
            let total = total.entry(class).or_default();
            *total = total.saturating_add(devices);
        }
    }
    total
}

fn controlling_pod(claim: &Value) -> Option<(&str, &str)> {
    let mut owners = ObjectMeta::new(claim.metadata()).owner_references().iter();
    let owner = owners.find(|owner| {
        owner.controller().get() && owner.api_version() == "v1" && owner.kind() == "Pod"
    })?;
    (claim.annotation(FOR_EXTENDED_RESOURCES) == Some("true"))
        .then(|| (owner.name().get(), owner.uid().get()))
}

/// What was charged for the pod, if this is the one claim that stands for its extended resources.
fn paid_by_its_pod(context: &Context, claim: &Value) -> Result<Usage, Status> {
    let Some((name, uid)) = controlling_pod(claim) else {
        return Ok(Usage::new());
    };
    let pod = context
        .registry
        .table("", "pods")?
        .get(claim.namespace(), name)?
        .unwrap_or_default();
    let is_its_claim = match pintle_api::core_v1::Pod::new(&pod)
        .status()
        .extended_resource_claim_status()
        .present()
    {
        Some(status) => status.resource_claim_name() == claim.name(),
        None => {
            let others = context.consult_all(GROUP, "resourceclaims", claim.namespace())?;
            !others
                .iter()
                .any(|other| controlling_pod(other) == Some((name, uid)))
        }
    };
    Ok(if pod.uid() == uid && is_its_claim {
        usage::usage_of(GroupResource::new("", "pods"), &pod)
    } else {
        Usage::new()
    })
}
