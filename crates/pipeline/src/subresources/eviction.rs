//! `pods/eviction`: a delete that respects PodDisruptionBudgets.

use std::sync::Arc;

use pintle_api::View;
use pintle_api::core_v1::Pod;
use pintle_api::policy_v1::PodDisruptionBudget;
use pintle_kinds::pod::{has_condition, is_finished};
use pintle_registry::Table;
use pintle_resource::Resource;
use pintle_value::selector::LabelSelector;
use pintle_value::time::Time;
use pintle_value::{FieldErrors, GroupResource, Status, Value, value};

use crate::change::Alteration;
use crate::delete::check_preconditions;
use crate::options::{WriteOptions, check_delete_options};
use crate::submission::Submission;

/// How often a pod that keeps changing is judged again.
const MAX_ATTEMPTS: usize = 20;
/// A budget lists the pods that were evicted and are not gone yet, up to this many.
const MAX_DISRUPTED_PODS: usize = 2000;

impl Submission<'_> {
    /// Carries out an Eviction, whose row is `row`. `budgets` is missing if those are not served.
    pub async fn evict(
        &self,
        row: &Arc<Resource>,
        budgets: Option<&Table>,
        name: &str,
        mut eviction: Value,
    ) -> Result<(), Status> {
        const UNSAFE: &str = "ignoreStoreReadErrorWithClusterBreakingPotential";
        self.admit_new(row, name, &mut eviction).await?;
        if eviction.name() != name {
            return Err(Status::bad_request(
                "name in URL does not match name in Eviction object",
            ));
        }
        if eviction["deleteOptions"][UNSAFE].is_true() {
            let mut errors = FieldErrors::new();
            errors.invalid(
                format!("deleteOptions.{UNSAFE}"),
                true,
                "an eviction cannot set it",
            );
            return Err(Status::invalid(&row.group, &row.kind, name, &errors));
        }
        if self.options.dry_run {
            eviction.at("deleteOptions").set("dryRun", value!(["All"]));
        }
        self.validate_new(row, name, &eviction).await?;
        let options = WriteOptions::for_delete(&eviction["deleteOptions"]);
        let on_pod = Submission {
            options: &options,
            subresource: "",
            ..*self
        };
        evict(on_pod, budgets, name, &eviction["deleteOptions"]).await
    }
}

async fn evict(
    submission: Submission<'_>,
    budgets: Option<&Table>,
    name: &str,
    options: &Value,
) -> Result<(), Status> {
    let pods = submission.served.table()?;
    check_delete_options(options)?;
    let mut attempts = 0;
    loop {
        pods.sync().await?;
        let pod = pods
            .get(submission.namespace, name)?
            .ok_or_else(|| Status::not_found(submission.resource().group_resource(), name))?;
        check_preconditions(submission.resource(), &pod, &options["preconditions"])?;
        let was_charged = charge_budget(submission, budgets, Pod::new(&pod)).await?;
        // A pod that goes free of charge must still be in the state that earned it that.
        let mut options = options.clone();
        options.at("preconditions").set("uid", pod.uid());
        if !was_charged {
            options
                .at("preconditions")
                .set("resourceVersion", pod.resource_version());
        }
        attempts += 1;
        match remove(submission, name, options).await {
            Err(status) if status.is_conflict() && !was_charged && attempts < MAX_ATTEMPTS => {}
            outcome => return outcome,
        }
    }
}

/// Tells the pod's controller why it goes, and deletes it.
async fn remove(submission: Submission<'_>, name: &str, mut options: Value) -> Result<(), Status> {
    if !submission.options.dry_run {
        let condition = value!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "EvictionByEvictionAPI",
            "message": "Eviction API: evicting",
        });
        let mark = |pod: &mut Value| {
            check_preconditions(submission.resource(), pod, &options["preconditions"])
                .map(|()| pod.at("status").set_condition(condition.clone()))
        };
        let marked = submission.update(name, &Alteration::Step(&mark)).await?;
        let marked = submission.served.read_item(&marked.item).await?;
        if let Some(version) = options.at("preconditions").get_mut("resourceVersion") {
            *version = marked.resource_version().into();
        }
    }
    submission.delete_admitted(name, &options).await.map(drop)
}

/// Takes one disruption from the pod's budget, if the eviction counts as one. Returns whether it did.
async fn charge_budget(
    submission: Submission<'_>,
    budgets: Option<&Table>,
    pod: Pod<'_>,
) -> Result<bool, Status> {
    let is_serving =
        !(is_finished(pod) || pod.status().phase() == "Pending" || pod.tree().is_terminating());
    let Some(budgets) = budgets.filter(|_| is_serving) else {
        return Ok(false);
    };
    budgets.sync().await?;
    let selects = |budget: &Value| {
        LabelSelector::from_value(&budget["spec"]["selector"])
            .is_ok_and(|selector| selector.matches_labels(pod.metadata().labels().tree()))
    };
    let mut matching = budgets
        .list(submission.namespace)?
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
    if submission.options.dry_run {
        spend(&mut budget, &name)?;
    } else {
        let spend = |budget: &mut Value| spend(budget, &name);
        budgets.edit(budget.metadata(), "status", &spend).await?;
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
