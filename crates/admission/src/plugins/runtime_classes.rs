//! A pod gets the overhead and the scheduling of its RuntimeClass.

use pintle_api::core_v1::{Pod, PodMut};
use pintle_api::node_v1::RuntimeClass;
use pintle_kinds::resources::ResourceList;

use super::prelude::*;
use super::tolerations::merge_tolerations;

pub(crate) struct RuntimeClasses;

impl Check for RuntimeClasses {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        let Some(class) = class_of(context, request, object)? else {
            return Ok(());
        };
        let class = RuntimeClass::new(&class);
        if Pod::new(object).spec().overhead().is_empty() {
            PodMut::new(object)
                .spec()
                .overhead()
                .copy_from(class.overhead().pod_fixed());
        }
        for (key, label) in class.scheduling().node_selector().iter() {
            if Pod::new(object)
                .spec()
                .node_selector()
                .at(key)
                .present()
                .is_some_and(|own| own != label)
            {
                return Err(request.forbidden(
                    object,
                    format_args!("the RuntimeClass needs the node selector {key}={label}"),
                ));
            }
            PodMut::new(object)
                .spec()
                .node_selector()
                .at(key)
                .set(label);
        }
        merge_tolerations(object, class.scheduling().tolerations().tree().items());
        self.validate(context, request, object)
    }

    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        if !request.creates("pods") {
            return Ok(());
        }
        let class = class_of(context, request, object)?.unwrap_or_default();
        let amounts = |list: ResourceList<'_>| {
            list.iter()
                .map(|(name, amount)| (name.to_owned(), amount.get()))
                .collect::<Vec<_>>()
        };
        let differs = amounts(Pod::new(object).spec().overhead())
            != amounts(RuntimeClass::new(&class).overhead().pod_fixed());
        request.refuse_if(
            object,
            differs.then_some("pod rejected: a pod's overhead must be that of its RuntimeClass"),
        )
    }
}

/// `None` unless a pod is being created, and names a class.
fn class_of(
    context: &Context,
    request: &Attributes<'_>,
    object: &Value,
) -> Result<Option<Value>, Status> {
    let name = request
        .creates("pods")
        .then(|| Pod::new(object).spec().runtime_class_name().opt());
    let Some(name) = name.flatten() else {
        return Ok(None);
    };
    let missing = || {
        request.forbidden(
            object,
            format_args!("pod rejected: RuntimeClass {name:?} not found"),
        )
    };
    context
        .consult("node.k8s.io", "runtimeclasses", "", name)?
        .ok_or_else(missing)
        .map(Some)
}
