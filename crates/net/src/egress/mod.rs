//! The egress selector: which tunnel each class of calls goes through.

pub(crate) mod konnectivity;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pintle_flags::flags;
use pintle_value::Value;

use self::konnectivity::Konnectivity;
use crate::client::ClientOptions;
use crate::config_file::{check_fields, read_config};
use crate::dial::{Carries, Dialer, Dialing, Proxy, Tunnel, http_connect};
use crate::endpoint::Endpoint;
use crate::error::ConfigError;
use crate::tls::{Identity, Roots, Trust};

const FLAG: &str = "--egress-selector-config-file";

flags! {
    /// Which way outgoing calls go.
    pub struct EgressOptions in "Outgoing calls" {
        /// An EgressSelectorConfiguration, which sends calls to the cluster, the control plane or etcd through Konnectivity or an HTTP CONNECT proxy.
        egress_selector_config_file: Option<PathBuf> = "",
    }
}

/// The tunnel for each class of calls; `None` where they are dialled directly.
#[derive(Clone, Debug, Default)]
pub struct Egress {
    /// To kubelets, pods and Services, with the webhooks and extension servers behind those.
    pub cluster: Option<Tunnel>,
    /// To webhooks that have a URL or a kubeconfig, and to the collector of traces.
    pub control_plane: Option<Tunnel>,
    /// To etcd.
    pub etcd: Option<Tunnel>,
    /// The classes that the configuration names.
    selected: Vec<&'static str>,
}

impl Egress {
    /// Reads the configuration, if there is one. It opens no connection.
    pub fn new(options: &EgressOptions) -> Result<Self, ConfigError> {
        let Some(path) = &options.egress_selector_config_file else {
            return Ok(Self::default());
        };
        read_config(path)
            .and_then(|config| {
                Self::parse(&config).map_err(|problem| ConfigError::in_file(path, problem))
            })
            .map_err(|error| ConfigError(format!("{FLAG}: {error}")))
    }

    /// The tunnel of the class that an issuer asks for. One that is not configured is a mistake,
    /// since the call would go around it.
    pub fn named(&self, name: &str) -> Result<Option<Tunnel>, String> {
        let tunnel = match name {
            "cluster" => &self.cluster,
            "controlplane" => &self.control_plane,
            _ => return Err("it must be controlplane or cluster".into()),
        };
        if !self.selected.contains(&name) {
            return Err(format!("{FLAG} has no selection named {name}"));
        }
        Ok(tunnel.clone())
    }

    pub(crate) fn parse(config: &Value) -> Result<Self, String> {
        let (group, version) = config.api_version().split_once('/').unwrap_or_default();
        if config.kind() != "EgressSelectorConfiguration"
            || !matches!(group, "apiserver.k8s.io" | "apiserver.config.k8s.io")
            || !matches!(version, "v1alpha1" | "v1beta1")
        {
            return Err(
                "expected kind EgressSelectorConfiguration of apiserver.k8s.io/v1beta1".into(),
            );
        }
        check_fields(config, "", &["apiVersion", "kind", "egressSelections[{}]"])?;
        let mut egress = Self::default();
        for (position, selection) in config["egressSelections"].items().iter().enumerate() {
            let at = format!("egressSelections[{position}]");
            check_fields(selection, &at, &["name", "connection{}"])?;
            let name = selection["name"].text().to_lowercase();
            let (class, slot) = match name.as_str() {
                "cluster" => ("cluster", &mut egress.cluster),
                "controlplane" | "master" => ("controlplane", &mut egress.control_plane),
                "etcd" => ("etcd", &mut egress.etcd),
                _ => return Err(format!("{at}.name must be cluster, controlplane or etcd")),
            };
            if egress.selected.contains(&class) {
                return Err(format!("{at}.name repeats {name:?}"));
            }
            egress.selected.push(class);
            *slot = tunnel(&selection["connection"], &format!("{at}.connection"))?.map(Tunnel);
        }
        Ok(egress)
    }
}

fn tunnel(connection: &Value, at: &str) -> Result<Option<Arc<dyn Carries>>, String> {
    check_fields(connection, at, &["proxyProtocol", "transport{}"])?;
    let (transport, inner) = (&connection["transport"], format!("{at}.transport"));
    check_fields(transport, &inner, &["tcp{}", "uds{}"])?;
    check_fields(&transport["uds"], &format!("{inner}.uds"), &["udsName"])?;
    let socket = || match transport["uds"]["udsName"].text() {
        "" => Err(format!("{inner}.uds.udsName is required")),
        path => Ok(Endpoint::unix(path)),
    };
    let given = (!transport["tcp"].is_null(), !transport["uds"].is_null());
    Ok(Some(match (connection["proxyProtocol"].text(), given) {
        ("Direct", _) if transport.is_null() => return Ok(None),
        ("GRPC", (_, true)) => Arc::new(Konnectivity::new(socket()?)),
        ("HTTPConnect", (false, true)) => {
            Arc::new(Connect::new(socket()?, ClientOptions::default()))
        }
        ("HTTPConnect", (true, false)) => Arc::new(Connect::over_tcp(
            &transport["tcp"],
            &format!("{inner}.tcp"),
        )?),
        ("Direct", _) => return Err(format!("{inner} must be absent for Direct")),
        ("GRPC", _) => return Err(format!("{inner}.uds is required for GRPC")),
        ("HTTPConnect", _) => return Err(format!("{inner} needs either tcp or uds")),
        _ => {
            return Err(format!(
                "{at}.proxyProtocol must be Direct, HTTPConnect or GRPC"
            ));
        }
    }))
}

/// A tunnel that is asked with HTTP CONNECT.
struct Connect {
    server: Endpoint,
    dialer: Dialer,
}

impl Connect {
    fn new(server: Endpoint, options: ClientOptions) -> Self {
        let dialer = ClientOptions {
            proxy: Proxy::Direct,
            ..options
        }
        .dialer();
        Self { server, dialer }
    }

    fn over_tcp(tcp: &Value, at: &str) -> Result<Self, String> {
        check_fields(tcp, at, &["url", "tlsConfig{}"])?;
        let (server, _) = Endpoint::from_url(tcp["url"].text())
            .map_err(|problem| format!("{at}.url: {problem}"))?;
        let (tls, at) = (&tcp["tlsConfig"], format!("{at}.tlsConfig"));
        check_fields(
            tls,
            &at,
            &["caBundle", "clientCert", "clientKey", "tlsServerName"],
        )?;
        let given = |field: &str| tls[field].as_str().filter(|text| !text.is_empty());
        let (chain, key) = match (&server.tls_name, given("clientCert"), given("clientKey")) {
            (None, ..) if tls.is_null() => return Ok(Self::new(server, ClientOptions::default())),
            (None, ..) => return Err(format!("{at} must be absent for an http URL")),
            (_, Some(chain), Some(key)) => (Path::new(chain), Path::new(key)),
            _ => return Err(format!("{at} needs a clientCert and a clientKey")),
        };
        let roots = given("caBundle")
            .map(|path| Roots::from_file(Path::new(path)))
            .transpose();
        let options = ClientOptions {
            trust: roots
                .map_err(|error| error.0)?
                .map_or(Trust::System, Trust::Roots),
            identity: Some(Identity::from_files(chain, key).map_err(|error| error.0)?),
            ..ClientOptions::default()
        };
        let name = given("tlsServerName").unwrap_or(&server.host).to_owned();
        Ok(Self::new(server.named(name), options))
    }
}

impl Carries for Connect {
    fn dial<'a>(&'a self, address: &'a str) -> Dialing<'a> {
        Box::pin(async move {
            let opened = match self.dialer.dial(&self.server, &[], false).await {
                // Proxies in front of Konnectivity route by this `Host`, which kube-apiserver sends.
                Ok(dialed) => http_connect(dialed.stream, address, "127.0.0.1", None).await,
                Err(error) => Err(error.detail),
            };
            opened.map_err(|problem| format!("the tunnel at {} ({FLAG}): {problem}", self.server))
        })
    }
}

impl std::fmt::Debug for Connect {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "HTTP CONNECT at {}", self.server)
    }
}
