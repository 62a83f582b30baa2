//! How the server reaches a webhook.

use pintle_api::admissionregistration_v1::WebhookClientConfig;
use pintle_resource::checks::PORTS;
use pintle_value::names::Verdict;

use crate::prelude::*;

/// Checks the `clientConfig` of a webhook, whose path is `at`.
pub fn validate_client_config(config: &Value, at: &Path, errors: &mut FieldErrors) {
    let config = WebhookClientConfig::new(config);
    let mut faults = FieldErrors::new();
    match (config.url().present(), config.service().present()) {
        (Some(url), None) => faults.check(url, webhook_url),
        (None, Some(service)) => {
            // Kubernetes reports each of these two under the other's name.
            faults.require(service.name().with_tree(service.namespace().tree()));
            faults.require(service.namespace().with_tree(service.name().tree()));
            faults.optional_within(service.port(), PORTS);
            faults.check_filled(service.path(), service_path);
        }
        _ => errors.required(at, "exactly one of url or service is required"),
    }
    for mut fault in faults {
        fault.path = at.child(fault.path.as_str());
        errors.push(fault);
    }
}

fn webhook_url(text: &str) -> Verdict {
    let url = pintle_cel::Url::parse(text)
        .or(Err("must be a valid URL of the form https://host[/path]"))?;
    let rules = [
        (url.scheme == "https", "the scheme must be https"),
        (!url.host.is_empty(), "must name a host"),
        (url.user.is_none(), "may not hold a user's name or password"),
        (
            text.split_once(['?', '#'])
                .is_none_or(|(_, rest)| rest.is_empty()),
            "may not have a query or a fragment",
        ),
    ];
    rules
        .into_iter()
        .try_for_each(|(holds, rule)| holds.then_some(()).ok_or(rule))
}

fn service_path(path: &str) -> Verdict {
    let steps = path.strip_prefix('/').ok_or("must start with a '/'")?;
    steps
        .split_terminator('/')
        .try_for_each(names::dns_subdomain)
}
