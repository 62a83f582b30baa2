//! Serving with kube-apiserver's flags.

use std::path::PathBuf;
use std::time::Instant;

use pintle_flags::FlagValue;
use pintle_server::{Credentials, Server};

use crate::arguments::Arguments;
use crate::{Outcome, envtest, files, logging};
use pintle_local::pki::Authority;
use pintle_local::serving_names;

const HOUSEKEEPING_VARIABLE: &str = "PINTLE_HOUSEKEEPING";

pub(crate) async fn run(words: &[String]) -> Outcome {
    let began = Instant::now();
    let mut arguments = Arguments::parse(&[], words)?;
    logging::install(&arguments.program)?;
    let signals = Signals::listen()?;
    let options = &mut arguments.server;
    if options.serving.housekeeping.is_none() {
        let setting = std::env::var(HOUSEKEEPING_VARIABLE).unwrap_or_default();
        options.serving.housekeeping = FlagValue::parse(&setting)
            .map_err(|problem| format!("{HOUSEKEEPING_VARIABLE} {problem}"))?;
    }
    if envtest::is_stand_in(&options.storage.etcd_servers).await {
        tracing::info!(
            "--etcd-servers names pintle's own stand-in for etcd, so objects are kept in memory"
        );
        (options.storage.etcd_servers, options.storage.in_memory) = (Vec::new(), true);
    }
    if options.tls.tls_cert_file.is_none() && options.tls.tls_private_key_file.is_none() {
        use_cert_dir(&mut arguments)?;
    }
    let server = Server::start(arguments.server, Credentials::default()).await?;
    announce(&server, began);
    signals.stop(server).await
}

/// Points the server at the pair in `--cert-dir`, which is made and signed by a throwaway authority if it is not there.
fn use_cert_dir(arguments: &mut Arguments) -> Outcome {
    let options = &mut arguments.server;
    let beside_data = options
        .storage
        .data_dir
        .as_ref()
        .map(|folder| folder.join("pki"));
    let folder = arguments
        .program
        .cert_dir
        .clone()
        .or(beside_data)
        .unwrap_or_else(|| PathBuf::from("/var/run/kubernetes"));
    let certificate = folder.join("apiserver.crt");
    let key = folder.join("apiserver.key");
    if !certificate.exists() && !key.exists() {
        let authority = Authority::generate()?;
        let pair = authority.serving(serving_names(options))?;
        files::write_private(&key, &pair.key)?;
        files::write_private(
            &certificate,
            &(pair.certificate + &authority.pair.certificate),
        )?;
        tracing::info!(
            "made a self-signed serving certificate in {}",
            folder.display()
        );
    }
    (options.tls.tls_cert_file, options.tls.tls_private_key_file) = (Some(certificate), Some(key));
    Ok(())
}

pub(crate) fn announce(server: &Server, began: Instant) {
    tracing::info!(
        "serving {} on https://{}, ready in {} ms",
        server.version(),
        server.address(),
        began.elapsed().as_millis()
    );
}

/// The requests to stop. They are listened for before the start, so that an early one is not fatal.
pub(crate) struct Signals {
    #[cfg(unix)]
    streams: [tokio::signal::unix::Signal; 2],
}

impl Signals {
    #[cfg(unix)]
    pub fn listen() -> std::io::Result<Signals> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Signals {
            streams: [
                signal(SignalKind::terminate())?,
                signal(SignalKind::interrupt())?,
            ],
        })
    }

    #[cfg(unix)]
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.streams;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }

    #[cfg(not(unix))]
    pub fn listen() -> std::io::Result<Signals> {
        Ok(Signals {})
    }

    #[cfg(not(unix))]
    async fn next(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }

    /// Stops the server gracefully at the first signal, and at once at the second.
    pub async fn stop(mut self, server: Server) -> Outcome {
        self.next().await;
        tracing::info!("shutting down");
        tokio::select! {
            () = server.stop() => Ok(()),
            () = self.next() => {
                Err("stopped by a second signal, before all requests were finished".into())
            }
        }
    }
}
