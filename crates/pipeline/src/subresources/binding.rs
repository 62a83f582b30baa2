//! Binding a pod to a node, through `pods/binding` or the older `bindings`.

use std::sync::Arc;

use pintle_directory::Served;
use pintle_release::{Features, Gate};
use pintle_resource::{Resource, Write};
use pintle_value::{FieldErrors, GroupResource, Status, Value, value};

use crate::change::Alteration;
use crate::submission::Submission;

impl Submission<'_> {
    /// Carries out a Binding, whose row is `row`. `name` is the one in the URL, if it has one.
    pub async fn bind(
        &self,
        row: &Arc<Resource>,
        pods: &Arc<Served>,
        name: &str,
        mut binding: Value,
    ) -> Result<(), Status> {
        self.admit_new(row, name, &mut binding).await?;
        if self.names_object && binding.name() != name {
            return Err(Status::bad_request(
                "name in URL does not match name in Binding object",
            ));
        }
        let (name, mut errors) = (binding.name(), FieldErrors::new());
        let write = Write {
            old: None,
            subresource: "",
            user: self.user,
        };
        row.rules.validate(write, &binding, &mut errors);
        if !errors.is_empty() {
            return Err(Status::new(500, "", errors));
        }
        self.validate_new(row, name, &binding).await?;
        let on_pod = Submission {
            served: pods,
            ..*self
        };
        let assign = |pod: &mut Value| {
            on_pod.check_precondition("UID", binding.uid(), pod.uid(), name)?;
            let (stated, actual) = (binding.resource_version(), pod.resource_version());
            on_pod.check_precondition("ResourceVersion", stated, actual, name)?;
            assign(pod, &binding, &self.pipeline.features)
        };
        on_pod
            .update(name, &Alteration::Step(&assign))
            .await
            .map(drop)
    }
}

fn assign(pod: &mut Value, binding: &Value, features: &Features) -> Result<(), Status> {
    let name = binding.name();
    let refuse = |why: &str| {
        Err(Status::conflict(
            GroupResource::new("", "pods/binding"),
            name,
            format_args!("pod {name} {why}"),
        ))
    };
    match pod["spec"]["nodeName"].text() {
        _ if pod.is_terminating() => {
            return refuse("is being deleted, cannot be assigned to a host");
        }
        "" if !pod["spec"]["schedulingGates"].is_zero() => {
            return refuse("has non-empty .spec.schedulingGates");
        }
        "" => {}
        node => return refuse(&format!("is already assigned to node {node:?}")),
    }
    pod.at("spec").set("nodeName", &binding["target"]["name"]);
    if features.has(Gate::ClearingNominatedNodeNameAfterBinding) {
        pod.at("status").remove("nominatedNodeName");
    }
    let labels = features
        .has(Gate::PodTopologyLabelsAdmission)
        .then_some("labels");
    for field in labels.into_iter().chain(["annotations"]) {
        let given = binding.metadata()[field].fields();
        if !given.is_empty() {
            pod.metadata_mut()
                .at(field)
                .fields_mut()
                .extend(given.iter());
        }
    }
    pod.at("status")
        .set_condition(value!({"type": "PodScheduled", "status": "True"}));
    Ok(())
}
