//! Decides whether a webhook, policy or binding applies to a request, and in which version.

use std::sync::Arc;

use pintle_admission::{Attributes, Operation};
use pintle_resource::Resource;
use pintle_value::selector::LabelSelector;
use pintle_value::{Status, Value};

use crate::plugins::Plugins;

pub(crate) const REGISTRATION: &str = "admissionregistration.k8s.io";

/// The rules and selectors of a webhook, or a MatchResources.
pub(crate) struct Criteria {
    rules: Value,
    exclusions: Value,
    /// Whether no rules at all means every resource, as it does in a binding.
    pub matches_by_default: bool,
    is_exact: bool,
    namespaces: LabelSelector,
    objects: LabelSelector,
}

impl Criteria {
    pub fn new(holder: &Value) -> Self {
        // Validation refuses a malformed selector. Should one be stored all the same, it exempts nothing.
        let selector = |name| {
            holder
                .get(name)
                .and_then(|selector| LabelSelector::from_value(selector).ok())
                .unwrap_or_else(|| LabelSelector::new(Vec::new()))
        };
        Self {
            rules: holder
                .get("rules")
                .unwrap_or(&holder["resourceRules"])
                .clone(),
            exclusions: holder["excludeResourceRules"].clone(),
            matches_by_default: false,
            is_exact: holder["matchPolicy"] == "Exact",
            namespaces: selector("namespaceSelector"),
            objects: selector("objectSelector"),
        }
    }

    /// The row under which the request matches, if it does.
    pub fn matches(
        &self,
        plugins: &Plugins,
        request: &Attributes<'_>,
        object: &Value,
    ) -> Result<Option<Arc<Resource>>, Status> {
        let has_labels = |candidate: &Value| {
            candidate.get("metadata").is_some() && self.objects.matches(|key| candidate.label(key))
        };
        if !(self.objects.is_empty() || has_labels(object) || has_labels(request.old_or_null()))
            || self.row_for(&self.exclusions, plugins, request).is_some()
        {
            return Ok(None);
        }
        let by_default =
            || (self.matches_by_default && self.rules.is_zero()).then(|| request.resource.clone());
        match self
            .row_for(&self.rules, plugins, request)
            .or_else(by_default)
        {
            Some(row) if self.selects_namespace(plugins, request, object)? => Ok(Some(row)),
            _ => Ok(None),
        }
    }

    fn row_for(
        &self,
        rules: &Value,
        plugins: &Plugins,
        request: &Attributes<'_>,
    ) -> Option<Arc<Resource>> {
        let mut applicable = rules
            .items()
            .iter()
            .filter(|rule| fits_apart_from_version(rule, request))
            .peekable();
        applicable.peek()?;
        let names = |rule: &Value, row: &Resource| {
            lists(&rule["apiGroups"], &row.group) && lists(&rule["apiVersions"], &row.version)
        };
        if applicable.clone().any(|rule| names(rule, request.resource)) {
            return Some(request.resource.clone());
        }
        let mut others = if self.is_exact {
            Vec::new()
        } else {
            plugins.directory.equivalents(request.resource)
        };
        others.retain(|row| {
            request.subresource.is_empty() || row.subresource(request.subresource).is_some()
        });
        applicable.find_map(|rule| others.iter().find(|row| names(rule, row)).cloned())
    }

    fn selects_namespace(
        &self,
        plugins: &Plugins,
        request: &Attributes<'_>,
        object: &Value,
    ) -> Result<bool, Status> {
        if self.namespaces.is_empty() || (request.namespace.is_empty() && !is_namespace(request)) {
            return Ok(true);
        }
        let is_being_written = is_namespace(request)
            && request.subresource.is_empty()
            && matches!(request.operation, Operation::Create | Operation::Update);
        let namespace = if is_being_written {
            object.clone()
        } else {
            plugins.namespace(request.namespace)?
        };
        Ok(self.namespaces.matches(|key| namespace.label(key)))
    }
}

impl Plugins {
    pub(crate) fn namespace(&self, name: &str) -> Result<Value, Status> {
        self.namespaces
            .consult("", name)?
            .ok_or_else(|| Status::not_found(self.namespaces.resource().group_resource(), name))
    }
}

pub(crate) fn is_namespace(request: &Attributes<'_>) -> bool {
    request.resource.group.is_empty() && request.resource.plural == "namespaces"
}

fn lists(choices: &Value, wanted: &str) -> bool {
    choices
        .texts()
        .any(|choice| choice == "*" || choice == wanted)
}

fn fits_apart_from_version(rule: &Value, request: &Attributes<'_>) -> bool {
    let names_resource = |pattern: &str| {
        let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
        (resource == "*" || resource == request.resource.plural)
            && (subresource == "*" || subresource == request.subresource)
    };
    let scope = if request.namespace.is_empty() || is_namespace(request) {
        "Cluster"
    } else {
        "Namespaced"
    };
    lists(&rule["operations"], request.operation.as_str())
        && rule["resources"].texts().any(names_resource)
        && rule["scope"]
            .as_str()
            .is_none_or(|wanted| wanted == "*" || wanted == scope)
        && (rule["resourceNames"].is_zero()
            || rule["resourceNames"]
                .texts()
                .any(|name| name == request.name))
}
