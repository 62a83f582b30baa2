//! Binding a pod to a node, through `pods/binding` or the older `bindings`.

use std::sync::Arc;

use pintle_kinds::Write;
use pintle_request::BoxFuture;
use pintle_value::{FieldErrors, GroupResource, Status, Value, value};

use crate::call::Call;
use crate::pipeline::{Verb, WriteOptions, decode_body};
use crate::reply::Response;
use crate::routes::{Handler, Served};
use crate::verbs;

const PODS: GroupResource<'_> = GroupResource::new("", "pods");

pub(super) struct Binding;

impl Handler for Binding {
    fn serve<'a>(
        &'a self,
        call: &'a Call,
        served: &'a Arc<Served>,
    ) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            let row = super::exchanged(call, "v1", "Binding")?;
            let options = WriteOptions::read(call, "CreateOptions", None)?;
            let operation = verbs::operation(call, served, &options);
            let mut binding = decode_body(call, row, options.field_validation).await?;
            operation
                .admit_new(row, &call.info.name, &mut binding)
                .await?;
            let name = binding.name();
            if call.info.names_object && name != call.info.name {
                return Err(Status::bad_request(
                    "name in URL does not match name in Binding object",
                ));
            }
            let mut errors = FieldErrors::new();
            row.rules.validate(
                Write {
                    old: None,
                    subresource: "",
                    user: &call.user,
                },
                &binding,
                &mut errors,
            );
            if !errors.is_empty() {
                return Err(Status::new(500, "", errors));
            }
            operation
                .validate(Verb::Create, row, name, None, &binding)
                .await?;

            let pods = call.core.registry.table("", "pods")?;
            if options.dry_run {
                pods.sync().await?;
                bind(
                    &mut pods
                        .get(operation.namespace, name)?
                        .ok_or_else(|| Status::not_found(PODS, name))?,
                    &binding,
                )?;
            } else {
                pods.modify(operation.namespace, name, |pod| bind(pod, &binding))
                    .await?;
            }
            Ok(super::created(call))
        })
    }
}

fn bind(pod: &mut Value, binding: &Value) -> Result<(), Status> {
    let name = binding.name();
    for (what, stated, actual) in [
        ("UID", binding.uid(), pod.uid()),
        (
            "ResourceVersion",
            binding.resource_version(),
            pod.resource_version(),
        ),
    ] {
        if !stated.is_empty() && stated != actual {
            return Err(Status::conflict(
                PODS,
                name,
                format_args!(
                    "Precondition failed: {what} in precondition: {stated}, {what} in object \
                     meta: {actual}"
                ),
            ));
        }
    }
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
    if !binding.annotations().is_empty() {
        pod.metadata_mut()
            .at("annotations")
            .fields_mut()
            .extend(binding.annotations().iter());
    }
    pod.at("status")
        .set_condition(value!({"type": "PodScheduled", "status": "True"}));
    Ok(())
}
