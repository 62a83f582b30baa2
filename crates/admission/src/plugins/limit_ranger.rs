//! Defaults and bounds for resources, from a namespace's LimitRanges.

use pintle_api::core_v1::{
    LimitRange, LimitRangeItem, PersistentVolumeClaim, Pod, PodMut, ResourceRequirements,
};
use pintle_kinds::pod::container_total;
use pintle_kinds::resources::{Amounts, ResourceList};
use pintle_value::Map;

use super::prelude::*;

const ANNOTATION: &str = "kubernetes.io/limit-ranger";

pub(crate) struct LimitRanger;

/// A pod's resources change only when it is created or resized.
fn sizes_pod(request: &Attributes<'_>) -> bool {
    request.creates("pods") || request.target() == (Update, "", "pods", "resize")
}

impl Check for LimitRanger {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        if sizes_pod(request) {
            for range in context.consult_all("", "limitranges", request.namespace)? {
                fill_defaults(LimitRange::new(&range), object);
            }
        }
        Ok(())
    }

    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        let is_claim = request.writes("persistentvolumeclaims");
        // What is being deleted must be able to lose its finalizers.
        if !(is_claim || sizes_pod(request)) || request.old_or_null().is_terminating() {
            return Ok(());
        }
        let mut faults = Vec::new();
        for range in context.consult_all("", "limitranges", request.namespace)? {
            for limit in LimitRange::new(&range).spec().limits() {
                let bounds = &mut Bounds {
                    limit,
                    faults: &mut faults,
                };
                match (limit.r#type().get(), is_claim) {
                    ("PersistentVolumeClaim", true) => {
                        bounds.check_claim(PersistentVolumeClaim::new(object))
                    }
                    ("Container", false) => bounds.check_containers(Pod::new(object)),
                    ("Pod", false) => bounds.check_pod(Pod::new(object)),
                    _ => {}
                }
            }
        }
        request.refuse_if(object, (!faults.is_empty()).then(|| faults.join("; ")))
    }
}

fn fill_defaults(range: LimitRange<'_>, pod: &mut Value) {
    let mut requests = Map::new();
    let mut limits = Map::new();
    for limit in range
        .spec()
        .limits()
        .iter()
        .filter(|limit| limit.r#type() == "Container")
    {
        limit
            .default_request()
            .iter()
            .for_each(|(name, amount)| requests.insert(name, amount));
        limit
            .default()
            .iter()
            .for_each(|(name, amount)| limits.insert(name, amount));
    }
    let mut done = Vec::new();
    for (list, noun) in [
        ("containers", "container"),
        ("initContainers", "init container"),
    ] {
        for container in pod
            .at("spec")
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            for (field, what, defaults) in [
                ("requests", "request", &requests),
                ("limits", "limit", &limits),
            ] {
                let missing: Vec<_> = defaults
                    .keys()
                    .filter(|name| container["resources"][field].get(name).is_none())
                    .collect();
                for name in &missing {
                    container
                        .at("resources")
                        .at(field)
                        .set(name, defaults.get(name).cloned());
                }
                if !missing.is_empty() {
                    done.push(format!(
                        "{} {what} for {noun} {}",
                        missing.join(", "),
                        container["name"].text()
                    ));
                }
            }
        }
    }
    if !done.is_empty() {
        PodMut::new(pod)
            .metadata()
            .annotations()
            .at(ANNOTATION)
            .set(format!("LimitRanger plugin set: {}", done.join("; ")));
    }
}

struct Bounds<'a> {
    limit: LimitRangeItem<'a>,
    faults: &'a mut Vec<String>,
}

fn amounts(list: ResourceList<'_>) -> Amounts<'_> {
    list.iter()
        .map(|(name, amount)| (name, amount.get()))
        .collect()
}

impl Bounds<'_> {
    /// A claim has no limits that a user sets, so its request is held to both bounds.
    fn check_claim(&mut self, claim: PersistentVolumeClaim<'_>) {
        let requests = amounts(claim.spec().resources().requests());
        self.check_range(&requests, &requests, "request");
    }

    fn check_containers(&mut self, pod: Pod<'_>) {
        for container in pod
            .spec()
            .containers()
            .iter()
            .chain(pod.spec().init_containers())
        {
            self.check(
                &amounts(container.resources().requests()),
                &amounts(container.resources().limits()),
            );
        }
    }

    fn check_pod<'a>(&mut self, pod: Pod<'a>) {
        let total = |pick: fn(ResourceRequirements<'a>) -> ResourceList<'a>| {
            let mut total = container_total(pod.spec(), pick);
            total.extend(
                amounts(pick(pod.spec().resources()))
                    .into_iter()
                    .filter(|(name, _)| matches!(*name, "cpu" | "memory")),
            );
            total
        };
        self.check(
            &total(ResourceRequirements::requests),
            &total(ResourceRequirements::limits),
        );
    }

    fn check(&mut self, requests: &Amounts<'_>, limits: &Amounts<'_>) {
        self.check_range(requests, limits, "limit");
        for (name, most) in amounts(self.limit.max_limit_request_ratio()) {
            let given = |amounts: &Amounts<'_>| {
                amounts
                    .get(name)
                    .filter(|amount| !amount.is_zero())
                    .map(|amount| amount.as_f64())
            };
            let problem = match given(limits)
                .zip(given(requests))
                .map(|(limit, request)| limit / request)
            {
                None => "the request or the limit is missing or zero".into(),
                // The margin absorbs rounding: 0.3 over 0.1 is not more than 3.
                Some(ratio) if ratio > most.as_f64() * (1.0 + 1e-12) => {
                    format!("the ratio is {ratio}")
                }
                Some(_) => continue,
            };
            self.faults.push(format!(
                "{name} max limit to request ratio per {} is {most}, but {problem}",
                self.limit.r#type()
            ));
        }
    }

    fn check_range(&mut self, requests: &Amounts<'_>, limits: &Amounts<'_>, limit_noun: &str) {
        let kind = self.limit.r#type();
        for (name, least) in amounts(self.limit.min()) {
            let problem = match (requests.get(name), limits.get(name)) {
                (None, _) => "no request is specified".into(),
                (Some(request), _) if *request < least => format!("request is {request}"),
                (_, Some(limit)) if *limit < least => format!("limit is {limit}"),
                _ => continue,
            };
            self.faults.push(format!(
                "minimum {name} usage per {kind} is {least}, but {problem}"
            ));
        }
        for (name, most) in amounts(self.limit.max()) {
            let problem = match (limits.get(name), requests.get(name)) {
                (None, _) => format!("no {limit_noun} is specified"),
                (Some(limit), _) if *limit > most => format!("{limit_noun} is {limit}"),
                (_, Some(request)) if *request > most => format!("request is {request}"),
                _ => continue,
            };
            self.faults.push(format!(
                "maximum {name} usage per {kind} is {most}, but {problem}"
            ));
        }
    }
}
