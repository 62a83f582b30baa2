//! What the server shows of itself to a webhook on loopback, given a kubeconfig.

use std::time::Duration;

use pintle_kinds::Catalog;
use pintle_net::JsonShape;
use pintle_peers::{Authority, Listen, Peer, Question, answer_json};
use pintle_registry::Registry;
use pintle_value::{Value, value};
use tempfile::TempDir;

use crate::Services;
use crate::caller::{Caller, Credentials};

/// A webhook that answers with the credentials that it was shown. It is also the Service `a/hook`.
struct Webhook {
    folder: TempDir,
    port: u16,
    bundle: String,
    services: Services,
    _peer: Peer,
}

impl Webhook {
    async fn start() -> Webhook {
        let (authority, folder) = (Authority::default(), TempDir::new().unwrap());
        let client = authority.issue(&["server"]);
        std::fs::write(
            folder.path().join("client.pem"),
            client.certificate + &client.key,
        )
        .unwrap();
        std::fs::write(folder.path().join("token"), "filed\n").unwrap();
        let listen = Listen {
            authority: Some(&authority),
            names: &["hook.a.svc"],
            ..Listen::default()
        };
        let peer = listen.serve(|question: Question| async move {
            let shown = match question.headers().get("authorization") {
                Some(header) => header.to_str().unwrap(),
                None if question.headers().contains_key("x-peer-client") => "a certificate",
                None => "nothing",
            };
            answer_json(&value!({"response": {"shown": shown}}))
        });
        let peer = peer.await;
        let port = peer.port;

        let registry =
            Registry::in_memory(Catalog::new(&Default::default()).unwrap().resources()).await;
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
            bundle: authority.bundle(),
            _peer: peer,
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
            .call(&Value::object(), &JsonShape::Any)
            .await
            .map_err(|error| error.to_string())?;
        Ok(shown["shown"].text().into())
    }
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
    assert!(error.contains("exec: apiVersion must be"), "{error}");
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
