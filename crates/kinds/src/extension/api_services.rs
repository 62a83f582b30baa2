//! APIServices.

use pintle_api::apiregistration_v1::{APIService, APIServiceMut};
use pintle_resource::checks::{CONDITION_STATUSES, PORTS};
use pintle_value::time::Time;

use crate::prelude::*;

pub(super) fn row() -> Row {
    super::matching::extension::<APIService>("apiservices")
        .stored_under("apiregistration.k8s.io/apiservices")
        .stored_as_json()
        .named(names::path_segment)
        .defaults(|mut api| {
            api.spec()
                .service()
                .existing()
                .map_or((), |mut service| service.port().default_to(443))
        })
        .prepare(mark_local_as_available)
        .validate(validate)
        .status_keeping(&["spec", "metadata"])
        .validate(|api, errors| {
            api.status()
                .conditions()
                .iter()
                .for_each(|condition| errors.one_of(condition.status(), CONDITION_STATUSES))
        })
        .column("Service", |api| {
            api.spec()
                .service()
                .present()
                .map_or("Local".into(), |service| {
                    format!("{}/{}", service.namespace(), service.name()).into()
                })
        })
        .column("Available", |api| {
            match api
                .status()
                .conditions()
                .iter()
                .find(|condition| condition.r#type() == "Available")
            {
                None => "Unknown".into(),
                Some(condition)
                    if condition.status() == "True" || condition.reason().is_empty() =>
                {
                    condition.status().into()
                }
                Some(condition) => {
                    format!("{} ({})", condition.status(), condition.reason()).into()
                }
            }
        })
        .age()
        .row()
}

fn mark_local_as_available(
    mut api: APIServiceMut<'_>,
    old: Option<APIService<'_>>,
    _: &Circumstances<'_>,
) {
    if old.is_none() && !api.view().spec().service().is_set() {
        api.status().conditions().push(value!({
            "type": "Available",
            "status": "True",
            "reason": "Local",
            "message": "Local APIServices are always available",
            "lastTransitionTime": Time::now().to_rfc3339(),
        }));
    }
}

fn validate(api: APIService<'_>, errors: &mut FieldErrors) {
    let (spec, name) = (api.spec(), api.metadata().name());
    let expected = format!("{}.{}", spec.version(), spec.group());
    if !name.is_empty() && *name != expected {
        errors.invalid(
            name,
            name,
            format_args!("must be spec.version, a dot and spec.group: {expected:?}"),
        );
    }
    if spec.group().is_set() || spec.version() != "v1" {
        errors.check_required(spec.group(), names::dns_subdomain);
    }
    errors.check(spec.version(), names::dns1035_label);
    errors.within(spec.group_priority_minimum(), 1..=20_000);
    errors.within(spec.version_priority(), 1..=1000);
    let skips = spec.insecure_skip_tls_verify();
    let Some(service) = spec.service().present() else {
        errors.refuse_if(
            spec.ca_bundle().is_set(),
            spec.ca_bundle(),
            "local APIs may not have a caBundle",
        );
        return errors.refuse_if(
            skips.get(),
            skips,
            "local APIs may not have insecureSkipTLSVerify",
        );
    };
    errors.require(service.namespace());
    errors.require(service.name());
    errors.within(service.port(), PORTS);
    errors.refuse_if(
        skips.get() && spec.ca_bundle().is_set(),
        skips,
        "may not be true if caBundle is present",
    );
}
