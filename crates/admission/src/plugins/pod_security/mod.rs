//! Holds pods to the Pod Security Standard that their namespace names.

mod controls;
mod offenders;
mod policy;

use std::collections::BTreeMap;

use controls::{Violation, violations};
use pintle_api::core_v1::{Pod, PodTemplateSpec};
use pintle_kinds::pod::containers;
use pintle_net::check_fields;
use pintle_value::{NULL, Path};
use policy::{Level, Policy, Standard};

use super::prelude::*;

/// How many existing pods are checked when a namespace becomes stricter.
const MAX_PODS_CHECKED: usize = 3000;
const EXEMPT_ANNOTATION: &str = "pod-security.kubernetes.io/exempt";

pub(crate) struct PodSecurity {
    defaults: Policy,
    exemptions: Value,
}

impl PodSecurity {
    pub fn new(settings: &Value) -> Result<Self, String> {
        check_fields(
            settings,
            "",
            &["apiVersion", "kind", "defaults{}", "exemptions{}"],
        )?;
        let (defaults, exemptions) = (&settings["defaults"], settings["exemptions"].clone());
        check_fields(
            defaults,
            "defaults",
            &[
                "enforce",
                "enforce-version",
                "audit",
                "audit-version",
                "warn",
                "warn-version",
            ],
        )?;
        check_fields(
            &exemptions,
            "exemptions",
            &["usernames[]", "namespaces[]", "runtimeClasses[]"],
        )?;
        let given = defaults
            .fields()
            .iter()
            .map(|(key, text)| (key, text.text()))
            .filter(|(_, text)| !text.is_empty());
        match Policy::PRIVILEGED.with(given, |key| Path::from("defaults").child(key)) {
            (defaults, errors) if errors.is_empty() => Ok(Self {
                defaults,
                exemptions,
            }),
            (_, errors) => Err(errors.to_string()),
        }
    }

    fn exempts(&self, list: &str, name: &str) -> bool {
        !name.is_empty() && self.exemptions[list].texts().any(|exempt| exempt == name)
    }

    /// A template is only warned about: its pods are refused when they come.
    fn check_pod(
        &self,
        context: &Context,
        request: &Attributes<'_>,
        pod: &Value,
        is_template: bool,
    ) -> Verdict {
        let (notes, view) = (request.notes, PodTemplateSpec::new(pod));
        let exemptions = [
            ("namespaces", request.namespace, "namespace"),
            ("usernames", &request.user.name, "user"),
            (
                "runtimeClasses",
                view.spec().runtime_class_name().get(),
                "runtimeClass",
            ),
        ];
        if let Some((.., cause)) = exemptions
            .into_iter()
            .find(|(list, name, _)| self.exempts(list, name))
        {
            notes.annotate(EXEMPT_ANNOTATION, cause);
            return Ok(());
        }
        let (policy, _) = self
            .defaults
            .in_namespace(&context.namespace(request.namespace)?);
        let is_significant =
            || is_template || request.old.is_none_or(|old| !images(old).eq(images(pod)));
        if !is_template && (policy.is_privileged() || is_significant()) {
            notes.annotate("pod-security.kubernetes.io/enforce-policy", policy.enforce);
        }
        if policy.is_privileged() || !is_significant() {
            return Ok(());
        }
        let judge = |standard: Standard| {
            let broken = broken_controls(context, view, standard)
                .into_iter()
                .map(|each| format!("{} ({})", each.name, each.detail));
            Some(broken.collect::<Vec<_>>())
                .filter(|broken| !broken.is_empty())
                .map(|broken| format!("PodSecurity \"{standard}\": {}", broken.join(", ")))
        };
        if let Some(broken) = notes.is_audited().then(|| judge(policy.audit)).flatten() {
            notes.annotate(
                "pod-security.kubernetes.io/audit-violations",
                format_args!("would violate {broken}"),
            );
        }
        if !is_template {
            request.refuse_if(
                pod,
                judge(policy.enforce).map(|broken| format!("violates {broken}")),
            )?;
        }
        if let Some(broken) = (is_template || policy.warn != policy.enforce)
            .then(|| judge(policy.warn))
            .flatten()
        {
            notes.warn(format!("would violate {broken}"));
        }
        Ok(())
    }

    fn check_namespace(
        &self,
        context: &Context,
        request: &Attributes<'_>,
        namespace: &Value,
    ) -> Verdict {
        let (new, errors) = self.defaults.in_namespace(namespace);
        let (old, old_errors) = self.defaults.in_namespace(request.old_or_null());
        // Labels from before the plugin was on must not block other changes.
        if !errors.is_empty() && errors.to_string() != old_errors.to_string() {
            return Err(Status::invalid("", "Namespace", namespace.name(), &errors));
        }
        let is_stricter = new.enforce.level > old.enforce.level
            || (new.enforce.level > Level::Privileged && new.enforce.minor != old.enforce.minor);
        if self.exempts("namespaces", namespace.name()) {
            if (is_stricter || request.operation == Create)
                && !new.is_privileged()
                && new != self.defaults
            {
                request.notes.warn(format!(
                    "namespace {:?} is exempt from Pod Security, so its labels have no effect",
                    namespace.name()
                ));
            }
        } else if is_stricter && request.operation == Update {
            self.warn_about_pods(context, request, new.enforce)?;
        }
        Ok(())
    }

    fn warn_about_pods(
        &self,
        context: &Context,
        request: &Attributes<'_>,
        standard: Standard,
    ) -> Verdict {
        let table = context.registry.table("", "pods")?;
        let (snapshot, mut by_reasons) = (table.snapshot(), BTreeMap::<String, Vec<&str>>::new());
        let mut pods = snapshot.in_namespace(request.name);
        for stored in pods.by_ref().take(MAX_PODS_CHECKED) {
            let pod = table.decode(stored)?;
            let pod = PodTemplateSpec::new(&pod);
            let reasons: Vec<_> = broken_controls(context, pod, standard)
                .iter()
                .map(|violation| violation.name)
                .collect();
            if !reasons.is_empty()
                && !self.exempts("runtimeClasses", &pod.spec().runtime_class_name())
            {
                by_reasons
                    .entry(reasons.join(", "))
                    .or_default()
                    .push(stored.name());
            }
        }
        if pods.next().is_some() {
            request.notes.warn(format!(
                "only the first {MAX_PODS_CHECKED} pods were checked against \
                 the new PodSecurity enforce level"
            ));
        }
        if !by_reasons.is_empty() {
            request.notes.warn(format!(
                "existing pods in namespace {:?} violate the new PodSecurity \
                 enforce level \"{standard}\"",
                request.name
            ));
        }
        for (reasons, names) in by_reasons {
            let others = if names.len() > 1 {
                format!(" (and {} more)", names.len() - 1)
            } else {
                String::new()
            };
            request
                .notes
                .warn(format!("{}{others}: {reasons}", names[0]));
        }
        Ok(())
    }
}

impl Check for PodSecurity {
    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        let (Create | Update, group, plural, subresource) = request.target() else {
            return Ok(());
        };
        let template = match (group, plural, subresource) {
            ("", "namespaces", "") => return self.check_namespace(context, request, object),
            ("", "pods", "" | "ephemeralcontainers" | "resize") => {
                return self.check_pod(context, request, object, false);
            }
            ("", "podtemplates", "") => &object["template"],
            ("", "replicationcontrollers", "") | ("batch", "jobs", "") => {
                &object["spec"]["template"]
            }
            ("apps", "deployments" | "replicasets" | "statefulsets" | "daemonsets", "") => {
                &object["spec"]["template"]
            }
            ("batch", "cronjobs", "") => &object["spec"]["jobTemplate"]["spec"]["template"],
            _ => &NULL,
        };
        if template.is_null() {
            Ok(())
        } else {
            self.check_pod(context, request, template, true)
        }
    }
}

fn broken_controls(
    context: &Context,
    pod: PodTemplateSpec<'_>,
    standard: Standard,
) -> Vec<Violation> {
    violations(
        pod,
        Standard {
            minor: standard
                .minor
                .min(context.features.release().minor().into()),
            ..standard
        },
    )
}

/// Of all that an update can change, only what runs matters to the standards.
fn images(pod: &Value) -> impl Iterator<Item = &str> {
    containers(Pod::new(pod).spec()).map(|container| container.image().get())
}
