//! A pod's priority comes from its class, and at most one class is the default.

use pintle_api::core_v1::{Pod, PodMut};
use pintle_api::scheduling_v1::PriorityClass;
use pintle_registry::{Derived, Table};

use super::prelude::*;

const GROUP: &str = "scheduling.k8s.io";
const CLASSES: &str = "priorityclasses";

pub(crate) struct Priority {
    /// Null if no class is the default.
    default_class: Derived<Result<Value, Status>>,
}

impl Priority {
    pub fn new(context: &Context) -> Result<Self, String> {
        let classes = context
            .registry
            .table(GROUP, CLASSES)
            .map_err(|status| status.to_string())?;
        Ok(Self {
            default_class: Derived::new([classes.clone()], move |_| find_default(&classes)),
        })
    }

    fn default_class(&self) -> Result<Value, Status> {
        Result::clone(&self.default_class.get())
    }
}

impl Check for Priority {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        match request.old {
            _ if !request.writes("pods") => Ok(()),
            None => resolve(self, context, request, object),
            Some(old) => {
                // A client that replaces a pod with its own manifest does not know these.
                let old = Pod::new(old).spec();
                let mut pod = PodMut::new(object);
                old.priority()
                    .present()
                    .inspect(|&priority| pod.spec().priority().default_to(priority));
                old.preemption_policy()
                    .present()
                    .inspect(|&policy| pod.spec().preemption_policy().default_to(policy));
                Ok(())
            }
        }
    }

    fn validate(&self, _: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        if !matches!(request.target(), (Create | Update, GROUP, CLASSES, ""))
            || !PriorityClass::new(object).global_default().get()
        {
            return Ok(());
        }
        let other = Some(self.default_class()?)
            .filter(|other| !other.is_null())
            .filter(|other| request.operation == Create || other.name() != object.name());
        request.refuse_if(
            object,
            other.map(|other| {
                format!(
                    "PriorityClass {} is already the default, and there can be only one",
                    other.name()
                )
            }),
        )
    }
}

/// A race can leave several; then the lowest applies.
fn find_default(classes: &Table) -> Result<Value, Status> {
    let defaults = classes
        .consult_all("")?
        .into_iter()
        .filter(|class| PriorityClass::new(class).global_default().get());
    Ok(defaults
        .min_by_key(|class| PriorityClass::new(class).value().get())
        .unwrap_or_default())
}

fn resolve(
    plugin: &Priority,
    context: &Context,
    request: &Attributes<'_>,
    pod: &mut Value,
) -> Verdict {
    let spec = Pod::new(pod).spec();
    let class = match spec.priority_class_name().get() {
        "" => plugin.default_class()?,
        name => {
            let missing = || {
                request.forbidden(
                    pod,
                    format_args!("no PriorityClass with name {name} was found"),
                )
            };
            context
                .consult(GROUP, CLASSES, "", name)?
                .ok_or_else(missing)?
        }
    };
    let (name, class) = (class.name(), PriorityClass::new(&class));
    let priority = class.value().get();
    let policy = class
        .preemption_policy()
        .opt()
        .unwrap_or("PreemptLowerPriority");
    if spec.priority().opt().is_some_and(|own| own != priority)
        || spec
            .preemption_policy()
            .opt()
            .is_some_and(|own| own != policy)
    {
        let why = format_args!(
            "priority and preemptionPolicy come from the PriorityClass, which gives \
             {priority} and {policy}; leave them out"
        );
        return Err(request.forbidden(pod, why));
    }
    let mut pod = PodMut::new(pod);
    let mut spec = pod.spec();
    spec.priority().set(priority);
    spec.preemption_policy().set(policy);
    if !name.is_empty() {
        spec.priority_class_name().set(name);
    }
    Ok(())
}
