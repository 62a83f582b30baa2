//! Puts a server together, and runs it.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, OnceLock};

use pintle_auth::Generated;
use pintle_kinds::{Catalog, Resource};
use pintle_metrics::Metrics;
use pintle_net::{Identity, Reloaded};
use pintle_registry::Registry;
use pintle_store::Store;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::core::Core;
use crate::headers::ReplyHeaders;
use crate::observe::{self, Observer};
use crate::routes::{Routes, Served};
use crate::security::{self, Security};
use crate::setup::Setup;
use crate::{Options, bootstrap, builtin, extension, housekeeping, listener, shutdown};

/// The most that `--goaway-chance` may be, as upstream.
const MAX_GOAWAY_CHANCE: f64 = 0.02;

/// Why a server could not start, in one line.
#[derive(Debug)]
pub struct StartError(String);

impl StartError {
    /// An error with this text.
    pub fn new(problem: impl Display) -> StartError {
        StartError(problem.to_string())
    }
}

impl Display for StartError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for StartError {}

/// Credentials that the caller made, for where no flag names any.
#[derive(Default)]
pub struct Credentials {
    /// The serving certificate.
    pub serving: Option<Identity>,
    /// The PEM of the authority that issued it.
    pub root_ca: Option<String>,
    /// What clients and service accounts are known by.
    pub clients: Generated,
}

/// What exists before the [`Core`] does, for the parts that the core is made of.
#[derive(Clone, Copy)]
pub(crate) struct Foundation<'a> {
    pub options: &'a Options,
    pub catalog: &'a Catalog,
    pub registry: &'a Registry,
    pub routes: &'a Arc<Routes>,
    pub metrics: &'a Metrics,
}

/// A running server. Dropping it stops it at once; [`Server::stop`] does so gracefully.
pub struct Server(Arc<Core>);

impl Server {
    /// Starts a server on the current runtime. It is ready when this returns.
    pub async fn start(options: Options, credentials: Credentials) -> Result<Server, StartError> {
        let catalog = Catalog::new(&options.builtin.kinds).map_err(StartError::new)?;
        let headers = ReplyHeaders::new(&options.serving).map_err(StartError::new)?;
        if !(0.0..=MAX_GOAWAY_CHANCE).contains(&options.serving.goaway_chance) {
            return Err(StartError::new(format_args!(
                "--goaway-chance must be between 0 and {MAX_GOAWAY_CHANCE}"
            )));
        }
        let identity = options
            .tls
            .identity()
            .map_err(StartError::new)?
            .or(credentials.serving.map(Reloaded::fixed));
        let identity = identity.ok_or_else(|| {
            StartError::new("--tls-cert-file and --tls-private-key-file are required")
        })?;
        let root_ca = options
            .root_ca()
            .map_err(StartError::new)?
            .or(credentials.root_ca);
        // The port comes before the store, so that a start that fails here has not touched the data.
        let (address, socket) = open_port(&options)?;
        let advertised = advertised_address(&options, address.ip())?;

        let store = Store::start(&options.storage)
            .await
            .map_err(StartError::new)?;
        let registry = Registry::new(
            store,
            &observe::git_version(catalog.release()),
            options.storage.event_ttl,
        )
        .await;
        let routes = Arc::new(open_builtin(&catalog, &registry));
        let metrics = Metrics::default();
        let foundation = Foundation {
            options: &options,
            catalog: &catalog,
            registry: &registry,
            routes: &routes,
            metrics: &metrics,
        };
        let (security, admission) = Security::new(foundation, credentials.clients)?;
        let mut tls = pintle_net::server_config(
            &options.tls,
            identity,
            security.auth.authenticator.wants_certificates(),
        )
        .map_err(StartError::new)?;
        tls.alpn_protocols
            .retain(|protocol| protocol != b"h2" || !options.serving.disable_http2_serving);

        let server = Server(Arc::new(Core {
            observer: Observer::new(&metrics),
            documents: Default::default(),
            own: Default::default(),
            watches: Default::default(),
            stopping: Default::default(),
            draining: Default::default(),
            stopped: Default::default(),
            tasks: Default::default(),
            extensions: OnceLock::new(),
            options,
            address,
            advertised,
            catalog,
            registry,
            routes,
            metrics,
            security,
            admission,
            headers,
        }));
        server.install(root_ca).await.map_err(|status| {
            StartError::new(
                status
                    .message
                    .trim_start_matches("Internal error occurred: "),
            )
        })?;
        server.0.spawn(listener::accept(
            server.0.clone(),
            socket,
            TlsAcceptor::from(Arc::new(tls)),
        ));
        Ok(server)
    }

    async fn install(&self, root_ca: Option<String>) -> Result<(), pintle_value::Status> {
        let mut setup = Setup::new(self.0.clone());
        observe::install(&mut setup);
        bootstrap::install(&mut setup).await?;
        security::install(&mut setup).await?;
        builtin::install(&mut setup).await?;
        extension::install(&mut setup).await?;
        if self.0.options.serving.housekeeping == Some(true) {
            housekeeping::install(&mut setup, root_ca);
        }
        setup.finish().await
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// The version that it reports.
    pub fn version(&self) -> String {
        observe::git_version(self.0.catalog.release())
    }

    /// Fails `/readyz`, finishes the requests under way, ends the watches and closes the store.
    pub async fn stop(self) {
        shutdown::stop(&self.0).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.stopped.cancel();
    }
}

fn open_port(options: &Options) -> Result<(SocketAddr, TcpListener), StartError> {
    let serving = &options.serving;
    let host = serving.bind_address.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    let wanted = SocketAddr::new(host, serving.secure_port);
    listener::bind(wanted, serving)
        .and_then(|socket| Ok((socket.local_addr()?, socket)))
        .map_err(|error| StartError::new(format_args!("cannot listen on {wanted}: {error}")))
}

/// Opens a table for each built-in resource, and routes all its versions to it.
fn open_builtin(catalog: &Catalog, registry: &Registry) -> Routes {
    let rows: Vec<Arc<Resource>> = catalog
        .resources()
        .iter()
        .cloned()
        .chain([pintle_crd::definitions().into()])
        .collect();
    let share_storage = |left: &Resource, right: &Resource| {
        left.storage
            .as_ref()
            .zip(right.storage.as_ref())
            .is_some_and(|(left, right)| left.prefix == right.prefix)
    };
    let routes = Routes::default();
    routes.change(|directory| {
        for known in catalog.group_versions() {
            let entry = directory.entry(known.group, known.version);
            (entry.group_priority, entry.version_priority) =
                (known.group_priority.into(), known.version_priority.into());
        }
        for row in &rows {
            let versions: Arc<[Arc<Resource>]> = rows
                .iter()
                .filter(|other| Arc::ptr_eq(row, other) || share_storage(row, other))
                .cloned()
                .collect();
            let stored = versions
                .iter()
                .find(|version| version.is_storage_version())
                .unwrap_or(&versions[0]);
            let table = registry
                .find(&stored.group, &stored.plural)
                .or_else(|| registry.open(stored.clone()));
            let served = Served::new(row.clone(), table, versions);
            directory
                .entry(&row.group, &row.version)
                .resources
                .insert(row.plural.clone(), Arc::new(served));
        }
    });
    routes
}

fn advertised_address(options: &Options, bound: IpAddr) -> Result<IpAddr, StartError> {
    if let Some(address) = options
        .serving
        .advertise_address
        .into_iter()
        .chain([bound])
        .find(|address| !address.is_unspecified())
    {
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
        StartError::new(format_args!(
            "cannot find this host's address ({error}): set --advertise-address"
        ))
    })
}
