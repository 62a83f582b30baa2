//! Who in a pod breaks a control, and with which values, in the words that people search for.

use std::collections::BTreeSet;

use pintle_api::View;
use pintle_api::core_v1::{Container, PodSpec, SecurityContext};
use pintle_kinds::pod::containers;

/// `container "a"`, or `containers "a", "b"`.
pub(super) fn listed<'a>(noun: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    format!(
        "{noun}{} {}",
        if names.len() == 1 { "" } else { "s" },
        quoted(names)
    )
}

pub(super) fn quoted<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts
        .into_iter()
        .map(|text| format!("{text:?}"))
        .collect::<Vec<_>>()
        .join(", ")
}

#[derive(Default)]
pub(super) struct Offenders<'a> {
    has_pod: bool,
    containers: Vec<&'a str>,
    pub values: BTreeSet<String>,
}

impl<'a> Offenders<'a> {
    /// The containers in which `find` finds a forbidden value.
    pub fn containers<I: IntoIterator<Item: ToString>>(
        spec: PodSpec<'a>,
        find: impl Fn(Container<'a>) -> I,
    ) -> Self {
        let mut offenders = Self::default();
        for container in containers(spec) {
            if offenders.note(find(container)) {
                offenders.containers.push(container.name().get());
            }
        }
        offenders
    }

    /// The same for security contexts, the pod's own among them.
    pub fn contexts<I: IntoIterator<Item: ToString>>(
        spec: PodSpec<'a>,
        find: impl Fn(SecurityContext<'a>) -> I,
    ) -> Self {
        let mut offenders = Self::containers(spec, |container| find(container.security_context()));
        offenders.has_pod = offenders.note(find(spec.security_context().cast()));
        offenders
    }

    fn note(&mut self, values: impl IntoIterator<Item: ToString>) -> bool {
        values
            .into_iter()
            .map(|value| self.values.insert(value.to_string()))
            .count()
            > 0
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(String::as_str)
    }

    /// `uses` or `use`, to follow their names.
    pub fn uses(&self) -> &'static str {
        if self.containers.len() == 1 {
            "uses"
        } else {
            "use"
        }
    }

    /// Their names and then `rest`, if there are any.
    pub fn who(&self, rest: impl FnOnce(&Self) -> String) -> Option<String> {
        let containers = (!self.containers.is_empty())
            .then(|| listed("container", self.containers.iter().copied()));
        let names: Vec<String> = self
            .has_pod
            .then(|| "pod".into())
            .into_iter()
            .chain(containers)
            .collect();
        (!names.is_empty()).then(|| format!("{} {}", names.join(" and "), rest(self)))
    }

    pub fn must(&self, advice: &str) -> Option<String> {
        self.who(|_| format!("must {advice}"))
    }

    pub fn must_not_set(&self, field: &str) -> Option<String> {
        self.who(|found| format!("must not set {field} to {}", quoted(found.values())))
    }
}
