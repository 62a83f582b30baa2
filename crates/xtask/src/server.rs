//! A server under measurement: pintle, or kube-apiserver with its etcd.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use tempfile::TempDir;

use crate::Outcome;
use crate::api::{Api, JSON, tokens};

const START_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const TICKS_PER_SECOND: f64 = 100.0;

/// What to run.
pub(crate) struct Programs {
    pub server: PathBuf,
    /// Without one, the server is pintle on its embedded store.
    pub etcd: Option<PathBuf>,
}

impl Programs {
    pub fn embedded(server: PathBuf) -> Programs {
        Programs { server, etcd: None }
    }
}

/// Its processes are killed when it is dropped.
pub(crate) struct Server {
    programs: Programs,
    folder: TempDir,
    pub certificate: CertificateDer<'static>,
    /// The server's, and etcd's client and peer ports.
    ports: [u16; 3],
    children: Vec<Child>,
    /// A command that runs the programs, such as a profiler.
    pub launcher: Vec<String>,
    /// More flags for the server.
    pub flags: &'static str,
}

impl Server {
    /// So many `nodes` get tokens.
    pub fn new(programs: Programs, nodes: usize) -> Outcome<Server> {
        let folder = tempfile::tempdir()?;
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()])?.self_signed(&key)?;
        fs::write(folder.path().join("tokens.csv"), tokens(nodes))?;
        fs::write(folder.path().join("server.crt"), certificate.pem())?;
        fs::write(folder.path().join("server.key"), key.serialize_pem())?;
        let [first, second, third] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0"));
        let ports = [first?, second?, third?]
            .map(|socket| socket.local_addr().map_or(0, |address| address.port()));
        Ok(Server {
            programs,
            folder,
            certificate: certificate.into(),
            ports,
            children: Vec::new(),
            launcher: Vec::new(),
            flags: "",
        })
    }

    pub fn port(&self) -> u16 {
        self.ports[0]
    }

    /// A new connection for the ordinary user.
    pub fn api(&self) -> Api {
        Api::new(self.ports[0], "user")
    }

    /// A new connection for the administrator.
    pub fn admin(&self) -> Api {
        Api::new(self.ports[0], "admin")
    }

    /// The same over HTTP/1.1.
    pub fn admin_over_http1(&self) -> Api {
        Api::over(self.ports[0], "admin", true)
    }

    /// Kills it if it runs, starts it on the same data, and returns the time until it is ready.
    pub async fn start(&mut self) -> Outcome<Duration> {
        self.kill();
        let (began, [port, etcd_port, peer_port]) = (Instant::now(), self.ports);
        let program = self.programs.server.clone();
        let store = match self.programs.etcd.clone() {
            None => "--data-dir=data --quota-backend-bytes=-1".to_owned(),
            Some(etcd) => {
                let url = format!("http://127.0.0.1:{etcd_port}");
                let urls = format!(
                    "--listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls=http://127.0.0.1:{peer_port}"
                );
                self.spawn(
                    &etcd,
                    &format!(
                        "--data-dir=data --heartbeat-interval=10 --election-timeout=100 {urls}"
                    ),
                )?;
                format!("--etcd-servers={url}")
            }
        };
        // Flow control is on, with so many seats that nothing queues.
        let flags = "--bind-address=127.0.0.1 --advertise-address=192.0.2.1 --tls-cert-file=server.crt --tls-private-key-file=server.key \
                     --token-auth-file=tokens.csv --authorization-mode=Node,RBAC --service-cluster-ip-range=10.96.0.0/12 \
                     --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=server.crt \
                     --service-account-signing-key-file=server.key --max-requests-inflight=40000 --max-mutating-requests-inflight=20000";
        self.spawn(
            &program,
            &format!("{flags} --secure-port={port} {store} {}", self.flags),
        )?;
        self.poll(&self.admin(), "/readyz").await?;
        Ok(began.elapsed())
    }

    /// Starts pintle afresh, in memory, with a simulated cluster.
    pub async fn simulate(&mut self, nodes: usize) -> Outcome {
        self.kill();
        let (program, port) = (self.programs.server.clone(), self.ports[0]);
        let flags = "up --in-memory --data-dir=scratch --token-auth-file=tokens.csv";
        self.spawn(
            &program,
            &format!("{flags} --secure-port={port} --simulate={nodes}"),
        )?;
        self.poll(&self.admin(), "/readyz").await
    }

    /// Starts it on empty data, lets the user in, makes room for so many pods, and returns the time until it was ready.
    pub async fn start_afresh(&mut self, pods: usize) -> Outcome<Duration> {
        let time = self.start().await?;
        let admin = self.admin();
        self.poll(&admin, "/api/v1/namespaces/default").await?;
        admin.prepare(pods).await?;
        self.poll(&self.api(), "/api/v1/namespaces/kube-node-lease")
            .await
            .map(|()| time)
    }

    fn spawn(&mut self, program: &Path, flags: &str) -> Outcome {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.folder.path().join("log"))?;
        let mut words = Vec::from_iter(self.launcher.iter().map(PathBuf::from));
        words.push(std::path::absolute(program)?);
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .args(flags.split_whitespace())
            .current_dir(&self.folder)
            .stdout(log.try_clone()?)
            .stderr(log);
        self.children.push(
            command
                .spawn()
                .map_err(|error| format!("{}: {error}", program.display()))?,
        );
        Ok(())
    }

    /// Another program's readiness can only be polled for.
    async fn poll(&mut self, api: &Api, path: &str) -> Outcome {
        let began = Instant::now();
        while let Err(error) = api.get(path, JSON).await {
            if began.elapsed() > START_TIMEOUT
                || self
                    .children
                    .iter_mut()
                    .any(|child| !matches!(child.try_wait(), Ok(None)))
            {
                return Err(format!(
                    "{error}\n{}",
                    fs::read_to_string(self.folder.path().join("log"))?
                )
                .into());
            }
            tokio::time::sleep(POLL_INTERVAL.max(began.elapsed() / 50)).await;
        }
        Ok(())
    }

    /// The process id of the API server.
    pub fn pid(&self) -> Option<u32> {
        self.children.last().map(Child::id)
    }

    pub fn kill(&mut self) {
        for mut child in self.children.drain(..) {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    fn total(&self, file: &str, read: impl Fn(&str) -> Option<f64>) -> f64 {
        self.children
            .iter()
            .filter_map(|child| {
                read(&fs::read_to_string(format!("/proc/{}/{file}", child.id())).ok()?)
            })
            .sum()
    }

    /// The CPU time of all its processes, in milliseconds.
    pub fn cpu_ms(&self) -> f64 {
        let ticks = |stat: &str| {
            stat.rsplit_once(')')?
                .1
                .split_whitespace()
                .skip(11)
                .take(2)
                .map(|ticks| ticks.parse::<f64>().ok())
                .sum()
        };
        self.total("stat", ticks) / TICKS_PER_SECOND * 1e3
    }

    /// Their resident memory, in MiB.
    pub fn memory_mib(&self) -> f64 {
        self.status_mib("VmRSS:")
    }

    /// The most that it has been since the start.
    pub fn peak_memory_mib(&self) -> f64 {
        self.status_mib("VmHWM:")
    }

    fn status_mib(&self, field: &str) -> f64 {
        self.total("status", |status| {
            status
                .split_once(field)?
                .1
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        }) / 1024.0
    }

    /// The size of the embedded store, in MiB.
    pub fn disk_mib(&self) -> Outcome<f64> {
        let bytes = self
            .folder
            .path()
            .join("data")
            .read_dir()?
            .map(|entry| Ok(entry?.metadata()?.len()))
            .sum::<Outcome<u64>>()?;
        Ok(bytes as f64 / f64::from(1 << 20))
    }

    /// Its CPU milliseconds for each of the `count` operations that `work` makes, and what that returns.
    pub async fn cost<T>(
        &self,
        count: usize,
        work: impl Future<Output = Outcome<T>>,
    ) -> Outcome<(f64, T)> {
        let before = self.cpu_ms();
        work.await
            .map(|result| ((self.cpu_ms() - before) / count as f64, result))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
