//! The plugins that add and restrict a pod's tolerations.

use std::collections::BTreeSet;

use pintle_api::core_v1::{Pod, PodMut, Toleration};
use pintle_kinds::pod::{TOLERATIONS, qos_class, validate_toleration};
use pintle_kinds::resources::is_extended;
use pintle_net::check_fields;
use pintle_value::FieldErrors;

use super::prelude::*;
use crate::AdmissionOptions;

const DEFAULTS_ANNOTATION: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";
const ALLOWED_ANNOTATION: &str = "scheduler.alpha.kubernetes.io/tolerationsWhitelist";

/// Lets a pod stay for a while on a node that has stopped answering.
pub(crate) struct DefaultTolerations([Value; 2]);

impl DefaultTolerations {
    pub fn new(options: &AdmissionOptions) -> Self {
        let toleration = |key: &str, seconds: i64| {
            shared::<Toleration<'_>>(value!({
                "key": key,
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": seconds,
            }))
        };
        Self([
            toleration(
                "node.kubernetes.io/not-ready",
                options.default_not_ready_toleration_seconds,
            ),
            toleration(
                "node.kubernetes.io/unreachable",
                options.default_unreachable_toleration_seconds,
            ),
        ])
    }
}

impl Check for DefaultTolerations {
    fn mutate(&self, _: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        for default in self.0.iter().filter(|_| request.writes("pods")) {
            let key = Toleration::new(default).key();
            let covers = |own: Toleration<'_>| {
                (own.key().is_empty() || own.key() == key)
                    && matches!(own.effect().get(), "" | "NoExecute")
            };
            if !Pod::new(object).spec().tolerations().iter().any(covers) {
                PodMut::new(object)
                    .spec()
                    .tolerations()
                    .push(default.clone());
            }
        }
        Ok(())
    }
}

/// Lets a pod that asks for an extended resource onto the nodes that are tainted with its name.
pub(crate) struct ExtendedResourceTolerations;

impl Check for ExtendedResourceTolerations {
    fn mutate(&self, _: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        if !request.writes("pods") {
            return Ok(());
        }
        let spec = Pod::new(object).spec();
        let requested = spec
            .containers()
            .iter()
            .chain(spec.init_containers())
            .flat_map(|container| container.resources().requests().keys());
        let wanted = BTreeSet::from_iter(requested.filter(|name| is_extended(name))).into_iter();
        let wanted = wanted.map(schedules_despite);
        for toleration in wanted
            .filter(|wanted| !spec.tolerations().tree().items().contains(wanted))
            .collect::<Vec<_>>()
        {
            PodMut::new(object).spec().tolerations().push(toleration);
        }
        Ok(())
    }
}

/// Gives pods their namespace's default tolerations, and keeps them to those that it allows.
pub(crate) struct TolerationRestriction(Value);

impl TolerationRestriction {
    pub fn new(settings: &Value) -> Result<Self, String> {
        check_fields(
            settings,
            "",
            &["apiVersion", "kind", "default[{}]", "whitelist[{}]"],
        )?;
        let mut settings = settings.clone();
        for field in ["default", "whitelist"] {
            let mut list = settings[field].clone();
            let unknown = pintle_schema::normalize(TOLERATIONS, &mut list)
                .map_err(|problem| format!("{field}{problem}"))?;
            let mut faults = FieldErrors::new();
            for toleration in pintle_api::List::new(&list) {
                validate_toleration(toleration, &mut faults);
            }
            if let Some(fault) = unknown
                .iter()
                .map(|path| format!("{path}: unknown field"))
                .chain(faults.iter().map(ToString::to_string))
                .next()
            {
                return Err(format!("{field}{fault}"));
            }
            settings.set_or_remove(field, list);
        }
        Ok(Self(settings))
    }

    /// A namespace's own list, or else the cluster's.
    fn list(&self, namespace: &Value, annotation: &str, field: &str) -> Result<Value, Status> {
        match namespace.annotation(annotation) {
            None => Ok(self.0[field].clone()),
            Some("") => Ok(Value::Null),
            Some(text) => pintle_schema::json::decode_leniently(TOLERATIONS, text).map_err(|problem| {
                Status::internal(format_args!("the annotation {annotation} of namespace {} is not a list of tolerations: {problem}", namespace.name()))
            }),
        }
    }
}

impl Check for TolerationRestriction {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        if !request.writes("pods") {
            return Ok(());
        }
        let mut added = Value::Null;
        if request.operation == Create {
            added = self.list(
                &context.namespace(request.namespace)?,
                DEFAULTS_ANNOTATION,
                "default",
            )?;
        }
        if qos_class(Pod::new(object).spec()) != "BestEffort" {
            added
                .items_mut()
                .push(schedules_despite("node.kubernetes.io/memory-pressure"));
        }
        merge_tolerations(object, added.items());
        self.validate(context, request, object)
    }

    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        if !request.writes("pods") {
            return Ok(());
        }
        let allowed = self.list(
            &context.namespace(request.namespace)?,
            ALLOWED_ANNOTATION,
            "whitelist",
        )?;
        let is_allowed = |own: &Value| {
            allowed.is_zero() || allowed.items().iter().any(|wide| includes(wide, own))
        };
        let barred = Pod::new(object)
            .spec()
            .tolerations()
            .tree()
            .items()
            .iter()
            .find(|own| !is_allowed(own));
        request.refuse_if(
            object,
            barred
                .map(|barred| format!("the toleration {barred} is not allowed in this namespace")),
        )
    }
}

fn schedules_despite(taint: &str) -> Value {
    value!({"key": taint, "operator": "Exists", "effect": "NoSchedule"})
}

/// Adds tolerations to a pod, and drops each one that another makes redundant.
pub(super) fn merge_tolerations(pod: &mut Value, added: &[Value]) {
    if added.is_empty() {
        return;
    }
    let all = [Pod::new(pod).spec().tolerations().tree().items(), added].concat();
    let mut merged = Vec::<Value>::new();
    for (position, toleration) in all.iter().enumerate() {
        let later = all[position..].iter().filter(|other| *other != toleration);
        if !merged
            .iter()
            .chain(later)
            .any(|other| includes(other, toleration))
        {
            merged.push(toleration.clone());
        }
    }
    PodMut::new(pod).spec().tolerations().set(merged);
}

/// Whether `wide` tolerates every taint that `narrow` does, for at least as long.
fn includes(wide: &Value, narrow: &Value) -> bool {
    let (wide, narrow) = (Toleration::new(wide), Toleration::new(narrow));
    let takes_any_value = wide.operator() == "Exists";
    let seconds =
        |toleration: Toleration<'_>| toleration.toleration_seconds().opt().unwrap_or(i64::MAX);
    wide == narrow
        || ((wide.key().get() == narrow.key().get() || (wide.key().is_empty() && takes_any_value))
            && (wide.effect().is_empty() || wide.effect() == narrow.effect())
            && (wide.effect() != "NoExecute" || seconds(narrow) <= seconds(wide))
            && (takes_any_value
                || (narrow.operator() == "Equal" && narrow.value().get() == wide.value().get())))
}
