//! Several servers on one etcd, over mutual TLS. They are ignored unless asked for: they need `etcd`,
//! and some `kube-apiserver`, on the `PATH` or named by `PINTLE_TEST_ETCD` and `PINTLE_TEST_KUBE_APISERVER`.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use pintle_net::{Client, ClientOptions, Endpoint, Trust};
use pintle_value::{Value, json, value};
use tempfile::TempDir;

use crate::support::{MAPS, PATIENCE, Running, eventually, pintle_in, printed};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn free_ports(count: usize) -> Vec<u16> {
    let sockets: Vec<_> = (0..count)
        .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
        .collect();
    sockets
        .iter()
        .map(|socket| socket.local_addr().unwrap().port())
        .collect()
}

pub struct Cluster {
    members: Vec<Process>,
    urls: String,
    folder: TempDir,
}

impl Cluster {
    /// One self-signed certificate is everyone's identity and everyone's authority.
    pub fn start(size: usize) -> Cluster {
        let folder = tempfile::tempdir().unwrap();
        let pair = rcgen::generate_simple_self_signed([
            "127.0.0.1".into(),
            "kubernetes.default.svc".into(),
        ])
        .unwrap();
        for (name, text) in [
            ("tls.crt", pair.cert.pem()),
            ("tls.key", pair.signing_key.serialize_pem()),
            ("tokens", "t,admin,1,system:masters\nu,nobody,2".into()),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let ports = free_ports(2 * size);
        let client = |n: usize| format!("https://127.0.0.1:{}", ports[n]);
        let peer = |n: usize| format!("http://127.0.0.1:{}", ports[size + n]);
        let peers = (0..size)
            .map(|n| format!("m{n}={}", peer(n)))
            .collect::<Vec<_>>()
            .join(",");
        let mut cluster = Cluster {
            members: Vec::new(),
            urls: (0..size).map(client).collect::<Vec<_>>().join(","),
            folder,
        };
        let named = std::env::var_os("PINTLE_TEST_ETCD");
        for (n, client, peer) in (0..size).map(|n| (n, client(n), peer(n))) {
            let flags = format!(
                "--name=m{n} --initial-cluster={peers} --listen-client-urls={client} \
                 --advertise-client-urls={client} --listen-peer-urls={peer} \
                 --initial-advertise-peer-urls={peer} --cert-file=tls.crt --key-file=tls.key \
                 --trusted-ca-file=tls.crt --client-cert-auth"
            );
            let member = cluster.spawn(named.as_deref().unwrap_or("etcd".as_ref()), &flags);
            cluster.members.push(member.expect("etcd is installed"));
        }
        cluster
    }

    fn spawn(&self, program: &OsStr, flags: &str) -> std::io::Result<Process> {
        let mut command = Command::new(program);
        command
            .args(flags.split_whitespace())
            .current_dir(&self.folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Process)
    }

    /// `$PORT` in the flags stands for the server's.
    pub async fn serve(&self, program: impl AsRef<OsStr>, more_flags: &str) -> Server {
        let port = free_ports(1)[0];
        let flags = format!(
            "--etcd-servers={} --etcd-cafile=tls.crt --etcd-certfile=tls.crt \
             --etcd-keyfile=tls.key --bind-address=127.0.0.1 --secure-port={port} \
             --advertise-address=192.0.2.1 --tls-cert-file=tls.crt \
             --tls-private-key-file=tls.key --token-auth-file=tokens \
             --service-account-issuer=https://example.com --service-account-key-file=tls.crt \
             --service-account-signing-key-file=tls.key {}",
            self.urls,
            more_flags.replace("$PORT", &port.to_string())
        );
        let trust = Trust::from_bundle(&std::fs::read(self.folder.path().join("tls.crt")).unwrap())
            .unwrap();
        let client = Client::new(ClientOptions {
            trust,
            ..ClientOptions::default()
        });
        let server = Server {
            process: self.spawn(program.as_ref(), &flags).unwrap(),
            client,
            endpoint: Endpoint::https("127.0.0.1", port),
        };
        server.until_it_serves("/api/v1/namespaces/default").await;
        server
    }
}

pub struct Server {
    process: Process,
    pub client: Client,
    pub endpoint: Endpoint,
}

impl Server {
    /// The reply, if it is a success.
    pub async fn send(&self, method: &str, path: &str, body: Vec<u8>) -> Option<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("authorization", "Bearer t")
            .body(body.into())
            .unwrap();
        let reply = self
            .client
            .call(&self.endpoint, request, PATIENCE)
            .await
            .ok()
            .filter(|reply| reply.status.is_success())?;
        json::parse(&reply.body).ok()
    }

    async fn create_secret(&self, name: &str) -> Option<Value> {
        self.send(
            "POST",
            SECRETS,
            json::to_vec(&value!({"metadata": {"name": name}, "stringData": {"k": name}})),
        )
        .await
    }

    /// Another process's state can only be polled for.
    pub async fn until_it_serves(&self, path: &str) -> Value {
        let polling = async {
            let mut ticks = tokio::time::interval(std::time::Duration::from_millis(20));
            loop {
                ticks.tick().await;
                if let Some(reply) = self.send("GET", path, Vec::new()).await {
                    return reply;
                }
            }
        };
        tokio::time::timeout(PATIENCE, polling)
            .await
            .unwrap_or_else(|_| panic!("{path} was never served"))
    }
}

pub const PINTLE: &str = env!("CARGO_BIN_EXE_pintle");

#[tokio::test]
#[ignore = "needs etcd"]
async fn killing_a_member_and_a_server_under_writes_loses_nothing() {
    let mut cluster = Cluster::start(3);
    let survivor = cluster.serve(PINTLE, "").await;
    let doomed = cluster.serve(PINTLE, "").await;
    let mut acknowledged = Vec::new();
    let doomed_id = doomed.process.0.id();
    for round in 0..30 {
        let servers = [&survivor, &doomed];
        let writes = (0..8).map(async |n| {
            servers[n % 2]
                .create_secret(&format!("s-{round}-{n}"))
                .await
        });
        let fault = async {
            match round {
                10 => drop(cluster.members.remove(0)),
                20 => assert!(
                    Command::new("sh")
                        .args(["-c", &format!("kill -KILL {doomed_id}")])
                        .status()
                        .unwrap()
                        .success()
                ),
                _ => {}
            }
        };
        let (replies, ()) = tokio::join!(futures_util::future::join_all(writes), fault);
        acknowledged.extend(replies.into_iter().flatten());
        survivor.until_it_serves(SECRETS).await;
    }
    assert!(
        acknowledged
            .iter()
            .any(|secret| secret.name().starts_with("s-29-")),
        "writes never resumed"
    );
    for server in [&survivor, &cluster.serve(PINTLE, "").await] {
        let stored = server.until_it_serves(SECRETS).await;
        for secret in &acknowledged {
            assert!(
                stored["items"]
                    .items()
                    .iter()
                    .any(|item| item.metadata() == secret.metadata()),
                "{} is lost",
                secret.name()
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs etcd and kube-apiserver"]
async fn kube_apiserver_and_pintle_read_each_others_encrypted_secrets() {
    let reference =
        std::env::var_os("PINTLE_TEST_KUBE_APISERVER").unwrap_or("kube-apiserver".into());
    for provider in ["aescbc", "aesgcm", "secretbox"] {
        let cluster = Cluster::start(1);
        // Without `identity`, neither server could read a Secret that the other had left in the clear.
        let keys = value!({"keys": [{"name": "k", "secret": format!("{}=", "A".repeat(43))}]});
        let resources = value!([{"resources": ["secrets"], "providers": [{(provider): keys}]}]);
        let config = value!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": resources,
        });
        std::fs::write(
            cluster.folder.path().join("encryption.json"),
            json::to_vec(&config),
        )
        .unwrap();
        let flag = "--encryption-provider-config=encryption.json";
        let own = cluster.serve(PINTLE, flag).await;
        let upstream = cluster.serve(&reference, flag).await;
        for (name, writer, reader) in [
            ("from-pintle", &own, &upstream),
            ("from-upstream", &upstream, &own),
        ] {
            let written = writer.create_secret(name).await.unwrap();
            assert_eq!(
                reader.until_it_serves(&format!("{SECRETS}/{name}")).await,
                written,
                "{provider}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs etcd and kube-apiserver"]
async fn kube_apiserver_takes_over_with_the_command_line_that_migrate_prints() {
    let (cluster, port) = (Cluster::start(1), free_ports(1)[0]);
    let run = |words: &str| pintle_in(cluster.folder.path(), words);
    let server = Running::start(&mut run(&format!(
        "up --secure-port={port} --backup-dir=backups --quota-backend-bytes=-1"
    )));
    let created = server
        .send("POST", MAPS, r#"{"metadata": {"name": "a"}}"#)
        .await;
    let account = "/api/v1/namespaces/default/serviceaccounts";
    server
        .send("POST", account, r#"{"metadata": {"name": "a"}}"#)
        .await;
    let token = server
        .send("POST", &format!("{account}/a/token"), "{}")
        .await["status"]["token"]
        .clone();
    let (client, endpoint) = (server.client.clone(), server.endpoint.clone());
    server.stop();

    let etcd = format!(
        "--etcd-servers={} --etcd-cafile=tls.crt --etcd-certfile=tls.crt --etcd-keyfile=tls.key",
        cluster.urls
    );
    let text = printed(&mut run(&format!("migrate --to=etcd {etcd}")));
    let flags = text
        .split_once("\nkube-apiserver \\")
        .unwrap()
        .1
        .replace('\\', "");
    let reference =
        std::env::var_os("PINTLE_TEST_KUBE_APISERVER").unwrap_or("kube-apiserver".into());
    let mut process = cluster.spawn(&reference, &flags).unwrap();
    let send = async |method: &str, path: &str, body: Value| {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .body(body.to_string().into());
        let reply = client.call(&endpoint, request.unwrap(), PATIENCE).await;
        reply
            .ok()
            .and_then(|reply| json::parse(&reply.body).ok())
            .unwrap_or_default()
    };
    let review = value!({"spec": {"token": token}});
    eventually(async || {
        assert_eq!(process.0.try_wait().unwrap(), None, "{flags}");
        let reviewed = send(
            "POST",
            "/apis/authentication.k8s.io/v1/tokenreviews",
            review.clone(),
        )
        .await;
        reviewed["status"]["authenticated"].as_bool() == Some(true)
    })
    .await;
    assert_eq!(
        send("GET", &format!("{MAPS}/a"), Value::Null).await.uid(),
        created.uid()
    );
}
