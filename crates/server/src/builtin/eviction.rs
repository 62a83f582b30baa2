//! `pods/eviction`: a delete that respects PodDisruptionBudgets.

use std::sync::Arc;

use pintle_api::View;
use pintle_api::core_v1::Pod;
use pintle_api::policy_v1::PodDisruptionBudget;
use pintle_kinds::Resource;
use pintle_kinds::pod::{has_condition, is_finished};
use pintle_registry::Table;
use pintle_request::BoxFuture;
use pintle_value::selector::LabelSelector;
use pintle_value::time::Time;
use pintle_value::{GroupResource, Status, Value, value};

use crate::call::Call;
use crate::pipeline::{Operation, Verb, WriteOptions, check_preconditions, decode_bytes};
use crate::reply::Response;
use crate::routes::{Handler, Served};
use crate::verbs;

/// How often a pod that keeps changing is judged again.
const MAX_ATTEMPTS: usize = 20;
/// A budget lists the pods that were evicted and are not gone yet, up to this many.
const MAX_DISRUPTED_PODS: usize = 2000;

pub(super) struct Eviction;

impl Handler for Eviction {
    fn serve<'a>(
        &'a self,
        call: &'a Call,
        served: &'a Arc<Served>,
    ) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            let row = super::exchanged(call, "policy/v1", "Eviction")?;
            let name = verbs::name(call)?;
            let options = WriteOptions::read(call, "CreateOptions", None)?;
            let operation = verbs::operation(call, served, &options);
            let mut eviction = decode(call, row, &options).await?;
            operation.admit_new(row, name, &mut eviction).await?;
            if eviction.name() != name {
                return Err(Status::bad_request(
                    "name in URL does not match name in Eviction object",
                ));
            }
            operation
                .validate(Verb::Create, row, name, None, &eviction)
                .await?;

            let mut delete_options = eviction["deleteOptions"].clone();
            if options.dry_run {
                delete_options.set("dryRun", value!(["All"]));
            }
            let options = WriteOptions::for_delete(&delete_options);
            evict(
                Operation {
                    options: &options,
                    subresource: "",
                    ..operation
                },
                name,
                &delete_options,
            )
            .await?;
            Ok(super::created(call))
        })
    }
}

/// Older clients send the same object as `policy/v1beta1`.
async fn decode(call: &Call, row: &Resource, options: &WriteOptions) -> Result<Value, Status> {
    let body = call.body().await?;
    let mut eviction =
        decode_bytes(call, row, options.field_validation, &body).or_else(|status| {
            let beta = Resource {
                api_version: "policy/v1beta1".into(),
                ..row.clone()
            };
            decode_bytes(call, &beta, options.field_validation, &body).or(Err(status))
        })?;
    eviction.set("apiVersion", &row.api_version);
    Ok(eviction)
}

async fn evict(operation: Operation<'_>, name: &str, options: &Value) -> Result<(), Status> {
    let pods = operation.served.table()?;
    let mut attempts = 0;
    loop {
        pods.sync().await?;
        let pod = pods
            .get(operation.namespace, name)?
            .ok_or_else(|| Status::not_found(operation.resource().group_resource(), name))?;
        check_preconditions(operation.resource(), &pod, &options["preconditions"])?;
        let was_charged = charge_budget(operation, Pod::new(&pod)).await?;
        // A pod that goes free of charge must still be in the state that earned it that.
        let mut options = options.clone();
        options.at("preconditions").set("uid", pod.uid());
        if !was_charged {
            options
                .at("preconditions")
                .set("resourceVersion", pod.resource_version());
        }
        attempts += 1;
        match remove(operation, pods, name, options).await {
            Err(status) if status.is_conflict() && !was_charged && attempts < MAX_ATTEMPTS => {}
            outcome => return outcome,
        }
    }
}

/// Tells the pod's controller why it goes, and deletes it.
async fn remove(
    operation: Operation<'_>,
    pods: &Table,
    name: &str,
    mut options: Value,
) -> Result<(), Status> {
    if !operation.options.dry_run {
        let condition = value!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "EvictionByEvictionAPI",
            "message": "Eviction API: evicting",
        });
        let mark = |pod: &mut Value| {
            check_preconditions(operation.resource(), pod, &options["preconditions"])
                .map(|()| pod.at("status").set_condition(condition.clone()))
        };
        let marked = pods.modify(operation.namespace, name, mark).await?;
        if let Some(version) = options.at("preconditions").get_mut("resourceVersion") {
            *version = marked.resource_version().into();
        }
    }
    operation.delete_admitted(name, &options).await.map(drop)
}

/// Takes one disruption from the pod's budget, if the eviction counts as one. Returns whether it did.
async fn charge_budget(operation: Operation<'_>, pod: Pod<'_>) -> Result<bool, Status> {
    let is_serving =
        !(is_finished(pod) || pod.status().phase() == "Pending" || pod.tree().is_terminating());
    let Some(budgets) = operation
        .core
        .registry
        .find("policy", "poddisruptionbudgets")
        .filter(|_| is_serving)
    else {
        return Ok(false);
    };
    budgets.sync().await?;
    let selects = |budget: &Value| {
        LabelSelector::from_value(&budget["spec"]["selector"])
            .is_ok_and(|selector| selector.matches_labels(pod.metadata().labels().tree()))
    };
    let mut matching = budgets
        .list(operation.namespace)?
        .into_iter()
        .filter(selects);
    let Some(mut budget) = matching.next() else {
        return Ok(false);
    };
    if matching.next().is_some() {
        return Err(Status::new(
            500,
            "",
            "This pod has more than one PodDisruptionBudget, which the eviction subresource does \
             not support.",
        ));
    }
    let spec = PodDisruptionBudget::new(&budget).spec();
    let status = PodDisruptionBudget::new(&budget).status();
    let is_met = status.desired_healthy().get() > 0
        && status.current_healthy().get() >= status.desired_healthy().get();
    if !has_condition(pod, "Ready")
        && (is_met || spec.unhealthy_pod_eviction_policy() == "AlwaysAllow")
    {
        return Ok(false);
    }
    let name = pod.metadata().name();
    if operation.options.dry_run {
        spend(&mut budget, &name)?;
    } else {
        budgets
            .modify(operation.namespace, budget.name(), |budget| {
                spend(budget, &name)
            })
            .await?;
    }
    Ok(true)
}

fn spend(budget: &mut Value, pod: &str) -> Result<(), Status> {
    let name = budget.name();
    let status = PodDisruptionBudget::new(budget).status();
    let refuse = |retry_after, why: String| {
        Status::too_many_requests(
            "Cannot evict pod as it would violate the pod's disruption budget.",
            retry_after,
        )
        .with_cause("DisruptionBudget", "", why)
    };
    let allowed = status.disruptions_allowed().get();
    let observed = status.observed_generation().get();
    if observed < budget.generation() {
        return Err(refuse(
            10,
            format!("The disruption budget {name} is still being processed by the server."),
        ));
    }
    if status.disrupted_pods().len() > MAX_DISRUPTED_PODS {
        return Err(Status::forbidden(
            GroupResource::new("policy", "poddisruptionbudget"),
            name,
            "too many evictions have not been confirmed by its controller",
        ));
    }
    if allowed <= 0 {
        let needed = status.desired_healthy().get();
        let healthy = status.current_healthy().get();
        return Err(refuse(
            0,
            format!(
                "The disruption budget {name} needs {needed} healthy pods and has {healthy} \
                 currently"
            ),
        ));
    }
    budget.at("status").set("disruptionsAllowed", allowed - 1);
    budget
        .at("status")
        .at("disruptedPods")
        .set(pod, Time::now().to_rfc3339());
    if allowed == 1 {
        budget.at("status").set_condition(value!({
            "type": "DisruptionAllowed",
            "status": "False",
            "reason": "InsufficientPods",
            "observedGeneration": observed,
        }));
    }
    Ok(())
}
