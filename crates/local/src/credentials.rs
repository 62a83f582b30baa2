//! What a server with keys of its own is known by, and knows its users by.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use pintle_crypto::keys::PrivateKey;
use pintle_crypto::x509::Holder;
use pintle_net::Roots;
use pintle_server::{Callers, Credentials, Generated, Options};

use crate::pki::{self, Authority, YEAR};

const HOSTS: [&str; 5] = [
    "localhost",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];

/// The keys that make a cluster the same from one start to the next.
#[derive(Clone)]
pub struct ClusterKeys {
    /// It signs the serving certificate, and those of users and nodes.
    pub authority: Authority,
    /// The key that signs tokens, in PEM, and after it the public halves of earlier ones.
    pub signing_key: String,
    /// It signs what extension servers know this server by. With it, the server also has a
    /// certificate for kubelets.
    pub front_proxy: Option<Authority>,
}

impl ClusterKeys {
    /// The least that a server needs.
    pub fn generate() -> Result<ClusterKeys, String> {
        Ok(ClusterKeys {
            authority: Authority::generate()?,
            signing_key: PrivateKey::generate_pem()?,
            front_proxy: None,
        })
    }

    /// What clients should check the serving certificate against, in PEM.
    pub fn root_ca(&self, options: &Options) -> Result<String, String> {
        // `--root-ca-file` alone is for pods: it did not sign the certificate that is made here.
        let given = options
            .root_ca()?
            .filter(|_| options.tls.tls_cert_file.is_some());
        Ok(given.unwrap_or_else(|| self.authority.pair.certificate.clone()))
    }

    pub(crate) fn credentials(&self, options: &Options) -> Result<Credentials, String> {
        if options.tls.tls_cert_file.is_some() && !options.tls.tls_san.is_empty() {
            return Err("--tls-san cannot add names to the certificate of --tls-cert-file".into());
        }
        let roots = |authority: &Authority| Roots::from_pem(authority.pair.certificate.as_bytes());
        let mut callers = Callers::default();
        if let Some(front_proxy) = &self.front_proxy {
            callers.to_kubelets = Some(self.authority.identity(kubelet_client(), YEAR)?);
            callers.to_extensions = Some(front_proxy.identity(front_proxy_client(), YEAR)?);
        }
        Ok(Credentials {
            serving: Some(self.authority.identity(serving(options)?, YEAR)?),
            root_ca: Some(self.root_ca(options)?),
            clients: Generated {
                client_authority: Some(roots(&self.authority)?),
                proxy_authority: self.front_proxy.as_ref().map(roots).transpose()?,
                signing_key: Some(self.signing_key.as_str().into()),
                ..Generated::default()
            },
            callers,
            signer: Some(self.authority.signer().clone()),
        })
    }
}

/// What a serving certificate of the server's own making says.
pub fn serving(options: &Options) -> Result<Holder, String> {
    let own = [
        options.serving.bind_address,
        options.advertised_address().ok(),
        options.services.cluster_address(),
        Some(IpAddr::from(Ipv4Addr::LOCALHOST)),
        Some(Ipv6Addr::LOCALHOST.into()),
    ];
    let addresses = own
        .into_iter()
        .flatten()
        .filter(|address| !address.is_unspecified());
    let external = options.serving.external_hostname.as_str();
    // That flag may have a port, for the URLs that it is used in.
    let external = external
        .parse::<http::uri::Authority>()
        .map_or(external.into(), |it| {
            it.host().trim_matches(['[', ']']).to_owned()
        });
    let names = HOSTS
        .map(String::from)
        .into_iter()
        .chain([external])
        .chain(options.tls.tls_san.clone());
    let names = names
        .filter(|name| !name.is_empty())
        .chain(addresses.map(|address| address.to_string()));
    pki::server(names).map_err(|problem| format!("--tls-san or --external-hostname: {problem}"))
}

/// Who the server is to kubelets. It is in no group: whoever can point a Node at another address
/// can have requests sent there under this name.
pub fn kubelet_client() -> Holder {
    pki::client("pintle:kubelet-client", [])
}

/// Who the server is to extension servers.
pub fn front_proxy_client() -> Holder {
    pki::client("front-proxy-client", [])
}
