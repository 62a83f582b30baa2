//! Objects live in namespaces that exist.

use pintle_api::core_v1::Namespace;

use super::prelude::*;

const IMMORTAL: [&str; 3] = ["default", "kube-system", "kube-public"];

pub(crate) struct NamespaceLifecycle;

impl Check for NamespaceLifecycle {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        match request.target() {
            (Delete, "", "namespaces", _) if IMMORTAL.contains(&request.name) => {
                return Err(request.forbidden(object, "this namespace may not be deleted"));
            }
            // Refusing a review would tell a stranger which namespaces exist.
            (_, "authorization.k8s.io", "localsubjectaccessreviews", _) => return Ok(()),
            (Create | Update, ..) if request.resource.is_namespaced => {}
            _ => return Ok(()),
        }
        let (name, namespace) = (request.namespace, context.namespace(request.namespace)?);
        if request.operation == Create
            && Namespace::new(&namespace).status().phase() == "Terminating"
        {
            let why = format_args!(
                "unable to create new content in namespace {name} because it is being terminated"
            );
            let cause = format_args!("namespace {name} is being terminated");
            return Err(request.forbidden(object, why).with_cause(
                "NamespaceTerminating",
                "metadata.namespace",
                cause,
            ));
        }
        Ok(())
    }
}

pub(crate) struct NamespaceExists;

impl Check for NamespaceExists {
    fn validate(&self, context: &Context, request: &Attributes<'_>, _: &Value) -> Verdict {
        if request.resource.is_namespaced && matches!(request.operation, Create | Update | Delete) {
            context.namespace(request.namespace)?;
        }
        Ok(())
    }
}
