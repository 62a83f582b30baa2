//! Ingresses and IngressClasses.

use pintle_api::core_v1::TypedLocalObjectReference;
use pintle_api::networking_v1::*;
use pintle_resource::checks::PORTS;
use pintle_value::ip;
use pintle_value::names::Verdict;

use crate::checks::warn_of_ip;
use crate::core::services::table::balancer_addresses;
use crate::core::services::validate_balancer_address;
use crate::prelude::*;

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

pub(super) fn ingresses() -> Row {
    Kind::<Ingress>::namespaced("ingresses")
        .short_names(&["ing"])
        .stored_under("ingress")
        .generation()
        .validate(|ingress, errors| validate_spec(ingress.spec(), errors))
        .validate_with(|ingress, settings, errors| {
            let paths = ingress
                .spec()
                .rules()
                .iter()
                .flat_map(|rule| rule.http().paths());
            let backends = paths
                .map(|path| path.backend())
                .chain([ingress.spec().default_backend()]);
            for name in backends
                .map(|backend| backend.service().name())
                .filter(|_| !settings.features.has(Gate::RelaxedServiceNameValidation))
            {
                if names::dns_label(&name).is_ok() {
                    errors.check(name, names::dns1035_label);
                }
            }
        })
        .validate_create(|ingress, errors| {
            let annotation = ingress.tree().annotation(CLASS_ANNOTATION);
            if annotation
                .zip(ingress.spec().ingress_class_name().opt())
                .is_some_and(|(annotation, field)| annotation != field)
            {
                errors.invalid(
                    format!("annotations.{CLASS_ANNOTATION}"),
                    annotation,
                    "must match `ingressClassName` when both are specified",
                );
            }
        })
        .warn_with(|ingress, old, _, warnings| {
            if old.is_none()
                && ingress.tree().annotation(CLASS_ANNOTATION).is_some()
                && !ingress.spec().ingress_class_name().is_set()
            {
                warnings.push(format!(
                    "annotation {CLASS_ANNOTATION:?} is deprecated, please use \
                     'spec.ingressClassName' instead"
                ));
            }
        })
        .status()
        .validate_with(crate::strict_addresses::ingress_status)
        .validate(|ingress, errors| {
            ingress
                .status()
                .load_balancer()
                .ingress()
                .iter()
                .for_each(|address| validate_balancer_address(address.cast(), errors))
        })
        .warn(|ingress, warnings| {
            ingress
                .status()
                .load_balancer()
                .ingress()
                .iter()
                .for_each(|address| warn_of_ip(address.ip(), warnings))
        })
        .column("Class", |ingress| {
            cells::or_none(ingress.spec().ingress_class_name())
        })
        .column("Hosts", |ingress| {
            cells::or(
                cells::first_few(
                    ingress
                        .spec()
                        .rules()
                        .iter()
                        .filter_map(|rule| rule.host().opt()),
                    3,
                    ",",
                ),
                "*",
            )
        })
        .column("Address", |ingress| {
            cells::join(
                balancer_addresses(ingress.status().load_balancer().cast()),
                ",",
            )
            .into()
        })
        .column("Ports", |ingress| {
            if ingress.spec().tls().is_empty() {
                "80"
            } else {
                "80, 443"
            }
            .into()
        })
        .age()
        .row()
}

fn host_name(host: &str) -> Verdict {
    if host.contains('*') {
        names::wildcard_dns_subdomain(host)
    } else {
        names::dns_subdomain(host)
    }
}

fn validate_spec(spec: IngressSpec<'_>, errors: &mut FieldErrors) {
    errors.refuse_if(
        spec.rules().is_empty() && !spec.default_backend().is_set(),
        spec,
        "either `defaultBackend` or `rules` must be specified",
    );
    errors.check_optional(spec.ingress_class_name(), names::dns_subdomain);
    if let Some(backend) = spec.default_backend().present() {
        validate_backend(backend, errors);
    }
    for tls in spec.tls() {
        errors.check_each(tls.hosts(), host_name);
        errors.check_filled(tls.secret_name(), names::dns_subdomain);
    }
    for rule in spec.rules() {
        errors.check_filled(rule.host(), host_name);
        errors.refuse_if(
            ip::parse(&rule.host()).is_some(),
            rule.host(),
            "must be a DNS name, not an IP address",
        );
        if let Some(http) = rule.http().present() {
            errors.require(http.paths());
            http.paths()
                .iter()
                .for_each(|path| validate_path(path, errors));
        }
    }
}

fn validate_path(route: HTTPIngressPath<'_>, errors: &mut FieldErrors) {
    let Some(kind) = errors.require_set(route.path_type()) else {
        return;
    };
    let path = route.path();
    errors.one_of(kind, &["Exact", "ImplementationSpecific", "Prefix"]);
    let is_literal = kind == "Exact" || kind == "Prefix";
    errors.refuse_if(
        (is_literal || kind == "ImplementationSpecific" && !path.is_empty())
            && !path.starts_with('/'),
        path,
        "must be an absolute path",
    );
    let is_ambiguous = ["//", "/./", "/../", "%2f", "%2F"]
        .iter()
        .any(|part| path.contains(part))
        || path.ends_with("/.")
        || path.ends_with("/..");
    errors.refuse_if(
        is_literal && is_ambiguous,
        path,
        "must not have an empty, '.' or '..' segment, or an escaped slash",
    );
    validate_backend(route.backend(), errors);
}

fn validate_backend(backend: IngressBackend<'_>, errors: &mut FieldErrors) {
    match (backend.resource().present(), backend.service().present()) {
        (Some(resource), None) => validate_reference(resource, errors),
        (None, Some(service)) => {
            errors.check_required(service.name(), names::dns_label);
            match (
                service.port().name().present(),
                service.port().number().present(),
            ) {
                (Some(name), None) => errors.check(name, names::port_name),
                (None, Some(number)) => errors.within(number, PORTS),
                (Some(_), Some(_)) => {
                    errors.invalid(backend, "", "cannot set both port name and port number")
                }
                (None, None) => errors.required(backend, "port name or number is required"),
            }
        }
        _ => errors.invalid(
            backend,
            "",
            "must specify exactly one of resource and service",
        ),
    }
}

fn validate_reference(reference: TypedLocalObjectReference<'_>, errors: &mut FieldErrors) {
    errors.check_optional(reference.api_group(), names::dns_subdomain);
    errors.check_required(reference.kind(), names::path_segment);
    errors.check_required(reference.name(), names::path_segment);
}

pub(super) fn classes() -> Row {
    Kind::<IngressClass>::cluster("ingressclasses")
        .defaults(|mut class| {
            class
                .spec()
                .parameters()
                .existing()
                .map_or((), |mut parameters| {
                    parameters.scope().default_to("Cluster")
                })
        })
        .generation()
        .validate(|class, errors| validate_class(class.spec(), errors))
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().controller(), old.spec().controller())
        })
        .column("Name", |class| {
            let is_default = class
                .tree()
                .annotation("ingressclass.kubernetes.io/is-default-class")
                == Some("true");
            format!(
                "{}{}",
                class.metadata().name(),
                if is_default { " (default)" } else { "" }
            )
            .into()
        })
        .holding_names()
        .shown("36..")
        .column("Controller", |class| class.spec().controller().get().into())
        .column("Parameters", |class| {
            let kind = |parameters: IngressClassParametersReference<'_>| {
                cells::join(
                    parameters
                        .kind()
                        .opt()
                        .into_iter()
                        .chain(parameters.api_group().opt()),
                    ".",
                )
            };
            class
                .spec()
                .parameters()
                .present()
                .map_or("<none>".into(), |parameters| {
                    format!("{}/{}", kind(parameters), parameters.name()).into()
                })
        })
        .age()
        .row()
}

fn validate_class(spec: IngressClassSpec<'_>, errors: &mut FieldErrors) {
    errors.max_length(spec.controller(), 250);
    errors.check_required(spec.controller(), names::domain_prefixed_path);
    let Some(parameters) = spec.parameters().present() else {
        return;
    };
    validate_reference(parameters.cast(), errors);
    match parameters.scope().get() {
        "Namespace" => errors
            .require_set(parameters.namespace())
            .map_or((), |namespace| errors.check(namespace, names::dns_label)),
        "Cluster" => errors.forbid(
            parameters.namespace(),
            "may not be set when `scope` is 'Cluster'",
        ),
        _ => errors.one_of(parameters.scope(), &["Cluster", "Namespace"]),
    }
}
