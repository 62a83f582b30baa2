//! The flags for reaching kubelets and extension servers.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use pintle_flags::flags;
use pintle_net::Identity;
use pintle_net::{ConfigError, Reloaded};
use pintle_release::{Features, Gate};

flags! {
    /// How kubelets are reached for logs, exec, attach and port forwarding.
    pub struct KubeletOptions in "Kubelets" {
        /// The client certificate to present to kubelets.
        kubelet_client_certificate: Option<PathBuf> = "",
        /// Its private key.
        kubelet_client_key: Option<PathBuf> = "",
        /// The authorities that sign kubelets' serving certificates. Without it, kubelets are not verified.
        kubelet_certificate_authority: Option<PathBuf> = "",
        /// The types of node address to try, in order.
        kubelet_preferred_address_types: Vec<String> = "Hostname,InternalDNS,InternalIP,ExternalDNS,ExternalIP",
        /// The port of a kubelet whose node does not report one.
        kubelet_port: u16 = "10250",
        /// Has no effect, as in kube-apiserver: logs and streams last as long as their client.
        kubelet_timeout: Duration = "5s",
        /// The most bytes a second, each way, on one exec, attach, port forward or upgraded proxy connection; 0 sets no limit.
        max_connection_bytes_per_sec: u64 = "",
    }
}

flags! {
    /// How extension API servers are reached.
    pub struct AggregationOptions in "Aggregation" {
        /// The client certificate with which the server vouches for users to extension servers.
        proxy_client_cert_file: Option<PathBuf> = "",
        /// Its private key.
        proxy_client_key_file: Option<PathBuf> = "",
        /// Call extension servers and webhooks at one of their endpoints rather than at their cluster IP.
        enable_aggregator_routing: bool = "false",
        /// Answer 502 instead of passing on an extension server's redirect.
        aggregator_reject_forwarding_redirect: bool = "true",
    }
}

flags! {
    /// How the servers on one etcd pass each other requests for resources that only some of them serve.
    pub struct PeerOptions in "Peers" {
        /// The authorities that sign the other servers' certificates. With it, a request for a resource that only they serve is passed on to one.
        peer_ca_file: Option<PathBuf> = "",
        /// The address at which the other servers reach this one. It counts only with --peer-advertise-port.
        peer_advertise_ip: Option<IpAddr> = "",
        /// The port there. Without both, they use --advertise-address and --secure-port.
        peer_advertise_port: Option<u16> = "",
    }
}

impl PeerOptions {
    /// Where peers reach a server that the cluster reaches at `advertised`; `None` if it has no dealings with peers.
    pub fn address(
        &self,
        advertised: SocketAddr,
        features: Features,
    ) -> Result<Option<SocketAddr>, ConfigError> {
        let (ip, port) = (self.peer_advertise_ip, self.peer_advertise_port);
        if features.has(Gate::UnknownVersionInteroperabilityProxy) {
            Ok(Some(ip.zip(port).map_or(advertised, SocketAddr::from)))
        } else if self.peer_ca_file.is_some() || ip.is_some() || port.is_some() {
            Err(ConfigError::new(
                "--peer-ca-file, --peer-advertise-ip and --peer-advertise-port need the feature \
                 gate UnknownVersionInteroperabilityProxy, which is on from 1.36",
            ))
        } else {
            Ok(None)
        }
    }
}

pub(crate) fn identity(
    certificate: &Option<PathBuf>,
    key: &Option<PathBuf>,
    flags: &str,
) -> Result<Option<Reloaded<Identity>>, ConfigError> {
    match (certificate, key) {
        (Some(certificate), Some(key)) => Identity::from_files(certificate, key).map(Some),
        (None, None) => Ok(None),
        _ => Err(ConfigError::new(format_args!(
            "{flags} must be given together"
        ))),
    }
}
