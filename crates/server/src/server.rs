//! Starts a server, and stops it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use pintle_metrics::Metrics;
use pintle_net::ServerTls;
use pintle_request::BoxFuture;
use tokio::net::TcpListener;

use crate::assembly::{Foundation, Parts};
use crate::chain::ReplyHeaders;
use crate::credentials::Credentials;
use crate::error::StartError;
use crate::expiry::Expiries;
use crate::listener::{self, Listener};
use crate::options::Options;
use crate::paths::git_version;

/// How long a stream that ignores the shutdown, or a client that does not read, can hold it up beyond the last ordinary request.
const STREAM_GRACE: Duration = Duration::from_secs(2);
/// The most that `--goaway-chance` may be, as upstream.
const MAX_GOAWAY_CHANCE: f64 = 0.02;

/// A running server. Dropping it stops it at once; [`Server::stop`] does so gracefully.
pub struct Server {
    address: SocketAddr,
    parts: Parts,
    foundation: Foundation,
}

impl Server {
    /// Starts a server on the current runtime. It is ready when this resolves.
    pub fn start(
        options: Options,
        credentials: Credentials,
    ) -> BoxFuture<'static, Result<Server, StartError>> {
        // An `async fn` is compiled by each crate that awaits it, and this one holds the whole server.
        Box::pin(Self::assemble(options, credentials, true))
    }

    /// Refuses what [`Server::start`] would in flags and files, without a port or the store.
    pub fn check(
        mut options: Options,
        credentials: Credentials,
    ) -> BoxFuture<'static, Result<(), StartError>> {
        Box::pin(async move {
            options.storage.check().map_err(StartError::new)?;
            options.check_simulation().map_err(StartError::new)?;
            options.storage = Default::default();
            options.storage.in_memory = true;
            Self::assemble(options, credentials, false).await.map(drop)
        })
    }

    async fn assemble(
        options: Options,
        mut credentials: Credentials,
        serves: bool,
    ) -> Result<Server, StartError> {
        options.check_simulation().map_err(StartError::new)?;
        let headers = ReplyHeaders::new(&options.serving).map_err(StartError::new)?;
        if !(0.0..=MAX_GOAWAY_CHANCE).contains(&options.serving.goaway_chance) {
            return Err(StartError::new(format_args!(
                "--goaway-chance must be between 0 and {MAX_GOAWAY_CHANCE}"
            )));
        }
        let expiries = Expiries::of(&options, &credentials);
        let identity = options
            .tls
            .identity()
            .map_err(StartError::new)?
            .or(credentials.serving.take());
        let identity = identity.ok_or_else(|| {
            StartError::new("--tls-cert-file and --tls-private-key-file are required")
        })?;
        credentials.root_ca = options
            .root_ca()
            .map_err(StartError::new)?
            .or(credentials.root_ca);
        // The port comes before the store, so that a start that fails here has not touched the data.
        let port = serves.then(|| open_port(&options)).transpose()?;
        let address = port
            .as_ref()
            .map_or(wanted_address(&options), |(address, _)| *address);
        let advertised = options.advertised_address().map_err(StartError::new)?;

        let advertised = SocketAddr::new(advertised, address.port());
        let foundation = Foundation::open(options, advertised).await?;
        let (parts, begin) = foundation.assemble(headers, credentials).await?;
        let options = &foundation.options;
        let authorities = parts.auth.authenticator.authorities();
        let offers_http2 = !options.serving.disable_http2_serving;
        let tls = ServerTls::new(&options.tls, identity, authorities, offers_http2)
            .map_err(StartError::new)?;

        let listener = Listener {
            chain: parts.chain.clone(),
            tls,
            tasks: foundation.tasks.clone(),
            options: options.serving.clone(),
        };
        match port {
            Some((_, socket)) => {
                begin.await;
                expiries.report(&foundation.metrics, &foundation.tasks);
                foundation.tasks.spawn(Arc::new(listener).accept(socket));
            }
            None => drop(begin),
        }
        Ok(Server {
            address,
            parts,
            foundation,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where its objects are.
    pub fn store(&self) -> &pintle_store::Store {
        self.foundation.registry.store()
    }

    /// What `/metrics` shows.
    pub fn metrics(&self) -> &Metrics {
        &self.foundation.metrics
    }

    /// The version of Kubernetes that it reports.
    pub fn version(&self) -> String {
        git_version(self.foundation.catalog.release())
    }

    /// Fails `/readyz`, finishes the requests under way, ends the watches and closes the store.
    pub async fn stop(self) {
        let (options, tasks) = (&self.foundation.options.serving, &self.foundation.tasks);
        tasks.stopping.cancel();
        // Load balancers need this long to notice the failing /readyz.
        tokio::time::sleep(options.shutdown_delay_duration).await;
        tasks.draining.cancel();
        tasks.awaited.close();
        self.parts
            .watches
            .end(options.shutdown_watch_termination_grace_period)
            .await;
        self.parts.chain.until_idle().await;
        if tokio::time::timeout(STREAM_GRACE, tasks.awaited.wait())
            .await
            .is_err()
        {
            tracing::info!(
                "closing {} connections that are still open",
                tasks.awaited.len()
            );
        }
        if let Some(auditor) = &self.parts.auditor {
            auditor.flush().await;
        }
        if let Some(tracer) = &self.parts.chain.tracer {
            tracer.flush().await;
        }
        tasks.stopped.cancel();
        self.foundation.registry.store().close().await;
    }
}

fn wanted_address(options: &Options) -> SocketAddr {
    let serving = &options.serving;
    let host = serving.bind_address.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    SocketAddr::new(host, serving.secure_port)
}

fn open_port(options: &Options) -> Result<(SocketAddr, TcpListener), StartError> {
    let (serving, wanted) = (&options.serving, wanted_address(options));
    listener::bind(wanted, serving)
        .and_then(|socket| {
            Ok((
                SocketAddr::new(wanted.ip(), socket.local_addr()?.port()),
                socket,
            ))
        })
        .map_err(|error| StartError::new(format_args!("cannot listen on {wanted}: {error}")))
}
