//! What to ask a kubelet for, and where it listens.

use pintle_net::{
    Client, ClientOptions, ConfigError, Egress, Endpoint, Identity, Reloaded, Roots, Trust,
};
use pintle_value::{FieldErrors, Status, Value};

use crate::options::{KubeletOptions, identity};
use crate::targets::port_of;

const ADDRESS_TYPES: &[&str] = &[
    "Hostname",
    "InternalDNS",
    "InternalIP",
    "ExternalDNS",
    "ExternalIP",
];

pub(crate) struct Kubelets {
    pub client: Client,
    /// For logs from a kubelet whose certificate has expired, when the user asks for that.
    pub unverified_client: Client,
    options: KubeletOptions,
}

impl Kubelets {
    pub fn new(
        options: &KubeletOptions,
        own: Option<Reloaded<Identity>>,
        egress: &Egress,
    ) -> Result<Self, ConfigError> {
        if let Some(unknown) = options
            .kubelet_preferred_address_types
            .iter()
            .find(|given| !ADDRESS_TYPES.contains(&given.as_str()))
        {
            return Err(ConfigError::new(format_args!(
                "--kubelet-preferred-address-types: {unknown:?} is not one of {}",
                ADDRESS_TYPES.join(", ")
            )));
        }
        let identity = identity(
            &options.kubelet_client_certificate,
            &options.kubelet_client_key,
            "--kubelet-client-certificate and --kubelet-client-key",
        )?
        .or(own);
        let trust = options
            .kubelet_certificate_authority
            .as_deref()
            .map(Roots::from_file)
            .transpose()?
            .map_or(Trust::Anyone, Trust::Roots);
        let client = |trust| {
            Client::new(ClientOptions {
                trust,
                identity: identity.clone(),
                tunnel: egress.cluster.clone(),
                ..ClientOptions::default()
            })
        };
        Ok(Self {
            client: client(trust),
            unverified_client: client(Trust::Anyone),
            options: options.clone(),
        })
    }

    pub fn endpoint(&self, node: &Value) -> Result<Endpoint, Status> {
        crate::targets::refuse_simulated(node)?;
        let of_type = |wanted: &String| {
            node["status"]["addresses"]
                .items()
                .iter()
                .find(|address| address["type"] == wanted.as_str())
        };
        let address = self
            .options
            .kubelet_preferred_address_types
            .iter()
            .find_map(of_type);
        let address = address.ok_or_else(|| {
            Status::internal(format_args!(
                "node {:?} has no address of a preferred type",
                node.name()
            ))
        })?;
        let port = port_of(&node["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"])
            .unwrap_or(self.options.kubelet_port);
        Ok(Endpoint::https(address["address"].text(), port))
    }
}

/// The container that the options name, or the pod's only one.
fn container<'a>(pod: &'a Value, options: &Value) -> Result<&'a str, Status> {
    let names = |field: &str| {
        pod["spec"][field]
            .items()
            .iter()
            .map(|container| container["name"].text())
    };
    let mut all = names("initContainers")
        .chain(names("containers"))
        .chain(names("ephemeralContainers"));
    match (
        options["container"].as_str(),
        pod["spec"]["containers"].items(),
    ) {
        (None, [only]) => Ok(only["name"].text()),
        (None, _) => Err(Status::bad_request(format_args!(
            "a container name must be specified for pod {}, choose one of: [{}]",
            pod.name(),
            all.collect::<Vec<_>>().join(" ")
        ))),
        (Some(wanted), _) => all.find(|name| *name == wanted).ok_or_else(|| {
            Status::bad_request(format_args!(
                "container {wanted} is not valid for pod {}",
                pod.name()
            ))
        }),
    }
}

/// The kubelet's path and query for a pod's subresource.
pub(crate) fn path_for(subresource: &str, pod: &Value, options: &Value) -> Result<String, Status> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    let pod_path = format!("{}/{}", pod.namespace(), pod.name());
    let path = match subresource {
        "portforward" => {
            let ports: Vec<_> = options["ports"]
                .items()
                .iter()
                .map(Value::to_string)
                .collect();
            query.extend_pairs((!ports.is_empty()).then(|| ("port", ports.join(","))));
            format!("/portForward/{pod_path}")
        }
        "log" => {
            for name in [
                "follow",
                "limitBytes",
                "previous",
                "sinceSeconds",
                "sinceTime",
                "tailLines",
                "timestamps",
            ] {
                query.extend_pairs(options.get(name).map(|value| {
                    (
                        name,
                        value.as_str().map_or_else(|| value.to_string(), Into::into),
                    )
                }));
            }
            format!("/containerLogs/{pod_path}/{}", container(pod, options)?)
        }
        _ => {
            query.extend_pairs(options["command"].texts().map(|word| ("command", word)));
            for (ours, theirs) in [
                ("stdin", "input"),
                ("stdout", "output"),
                ("stderr", "error"),
                ("tty", "tty"),
            ] {
                query.extend_pairs(options[ours].is_true().then_some((theirs, "1")));
            }
            format!("/{subresource}/{pod_path}/{}", container(pod, options)?)
        }
    };
    Ok(format!("{path}?{}", query.finish())
        .trim_end_matches('?')
        .into())
}

pub(crate) fn validate_log_options(pod_name: &str, options: &Value) -> Result<(), Status> {
    let mut errors = FieldErrors::new();
    for (name, least) in [("tailLines", 0), ("limitBytes", 1), ("sinceSeconds", 1)] {
        if let Some(number) = options[name].as_i64().filter(|number| *number < least) {
            errors.invalid(name, number, format_args!("must be at least {least}"));
        }
    }
    if options
        .get("sinceSeconds")
        .and(options.get("sinceTime"))
        .is_some()
    {
        errors.forbidden(
            "",
            "at most one of `sinceTime` or `sinceSeconds` may be specified",
        );
    }
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Status::invalid("", "PodLogOptions", pod_name, &errors))
    }
}
