//! Validation of a whole pod spec, in a pod or in a template.

use pintle_api::core_v1::*;
use pintle_resource::meta::validate_annotations;
use pintle_resource::meta::validate_labels;
use pintle_value::ip;

use super::containers::validate_containers;
use super::inspect::container_total;
use super::surroundings::Surroundings;
use super::{annotations, scheduling, security, volumes};
use crate::prelude::*;
use crate::resources::{self, is_huge_pages, is_pod_level};

/// Checks a template. Clients know the faults of its labels and annotations by paths without `metadata`.
pub(crate) fn validate_template(
    template: PodTemplateSpec<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let flat = template
        .cast::<ObjectMeta<'_>>()
        .with_tree(template.metadata().tree());
    validate_labels(flat.labels(), errors);
    validate_annotations(flat.annotations(), errors);
    annotations::validate_annotations(
        flat.annotations(),
        template.spec(),
        settings.features,
        errors,
    );
    annotations::validate_profiles_agree(template, false, errors);
    validate_spec(template.spec(), None, settings, errors);
    errors.forbid(
        template.spec().ephemeral_containers(),
        "ephemeral containers not allowed in pod template",
    );
}

/// `pod_name` is `None` in a template.
pub(super) fn validate_spec(
    spec: PodSpec<'_>,
    pod_name: Option<&str>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let volumes = volumes::validate_volumes(spec, pod_name, errors);
    validate_containers(
        &Surroundings {
            spec,
            volumes,
            settings,
        },
        errors,
    );
    validate_resource_claims(spec.resource_claims(), errors);
    crate::strict_addresses::pod_spec(spec, settings, errors);
    security::validate_pod_security(spec, settings, errors);
    scheduling::validate_scheduling(spec, errors);
    validate_network(spec, pod_name.is_some(), settings.features, errors);
    errors.required_one_of(spec.restart_policy(), &["Always", "OnFailure", "Never"]);
    errors.check_filled(spec.service_account_name(), names::dns_subdomain);
    errors.check_optional(spec.runtime_class_name(), names::dns_subdomain);
    errors.optional_within(spec.active_deadline_seconds(), 1..=i32::MAX.into());
    spec.readiness_gates()
        .iter()
        .for_each(|gate| errors.check(gate.condition_type(), names::qualified_name));
    if spec.overhead().is_set() {
        resources::validate_as_limits(spec.overhead().into(), spec.overhead(), errors);
    }
    if spec.resources().is_set() && spec.os().name() != "windows" {
        validate_pod_level_resources(spec, errors);
    }
}

fn validate_resource_claims<'a>(claims: List<'a, PodResourceClaim<'a>>, errors: &mut FieldErrors) {
    for claim in claims {
        errors.check_required(claim.name(), names::dns_label);
        let named = claim.resource_claim_name();
        let templated = claim.resource_claim_template_name();
        errors.refuse_if(
            named.is_set() == templated.is_set(),
            claim,
            "must specify exactly one of `resourceClaimName` and `resourceClaimTemplateName`",
        );
        errors.check_optional(named, names::dns_subdomain);
        errors.check_optional(templated, names::dns_subdomain);
    }
    errors.unique(
        claims
            .iter()
            .map(PodResourceClaim::name)
            .filter(|name| !name.is_empty()),
    );
}

fn validate_pod_level_resources(spec: PodSpec<'_>, errors: &mut FieldErrors) {
    let own = spec.resources();
    errors.forbid(own.claims(), "claims may not be set for a pod as a whole");
    let check_name = |name: &str, amount: pintle_api::Amount<'_>, errors: &mut FieldErrors| {
        match resources::resource_name(name) {
            Err(rule) => errors.invalid(amount, name, rule),
            Ok(()) if !is_pod_level(name) => {
                errors.not_supported(amount, name, &["cpu", "hugepages-", "memory"])
            }
            Ok(()) => {}
        }
    };
    resources::validate_requirements(own, check_name, errors);
    let requests = container_total(spec, ResourceRequirements::requests)
        .into_iter()
        .map(|(name, total)| (own.requests().at(name), total));
    let limits = container_total(spec, ResourceRequirements::limits)
        .into_iter()
        .filter(|(name, _)| is_huge_pages(name));
    for (amount, total) in
        requests.chain(limits.map(|(name, total)| (own.limits().at(name), total)))
    {
        if amount.opt().is_some_and(|amount| amount < total) {
            errors.invalid(
                amount,
                amount,
                format_args!("must be at least the containers' total of {total}"),
            );
        }
    }
    for (position, container) in spec.containers().iter().enumerate() {
        for (name, limit) in container
            .resources()
            .limits()
            .iter()
            .filter(|(name, limit)| {
                own.limits()
                    .at(name)
                    .opt()
                    .is_some_and(|own| own < limit.get())
            })
        {
            let path = own
                .field_path()
                .child("containers")
                .index(position)
                .key(name)
                .child("limits");
            errors.invalid(
                path,
                limit,
                format_args!(
                    "must be at most the pod's limit of {}",
                    own.limits().at(name).get()
                ),
            );
        }
    }
}

fn validate_network(spec: PodSpec<'_>, is_pod: bool, features: Features, errors: &mut FieldErrors) {
    errors.check_filled(spec.hostname(), names::dns_label);
    errors.check_filled(spec.subdomain(), names::dns_label);
    if let Some(name) = spec.hostname_override().present() {
        errors.check(name, names::dns_subdomain);
        errors.max_length(name, 64);
        if spec.set_hostname_as_fqdn().get() || spec.host_network().get() {
            errors.forbidden(
                name,
                "may not be specified when setHostnameAsFQDN or hostNetwork is true",
            );
        }
    }
    for alias in spec.host_aliases() {
        errors.check(alias.ip(), ip::check);
        errors.check_each(alias.hostnames(), names::dns_subdomain);
    }
    if spec.host_network().get() {
        for port in spec
            .containers()
            .iter()
            .flat_map(Container::ports)
            .filter(|port| is_pod || port.host_port().is_set())
        {
            errors.refuse_if(
                port.host_port().get() != port.container_port().get(),
                port.host_port(),
                "must match `containerPort` when `hostNetwork` is true",
            );
        }
    }
    errors.required_one_of(
        spec.dns_policy(),
        &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"],
    );
    let config = spec.dns_config();
    if spec.dns_policy() == "None" && errors.require_set(config).is_some() {
        errors.require(config.nameservers());
    }
    if config.is_set() {
        validate_dns_config(config, features, errors);
    }
}

fn validate_dns_config(config: PodDNSConfig<'_>, features: Features, errors: &mut FieldErrors) {
    errors.refuse_if(
        config.nameservers().len() > 3,
        config.nameservers(),
        "must not have more than 3 nameservers",
    );
    errors.check_each(config.nameservers(), ip::check);
    let searches = config.searches();
    let length: usize = searches.texts().map(|search| search.len() + 1).sum();
    errors.refuse_if(
        searches.len() > 32 || length > 2049,
        searches,
        "must not have more than 32 search paths, or 2048 characters with the spaces between them",
    );
    let is_relaxed = features.has(Gate::RelaxedDNSSearchValidation);
    for search in searches
        .iter()
        .filter(|search| !(is_relaxed && *search == "."))
    {
        let rule = if is_relaxed {
            names::dns_subdomain_with_underscore
        } else {
            names::dns_subdomain
        };
        errors.check_at(search, search.strip_suffix('.').unwrap_or(&search), rule);
    }
    config
        .options()
        .iter()
        .filter(|option| option.name().is_empty())
        .for_each(|option| errors.required(option, "must have a name"));
}
