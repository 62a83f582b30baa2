//! What the server shows of itself to a webhook on loopback, given a kubeconfig.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::AUTHORIZATION;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use pintle_kinds::Catalog;
use pintle_net::{Identity, Reloaded, TlsOptions, server_config};
use pintle_registry::Registry;
use pintle_value::{Value, value};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::Services;
use crate::caller::{Caller, Credentials};

/// A webhook that answers with the credentials that it was shown. It is also the Service `a/hook`.
struct Webhook {
    folder: TempDir,
    port: u16,
    bundle: String,
    services: Services,
}

impl Webhook {
    async fn start() -> Webhook {
        let names = ["127.0.0.1".into(), "hook.a.svc".into()];
        let made = rcgen::generate_simple_self_signed(names).unwrap();
        let (chain, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("client.pem"), format!("{chain}{key}")).unwrap();
        std::fs::write(folder.path().join("token"), "filed\n").unwrap();
        let port = serve(Identity::from_pem(chain.as_bytes(), key.as_bytes()).unwrap()).await;

        let registry = Registry::in_memory(&Catalog::new(&Default::default()).unwrap()).await;
        let service = value!({
            "metadata": {"namespace": "a", "name": "hook"},
            "spec": {"clusterIP": "127.0.0.1", "ports": [{"port": port}]},
        });
        registry
            .table("", "services")
            .unwrap()
            .set(service)
            .await
            .unwrap();
        Webhook {
            folder,
            port,
            bundle: BASE64_STANDARD.encode(chain),
            services: Services::new(&registry, false).unwrap(),
        }
    }

    fn by_url(&self) -> Value {
        value!({"url": format!("https://127.0.0.1:{}", self.port)})
    }

    fn by_service(&self) -> Value {
        value!({"service": {"namespace": "a", "name": "hook", "port": self.port}})
    }

    /// `PORT` in the kubeconfig stands for the webhook's.
    async fn call(&self, mut config: Value, kubeconfig: &str) -> Result<String, String> {
        let path = self.folder.path().join("kubeconfig");
        std::fs::write(&path, kubeconfig.replace("PORT", &self.port.to_string())).unwrap();
        let settings = value!({"kubeConfigFile": path.to_str().unwrap()});
        config.set("caBundle", &self.bundle);
        let caller = Caller::new(
            &config,
            self.services.clone(),
            Credentials::from_settings(&settings)?,
            Duration::from_secs(60),
        );
        let shown = caller
            .call(&Value::object())
            .await
            .map_err(|error| error.to_string())?;
        Ok(shown.text().into())
    }
}

async fn serve(identity: Identity) -> u16 {
    let mut config =
        server_config(&TlsOptions::default(), Reloaded::fixed(identity), true).unwrap();
    config.alpn_protocols.clear();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = acceptor.accept(stream).await.unwrap();
            let has_certificate = stream.get_ref().1.peer_certificates().is_some();
            let service = hyper::service::service_fn(move |request: Request<Incoming>| {
                let shown = match request.headers().get(AUTHORIZATION) {
                    Some(header) => header.to_str().unwrap(),
                    None if has_certificate => "a certificate",
                    None => "nothing",
                };
                let reply = Response::new(Value::from(shown).to_string());
                std::future::ready(Ok::<_, Infallible>(reply))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    port
}

#[tokio::test]
async fn each_sort_of_credential_reaches_the_webhook() {
    let webhook = Webhook::start().await;
    for (user, expected) in [
        ("token: secret", "Bearer secret"),
        ("tokenFile: token", "Bearer filed"),
        ("username: a, password: b", "Basic YTpi"),
        (
            "client-certificate: client.pem, client-key: client.pem",
            "a certificate",
        ),
    ] {
        let kubeconfig = format!("users: [{{name: '127.0.0.1:PORT', user: {{{user}}}}}]");
        let shown = webhook.call(webhook.by_url(), &kubeconfig).await;
        assert_eq!(shown.as_deref(), Ok(expected));
    }
}

#[tokio::test]
async fn a_webhook_gets_only_the_closest_users_credentials() {
    let webhook = Webhook::start().await;
    let context = "current-context: c, contexts: [{name: c, context: {user: current}}]";
    for (names, expected) in [
        ("* *.a.svc:PORT hook.a.svc:PORT", "Bearer 2"),
        ("* *.svc:PORT *.a.svc:PORT", "Bearer 2"),
        ("current *", "Bearer 1"),
        ("other.a.svc:PORT current", "Bearer 1"),
        ("hook.a.svc *.b.svc:PORT 127.0.0.1:PORT", "nothing"),
    ] {
        let user = |(token, name)| format!("{{name: '{name}', user: {{token: '{token}'}}}}");
        let users = Vec::from_iter(names.split(' ').enumerate().map(user)).join(", ");
        let kubeconfig = format!("{{{context}, users: [{users}]}}");
        let shown = webhook.call(webhook.by_service(), &kubeconfig).await;
        assert_eq!(shown.as_deref(), Ok(expected), "{names}");
    }
}

#[tokio::test]
async fn credentials_that_cannot_be_used_fail_the_call() {
    let webhook = Webhook::start().await;
    let kubeconfig = "users: [{name: '*', user: {exec: {command: login}}}]";
    let error = webhook
        .call(webhook.by_url(), kubeconfig)
        .await
        .unwrap_err();
    assert!(error.contains("exec is not supported"), "{error}");
}

#[test]
fn a_mistake_in_the_settings_stops_the_start() {
    for (settings, expected) in [
        (
            value!({"kubeConfigFile": "relative"}),
            "must be an absolute path",
        ),
        (
            value!({"kubeconfigFile": "/a"}),
            "unknown field \"kubeconfigFile\"",
        ),
    ] {
        let error = Credentials::from_settings(&settings).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}
