//! The server's flags. Each part declares its own; these are the listener's and the request path's.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::time::Duration;

use pintle_flags::{flag_groups, flags};
use pintle_net::Roots;

flag_groups! {
    /// Everything that configures a server.
    pub struct Options {
        /// What each flag was given, for `/flagz`.
        given: pintle_flags::Given,
        /// The listener and the request path.
        serving: ServingOptions,
        /// The listener's certificates.
        tls: pintle_net::TlsOptions,
        /// Where objects are kept.
        storage: pintle_store::StorageOptions,
        /// The release, its feature gates and its APIs.
        kinds: pintle_kinds::KindOptions,
        /// Services' addresses and ports.
        services: pintle_controllers::services::ServiceOptions,
        /// The simulated cluster.
        simulation: pintle_simulation::SimulationOptions,
        /// Authentication and authorization.
        auth: pintle_auth::AuthOptions,
        /// The admission plugins.
        admission: pintle_admission::AdmissionOptions,
        /// The audit policy and backends.
        audit: pintle_audit::AuditOptions,
        /// How many requests run at once.
        flow: pintle_flow::FlowOptions,
        /// Where traces go.
        tracing: pintle_trace::TracingOptions,
        /// Which way outgoing calls go.
        egress: pintle_net::EgressOptions,
        /// How kubelets are reached.
        kubelets: pintle_proxy::KubeletOptions,
        /// How extension servers are reached.
        aggregation: pintle_proxy::AggregationOptions,
        /// How the other servers on the same etcd are reached.
        peers: pintle_proxy::PeerOptions,
    }
}

flags! {
    /// The listener and the request path.
    pub struct ServingOptions in "Serving" {
        /// The address to listen on. 0.0.0.0 and :: both stand for every address of either family.
        bind_address: Option<IpAddr> = "0.0.0.0",
        /// The port to serve HTTPS on; 0 picks a free one.
        secure_port: u16 = "6443",
        /// The address at which the cluster reaches this server. Without it, --bind-address or else the host's default address.
        advertise_address: Option<IpAddr> = "",
        /// The host name for URLs that point to this server from outside.
        external_hostname: String = "",
        /// Let other processes listen on the same port (SO_REUSEPORT).
        permit_port_sharing: bool = "",
        /// How many requests one HTTP/2 connection may have open; 0 means 1000.
        http2_max_streams_per_connection: u32 = "",
        /// Serve HTTP/1.1 only.
        disable_http2_serving: bool = "",
        /// The chance, at most 0.02, that a request ends its HTTP/2 connection gracefully, so that clients spread over servers.
        goaway_chance: f64 = "",
        /// How long a request may take, unless it is a watch or a stream.
        request_timeout: Duration = "1m",
        /// Seconds that a watch without a timeout stays open at least; it ends before twice that.
        min_request_timeout: u32 = "1800",
        /// Regular expressions for the origins whose pages may call the API.
        cors_allowed_origins: Vec<String> = "",
        /// Directives for a Strict-Transport-Security header, such as max-age=31536000,includeSubDomains.
        strict_transport_security_directives: Vec<String> = "",
        /// How long to go on serving, with /readyz failing, after SIGTERM.
        shutdown_delay_duration: Duration = "",
        /// While requests drain, keep listening and answer new ones with 429 and Retry-After.
        shutdown_send_retry_after: bool = "",
        /// At shutdown, the time over which the ends of open watches are spread, at 200 a second or more.
        shutdown_watch_termination_grace_period: Duration = "",
        /// Serve /debug/flags/v, which changes the log's verbosity; on unless this is false. There is no /debug/pprof, which is Go's profiler.
        profiling: Option<bool> = "",
        /// How many objects of a deletecollection are put to admission at once. With 0 or 1, none after the first that is refused is deleted.
        delete_collection_workers: u32 = "",
        /// Give deleted objects the finalizers that a garbage collector acts on.
        enable_garbage_collector: bool = "true",
        /// Collect garbage, empty deleted namespaces, aggregate ClusterRoles, and keep a default ServiceAccount and the root CA in each namespace.
        /// With an authority of pintle's own, also sign certificate requests. On under `pintle up`; otherwise off unless PINTLE_HOUSEKEEPING=true.
        housekeeping: Option<bool> = "",
        /// The CA bundle that --housekeeping publishes as kube-root-ca.crt. Without it, --tls-cert-file.
        root_ca_file: Option<std::path::PathBuf> = "",
    }
}

impl Options {
    /// Refuses a simulation that could reach a real cluster, or could not work.
    pub(crate) fn check_simulation(&self) -> Result<(), &'static str> {
        match self.simulation.nodes() {
            0 => Ok(()),
            _ if !self.storage.etcd_servers.is_empty() => Err(
                "--simulate is refused with --etcd-servers: it must never run on a real cluster's store",
            ),
            _ if self.serving.housekeeping == Some(false) => {
                Err("--simulate needs housekeeping, which --housekeeping=false turns off")
            }
            _ => Ok(()),
        }
    }

    /// The address at which the cluster reaches the server.
    pub fn advertised_address(&self) -> Result<IpAddr, String> {
        let bound = self
            .serving
            .bind_address
            .unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let mut stated = self.serving.advertise_address.into_iter().chain([bound]);
        if let Some(address) = stated.find(|address| !address.is_unspecified()) {
            return Ok(address);
        }
        // Connecting a datagram socket sends nothing: it only picks the address of the default route.
        let elsewhere = if bound.is_ipv4() {
            "192.0.2.1:9"
        } else {
            "[2001:db8::1]:9"
        };
        let routed = UdpSocket::bind((bound, 0))
            .and_then(|socket| socket.connect(elsewhere).and_then(|()| socket.local_addr()));
        routed.map(|address| address.ip()).map_err(|error| {
            format!("cannot find this host's address ({error}): set --advertise-address")
        })
    }

    /// What clients should check the serving certificate against, if the flags say.
    pub fn root_ca(&self) -> Result<Option<String>, String> {
        let Some(path) = self
            .serving
            .root_ca_file
            .as_ref()
            .or(self.tls.tls_cert_file.as_ref())
        else {
            return Ok(None);
        };
        // Only the certificates are taken, because the same file may hold the private key.
        let certificates = std::fs::read(path)
            .map_err(|error| error.to_string())
            .and_then(|text| Roots::from_pem(&text));
        let certificates =
            certificates.map_err(|problem| format!("{}: {problem}", path.display()))?;
        Ok(Some(certificates.to_pem()))
    }
}
