//! Starting a server with keys of its own, and the way in for its administrator.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use pintle_server::{Options, Server, StartError};

use crate::credentials::ClusterKeys;
use crate::login::Login;
use crate::pki::{self, Pair, YEAR};

/// The administrator's user name.
pub const ADMINISTRATOR: &str = "pintle-admin";

/// The flags that come before the user's own.
pub fn default_flags() -> Vec<String> {
    let flags = [
        "--bind-address=127.0.0.1",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--allow-privileged",
        "--service-cluster-ip-range=10.96.0.0/12",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--housekeeping",
    ];
    flags.map(String::from).into()
}

/// A running server, and the way in for its administrator.
pub struct Local {
    /// The server itself.
    pub server: Server,
    /// Where a client on this host reaches it.
    pub address: SocketAddr,
    /// What its certificate is checked against, in PEM.
    pub root_ca: String,
    /// The administrator's client certificate.
    pub admin: Pair,
    cluster_name: String,
}

impl ClusterKeys {
    /// A new certificate for the administrator.
    pub fn administrator(&self) -> Result<Pair, String> {
        self.authority
            .issue(&pki::client(ADMINISTRATOR, ["system:masters"]), YEAR)
    }
}

impl Local {
    /// Starts a server whose certificates and tokens `keys` sign.
    pub async fn start(options: Options, keys: &ClusterKeys) -> Result<Local, StartError> {
        let credentials = keys.credentials(&options).map_err(StartError::new)?;
        let root_ca = credentials.root_ca.clone().unwrap_or_default();
        let admin = keys.administrator().map_err(StartError::new)?;
        let server = Server::start(options, credentials).await?;
        let mut address = server.address();
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok(Local {
            server,
            address,
            root_ca,
            admin,
            cluster_name: keys.authority.cluster_name(),
        })
    }

    /// Starts a server for a test: with new keys, on a free port, and in memory unless `flags` name a store.
    pub async fn scratch(flags: &[String]) -> Result<Local, StartError> {
        let mut options = Options::default();
        let usual = [default_flags(), vec!["--secure-port=0".into()]].concat();
        pintle_flags::parse(&mut options, &usual).map_err(StartError::new)?;
        if let Some(stray) = pintle_flags::parse(&mut options, flags)
            .map_err(StartError::new)?
            .first()
        {
            return Err(StartError::new(format_args!(
                "{stray:?} is not a flag; write it as --name=value"
            )));
        }
        options.storage.in_memory |=
            options.storage.data_dir.is_none() && options.storage.etcd_servers.is_empty();
        Box::pin(Local::start(
            options,
            &ClusterKeys::generate().map_err(StartError::new)?,
        ))
        .await
    }

    /// Refuses what [`Local::start`] would in flags and files, without starting.
    pub async fn check(options: Options, keys: &ClusterKeys) -> Result<(), StartError> {
        let credentials = keys.credentials(&options).map_err(StartError::new)?;
        Server::check(options, credentials).await
    }

    /// Where it listens, as a URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// The administrator's way in.
    pub fn login(&self) -> Login {
        Login {
            cluster: self.cluster_name.clone(),
            server: self.url(),
            root_ca: self.root_ca.clone(),
            user: ADMINISTRATOR.into(),
            proof: Login::certified(&self.admin),
        }
    }
}
