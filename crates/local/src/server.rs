//! Starting a server with keys of its own, and the way in for its administrator.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_net::{Identity, Roots};
use pintle_server::{Credentials, Generated, Options, Server, StartError};
use pintle_value::{value, yaml};

use crate::pki::{Authority, Pair};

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

/// The names that a certificate of the server's own making is for.
pub fn serving_names(options: &Options) -> Vec<String> {
    let serving = &options.serving;
    let loopback = [
        IpAddr::from(Ipv4Addr::LOCALHOST),
        Ipv6Addr::LOCALHOST.into(),
    ];
    let own = [
        serving.bind_address,
        serving.advertise_address,
        options.services.cluster_address(),
    ]
    .into_iter()
    .flatten();
    let addresses = own
        .chain(loopback)
        .filter(|address| !address.is_unspecified())
        .map(|address| address.to_string());
    let hosts = [
        "localhost",
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
        "kubernetes.default.svc.cluster.local",
    ];
    hosts
        .into_iter()
        .chain([serving.external_hostname.as_str()])
        .filter(|host| !host.is_empty())
        .map(String::from)
        .chain(addresses)
        .collect()
}

/// What a server is known by and knows its users by, and the PEM that its certificate is checked against.
fn credentials(
    options: &Options,
    authority: &Authority,
    signing_key: &str,
) -> Result<(Credentials, String), StartError> {
    let serving = authority
        .serving(serving_names(options))
        .map_err(StartError::new)?;
    // `--root-ca-file` alone is for pods: it did not sign the certificate that is made here.
    let given = options.root_ca().map_err(StartError::new)?;
    let root_ca = given
        .filter(|_| options.tls.tls_cert_file.is_some())
        .unwrap_or_else(|| authority.pair.certificate.clone());
    let credentials = Credentials {
        serving: Some(
            Identity::from_pem(serving.certificate.as_bytes(), serving.key.as_bytes())
                .map_err(StartError::new)?,
        ),
        root_ca: Some(root_ca.clone()),
        clients: Generated {
            client_authority: Some(
                Roots::from_pem(authority.pair.certificate.as_bytes()).map_err(StartError::new)?,
            ),
            signing_key: Some(signing_key.into()),
            ..Generated::default()
        },
    };
    Ok((credentials, root_ca))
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
}

impl Local {
    /// Starts a server whose certificates come from `authority`, and whose tokens `signing_key` signs.
    pub async fn start(
        options: Options,
        authority: &Authority,
        signing_key: &str,
    ) -> Result<Local, StartError> {
        let (credentials, root_ca) = credentials(&options, authority, signing_key)?;
        let admin = authority
            .client("pintle-admin", "system:masters")
            .map_err(StartError::new)?;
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
        })
    }

    /// Refuses what [`Local::start`] would in flags and files, without starting.
    pub async fn check(
        options: Options,
        authority: &Authority,
        signing_key: &str,
    ) -> Result<(), StartError> {
        let (credentials, _) = credentials(&options, authority, signing_key)?;
        Server::check(options, credentials).await
    }

    /// Where it listens, as a URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// The administrator's kubeconfig, which needs no other file.
    pub fn kubeconfig(&self) -> String {
        let cluster = value!({
            "server": self.url(),
            "certificate-authority-data": STANDARD.encode(&self.root_ca),
        });
        let user = value!({
            "client-certificate-data": STANDARD.encode(&self.admin.certificate),
            "client-key-data": STANDARD.encode(&self.admin.key),
        });
        yaml::to_string(&value!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "pintle",
            "clusters": [{"name": "pintle", "cluster": cluster}],
            "users": [{"name": "pintle-admin", "user": user}],
            "contexts": [{
                "name": "pintle",
                "context": {"cluster": "pintle", "user": "pintle-admin"},
            }],
        }))
    }
}
