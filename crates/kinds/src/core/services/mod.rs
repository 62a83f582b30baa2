//! Services. The server allocates their addresses and node ports before they are validated.

pub(crate) mod families;
pub(crate) mod table;
mod updates;

use pintle_api::core_v1::*;
use pintle_resource::checks::PORTS;
use pintle_resource::meta::validate_labels;
use pintle_value::ip;

use crate::checks::{PROTOCOLS, one_of_each_family, routable_ip, warn_of_cidr, warn_of_ip};
use crate::prelude::*;

const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";
const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const TRAFFIC_POLICIES: &[&str] = &["Cluster", "Local"];

pub(super) fn row() -> Row {
    let services = Kind::<Service>::namespaced("services")
        .validate_with(crate::strict_addresses::service)
        .named_with(Gate::RelaxedServiceNameValidation, names::dns_label)
        .warn_with(warn_of_deprecations)
        .short_names(&["svc"])
        .categories(&["all"])
        .stored_under("services/specs")
        .named(names::dns1035_label)
        .creates_on_update()
        .returns_deleted()
        .defaults_with(default)
        .prepare(|service, old, _| {
            old.map_or((), |old| {
                updates::drop_fields_of_old_type(service, old.spec())
            })
        })
        .validate_with(validate)
        .validate_update(updates::validate_update)
        .warn(warn)
        .status()
        .validate_with(crate::strict_addresses::service_status)
        .validate_with(validate_status)
        .warn(|service, warnings| {
            service
                .status()
                .load_balancer()
                .ingress()
                .iter()
                .for_each(|ingress| warn_of_ip(ingress.ip(), warnings))
        })
        .proxies("ServiceProxyOptions")
        .selectable("spec.clusterIP", |service| {
            service.spec().cluster_ip().get().into()
        })
        .selectable("spec.type", |service| service.spec().r#type().get().into());
    table::with_columns(services).row()
}

/// Whether the Service has no cluster IP by choice.
pub fn is_headless(spec: ServiceSpec<'_>) -> bool {
    spec.cluster_ips().texts().eq(["None"])
}

/// Whether the Service's type has node ports.
pub fn has_node_ports(spec: ServiceSpec<'_>) -> bool {
    matches!(spec.r#type().get(), "NodePort" | "LoadBalancer")
}

/// Whether a load balancer needs a port on which to ask nodes for their endpoints.
pub fn needs_health_check(spec: ServiceSpec<'_>) -> bool {
    spec.r#type() == "LoadBalancer" && spec.external_traffic_policy() == "Local"
}

pub(super) fn is_external(spec: ServiceSpec<'_>) -> bool {
    has_node_ports(spec) || spec.r#type() == "ClusterIP" && spec.external_ips().is_set()
}

fn default(mut service: ServiceMut<'_>, features: Features) {
    let mut spec = service.spec();
    spec.r#type().default_if_zero("ClusterIP");
    spec.session_affinity().default_if_zero("None");
    match spec.view().session_affinity().get() {
        "None" => spec.session_affinity_config().clear(),
        "ClientIP" => spec
            .session_affinity_config()
            .client_ip()
            .timeout_seconds()
            .default_to(10800),
        _ => {}
    }
    for mut port in spec.ports().each() {
        let number = port.view().port().get();
        port.protocol().default_if_zero("TCP");
        port.target_port().default_if_zero(number);
    }
    if is_external(spec.view()) {
        spec.external_traffic_policy().default_if_zero("Cluster");
    }
    if matches!(
        spec.view().r#type().get(),
        "ClusterIP" | "NodePort" | "LoadBalancer"
    ) {
        spec.internal_traffic_policy().default_to("Cluster");
    } else if spec.view().r#type() == "ExternalName" {
        spec.internal_traffic_policy().clear();
    }
    if spec.view().r#type() == "LoadBalancer" {
        spec.allocate_load_balancer_node_ports().default_to(true);
        if features.has(Gate::LoadBalancerIPMode) {
            service
                .status()
                .load_balancer()
                .ingress()
                .each()
                .filter(|ingress| ingress.view().ip().is_set())
                .for_each(|mut ingress| ingress.ip_mode().default_to("VIP"));
        }
    }
}

fn validate(service: Service<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let (spec, annotations) = (service.spec(), service.metadata().annotations());
    let mode = annotations.at(TOPOLOGY_MODE);
    let hints = annotations.at(TOPOLOGY_HINTS);
    errors.refuse_if(
        mode.is_set() && hints.is_set() && mode != hints,
        mode,
        "must match the topology-aware-hints annotation when both are specified",
    );
    errors.required_one_of(
        spec.r#type(),
        &["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"],
    );
    validate_ports(spec, errors);
    validate_labels(spec.selector(), errors);
    errors.required_one_of(spec.session_affinity(), &["ClientIP", "None"]);
    errors.optional_within(
        spec.session_affinity_config().client_ip().timeout_seconds(),
        1..=86400,
    );
    errors.check_each(spec.external_ips(), routable_ip);
    if spec.r#type() == "ExternalName" {
        const WHY: &str = "may not be set for ExternalName services";
        errors.forbid(spec.cluster_ips(), WHY);
        errors.forbid(spec.ip_families(), WHY);
        errors.forbid(spec.ip_family_policy(), WHY);
        match spec
            .external_name()
            .get()
            .strip_suffix('.')
            .unwrap_or(spec.external_name().get())
        {
            "" => errors.required(spec.external_name(), ""),
            name => errors.check_at(spec.external_name(), name, names::dns_subdomain),
        }
    } else {
        validate_addresses(spec, errors);
        errors.refuse_if(
            has_node_ports(spec) && is_headless(spec),
            spec.cluster_ips().at(0),
            "may not be 'None' for NodePort and LoadBalancer services",
        );
    }
    validate_load_balancer(service, errors);
    validate_traffic(spec, settings.features, errors);
}

fn validate_ports(spec: ServiceSpec<'_>, errors: &mut FieldErrors) {
    let ports = spec.ports();
    if !is_headless(spec) && spec.r#type() != "ExternalName" {
        errors.require(ports);
    }
    for port in ports {
        if ports.len() > 1 {
            errors.require(port.name());
        }
        errors.check_filled(port.name(), names::dns_label);
        errors.within(port.port(), PORTS);
        errors.required_one_of(port.protocol(), PROTOCOLS);
        errors.port_number_or_name(port.target_port());
        errors.check_optional(port.app_protocol(), names::qualified_name);
        if spec.r#type() == "ClusterIP" {
            errors.forbid(
                port.node_port(),
                "may not be used when `type` is 'ClusterIP'",
            );
        }
    }
    errors.unique(
        ports
            .iter()
            .map(ServicePort::name)
            .filter(|name| name.is_set()),
    );
    repeats(ports, |port| (port.port().get(), port.protocol().get()))
        .for_each(|port| errors.duplicate(port, port));
    let exposed = ports.iter().filter(|port| port.node_port().is_set());
    repeats(exposed, |port| {
        (port.node_port().get(), port.protocol().get())
    })
    .for_each(|port| errors.duplicate(port.node_port(), port.node_port()));
}

/// Checks the cluster IPs, the families and the family policy against each other.
pub(super) fn validate_addresses(spec: ServiceSpec<'_>, errors: &mut FieldErrors) {
    let (addresses, families) = (spec.cluster_ips(), spec.ip_families());
    errors.refuse_if(
        spec.cluster_ip().get() != addresses.at(0).get()
            || addresses.is_set() != spec.cluster_ip().is_set(),
        addresses,
        "must start with `clusterIP`, and be empty without it",
    );
    families
        .iter()
        .for_each(|family| errors.one_of(family, &["IPv4", "IPv6"]));
    errors.unique(families);
    errors.optional_one_of(
        spec.ip_family_policy(),
        &["PreferDualStack", "RequireDualStack", "SingleStack"],
    );
    let before = errors.len();
    errors.refuse_if(
        addresses.at(0) == "None" && addresses.len() > 1,
        addresses,
        "'None' must be the first and only value",
    );
    addresses
        .iter()
        .skip(usize::from(addresses.at(0) == "None"))
        .for_each(|address| errors.check(address, ip::check));
    errors.refuse_if(
        addresses.len() > 2,
        addresses,
        "may only hold up to 2 values",
    );
    if errors.len() > before {
        return;
    }
    errors.refuse_if(
        !one_of_each_family(addresses.texts()),
        addresses,
        "may specify no more than one IP for each IP family",
    );
    for (address, family) in addresses
        .iter()
        .zip(families)
        .filter(|(_, family)| matches!(family.get(), "IPv4" | "IPv6"))
    {
        if ip::parse(&address).is_some_and(|address| address.is_ipv6() != (family == "IPv6")) {
            errors.invalid(
                address,
                address,
                format_args!(
                    "expected an {family} value as indicated by `{}`",
                    family.field_path()
                ),
            );
        }
    }
}

fn validate_load_balancer(service: Service<'_>, errors: &mut FieldErrors) {
    const WHY: &str = "may only be used when `type` is 'LoadBalancer'";
    let spec = service.spec();
    // Clients know this field's faults by a capitalised name.
    let ranges_at = || Path::from("spec.LoadBalancerSourceRanges");
    let ranges = spec.load_balancer_source_ranges();
    let annotation = service
        .metadata()
        .annotations()
        .at(SOURCE_RANGES)
        .present()
        .filter(|_| ranges.is_empty());
    ranges.texts().enumerate().for_each(|(position, range)| {
        errors.check_at(ranges_at().index(position), range.trim(), ip::check_cidr)
    });
    if let Some(annotation) = annotation.filter(|annotation| !annotation.trim().is_empty()) {
        annotation
            .split(',')
            .for_each(|range| errors.check_at(annotation, range.trim(), ip::check_cidr));
    }
    if spec.r#type() == "LoadBalancer" {
        return errors.check_optional(spec.load_balancer_class(), names::qualified_name);
    }
    if ranges.is_set() {
        errors.forbidden(ranges_at(), WHY);
    }
    annotation
        .into_iter()
        .for_each(|annotation| errors.forbidden(annotation, WHY));
    errors.forbid(spec.allocate_load_balancer_node_ports(), WHY);
    errors.forbid(spec.load_balancer_class(), WHY);
}

fn validate_traffic(spec: ServiceSpec<'_>, features: Features, errors: &mut FieldErrors) {
    let external = spec.external_traffic_policy();
    let health_port = spec.health_check_node_port();
    if is_external(spec) {
        errors.required_one_of(external, TRAFFIC_POLICIES);
    } else {
        errors.refuse_if(
            external.is_set(),
            external,
            "may only be set for externally-accessible services",
        );
    }
    if !needs_health_check(spec) {
        errors.refuse_if(
            health_port.is_set(),
            health_port,
            "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'",
        );
    } else if errors.require(health_port) {
        errors.within(health_port, PORTS);
    }
    errors.optional_one_of(spec.internal_traffic_policy(), TRAFFIC_POLICIES);
    let distributions: &[&str] = match features.has(Gate::PreferSameTrafficDistribution) {
        true => &["PreferClose", "PreferSameZone", "PreferSameNode"],
        false => &["PreferClose"],
    };
    errors.optional_one_of(spec.traffic_distribution(), distributions);
}

/// Checks where a Service or an Ingress says that its load balancer is.
pub(crate) fn validate_balancer_address(
    ingress: LoadBalancerIngress<'_>,
    errors: &mut FieldErrors,
) {
    errors.check_filled(ingress.ip(), ip::check);
    errors.check_filled(ingress.hostname(), names::dns_subdomain);
    errors.refuse_if(
        ip::parse(&ingress.hostname()).is_some(),
        ingress.hostname(),
        "must be a DNS name, not an IP address",
    );
}

fn validate_status(service: Service<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let ingresses = service.status().load_balancer().ingress();
    if service.spec().r#type() != "LoadBalancer" && settings.features.has(Gate::StrictIgnoredFields)
    {
        return errors.forbid(
            ingresses,
            "may only be used when `spec.type` is 'LoadBalancer'",
        );
    }
    for ingress in ingresses {
        validate_balancer_address(ingress, errors);
        if ingress.ip().is_set() {
            errors.optional_one_of(ingress.ip_mode(), &["Proxy", "VIP"]);
        } else {
            errors.forbid(
                ingress.ip_mode(),
                "may not be specified when `ip` is not set",
            );
        }
    }
}

fn warn(service: Service<'_>, warnings: &mut Vec<String>) {
    let spec = service.spec();
    if service
        .metadata()
        .annotations()
        .contains_key(TOPOLOGY_HINTS)
    {
        warnings.push(format!(
            "annotation {TOPOLOGY_HINTS} is deprecated, please use {TOPOLOGY_MODE} instead"
        ));
    }
    let is_name = spec.r#type() == "ExternalName";
    let ignored = [
        (
            is_headless(spec) && spec.load_balancer_ip().is_set(),
            "loadBalancerIP",
            "for headless services",
        ),
        (
            is_headless(spec) && spec.external_ips().is_set(),
            "externalIPs",
            "for headless services",
        ),
        (
            is_headless(spec) && spec.session_affinity() != "None",
            "sessionAffinity",
            "for headless services",
        ),
        (
            is_name && spec.external_ips().is_set(),
            "externalIPs",
            "when spec.type is \"ExternalName\"",
        ),
        (
            !is_name && spec.external_name().is_set(),
            "externalName",
            "when spec.type is not \"ExternalName\"",
        ),
    ];
    warnings.extend(
        ignored
            .iter()
            .filter(|(applies, ..)| *applies)
            .map(|(_, field, when)| format!("spec.{field} is ignored {when}")),
    );
    spec.cluster_ips()
        .iter()
        .chain(spec.external_ips())
        .chain([spec.load_balancer_ip()])
        .for_each(|address| warn_of_ip(address, warnings));
    spec.load_balancer_source_ranges()
        .iter()
        .for_each(|range| warn_of_cidr(range, warnings));
}

fn warn_of_deprecations(
    service: Service<'_>,
    _: Option<Service<'_>>,
    features: Features,
    warnings: &mut Vec<String>,
) {
    let spec = service.spec();
    if features.has(Gate::ExternalIPsDeprecated)
        && spec.external_ips().is_set()
        && spec.cluster_ip() != "None"
        && spec.r#type() != "ExternalName"
    {
        warnings.push(
            "spec.externalIPs is deprecated and may no longer be implemented in some clusters"
                .into(),
        );
    }
    if features.has(Gate::PreferCloseDeprecated) && spec.traffic_distribution() == "PreferClose" {
        warnings.push(
            r#"spec.trafficDistribution: "PreferClose" is deprecated; use "PreferSameZone""#.into(),
        );
    }
}
