//! Credentials that the caller made, for where no flag names any.

use pintle_auth::Generated;
use pintle_crypto::x509::CertificateSigner;
use pintle_net::{Identity, Reloaded};

/// Credentials that the caller made, for where no flag names any.
#[derive(Default)]
pub struct Credentials {
    /// The serving certificate.
    pub serving: Option<Reloaded<Identity>>,
    /// The PEM of the authority that issued it.
    pub root_ca: Option<String>,
    /// What clients and service accounts are known by.
    pub clients: Generated,
    /// What the server is known by where it calls.
    pub callers: Callers,
    /// What housekeeping signs certificate requests with.
    pub signer: Option<CertificateSigner>,
}

/// The server's own client certificates.
#[derive(Default)]
pub struct Callers {
    /// For kubelets. The server binds its user to the role that they ask for.
    pub to_kubelets: Option<Reloaded<Identity>>,
    /// For extension servers.
    pub to_extensions: Option<Reloaded<Identity>>,
}
