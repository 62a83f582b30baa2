//! Lets kubelets join a running server by a bootstrap token.

use std::time::Duration;

use pintle_local::ClusterKeys;
use pintle_net::{Client, ClientOptions, Endpoint, Identity, Reloaded, Trust};
use pintle_value::time::Time;
use pintle_value::{Value, json, value};

use crate::Outcome;

const PATIENCE: Duration = Duration::from_secs(30);
const GROUP: &str = "system:bootstrappers:pintle";
/// Each binding's name, group and role.
const BINDINGS: [(&str, &str, &str); 3] = [
    ("pintle:kubelets-ask", GROUP, "system:node-bootstrapper"),
    (
        "pintle:kubelets-join",
        GROUP,
        "system:certificates.k8s.io:certificatesigningrequests:nodeclient",
    ),
    (
        "pintle:kubelets-renew",
        "system:nodes",
        "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient",
    ),
];

/// Makes a token, and the bindings by which its holders get nodes' certificates and renew them.
pub(crate) async fn admit(
    keys: &ClusterKeys,
    url: &str,
    root_ca: &str,
    lifetime: Duration,
) -> Outcome<String> {
    let admin = keys.administrator()?;
    let client = Client::new(ClientOptions {
        trust: Trust::from_bundle(root_ca.as_bytes())?,
        identity: Some(Reloaded::fixed(Identity::from_pem(
            admin.certificate.as_bytes(),
            admin.key.as_bytes(),
        )?)),
        ..ClientOptions::default()
    });
    let (endpoint, _) = Endpoint::from_url(url)?;
    let create = async |path: &str, object: Value, may_exist: bool| -> Outcome {
        let reply = client
            .post_json(
                &endpoint,
                path.parse()?,
                object.to_string().into(),
                PATIENCE,
            )
            .await;
        let reply = reply.map_err(|error| {
            format!("--bootstrap needs the server to be running at {url}: {error}")
        })?;
        if reply.is_success() || (may_exist && reply.status == 409) {
            return Ok(());
        }
        let status = json::parse(&reply.body).unwrap_or_default();
        Err(format!(
            "the server answered {}: {}",
            reply.status,
            status["message"].text()
        )
        .into())
    };
    for (name, group, role) in BINDINGS {
        let binding = value!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "Group", "name": group}],
        });
        create(
            "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            binding,
            true,
        )
        .await?;
    }
    let (id, password) = (random_text(6)?, random_text(16)?);
    let end = Time::now().add_seconds(lifetime.as_secs().try_into()?);
    let secret = value!({
        "metadata": {"name": format!("bootstrap-token-{id}")},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {
            "token-id": &*id,
            "token-secret": &*password,
            "expiration": end.to_rfc3339(),
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": GROUP,
        },
    });
    create("/api/v1/namespaces/kube-system/secrets", secret, false).await?;
    Ok(format!("{id}.{password}"))
}

/// Of 32 characters, so that each is as likely as another.
fn random_text(length: usize) -> Outcome<String> {
    let mut bytes = vec![0; length];
    pintle_crypto::fill_random(&mut bytes).ok_or("the system has no random numbers")?;
    let character =
        |byte: u8| char::from(b"abcdefghijkmnpqrstuvwxyz23456789"[usize::from(byte % 32)]);
    Ok(bytes.into_iter().map(character).collect())
}
