//! A server for one test.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use http::Method;
use pintle_local::{Admin, Local, manifests};
use pintle_server::FAULTS_PATH;
use pintle_value::{Value, json};
use tempfile::NamedTempFile;

use crate::error::Error;
use crate::fault::Fault;
use crate::kube_client::Connector;

/// An API server with a store of its own, in memory. It runs on the runtime that starts it, listens
/// on a free port of 127.0.0.1, and stops when it is dropped.
///
/// It enforces RBAC. It collects garbage and empties deleted namespaces, and runs workloads only
/// with [`Builder::simulate`].
/// The crate's front page has an example.
pub struct TestServer {
    local: Local,
    connector: Connector,
    kubeconfig: OnceLock<NamedTempFile>,
}

impl TestServer {
    /// Starts a server with the defaults.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), pintle::Error> {
    /// let (one, two) = (pintle::TestServer::start().await?, pintle::TestServer::start().await?);
    /// assert_ne!(one.url(), two.url());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn start() -> Result<TestServer, Error> {
        TestServer::builder().start().await
    }

    /// Begins to describe a server with CRDs, flags or no housekeeping. [`Builder`] has an example.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A client for the administrator, whose default namespace is `default`. Call it within a tokio runtime.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let server = pintle::TestServer::start().await?;
    /// assert_eq!(server.client().apiserver_version().await?.minor, "36");
    /// # Ok(())
    /// # }
    /// ```
    pub fn client(&self) -> kube::Client {
        kube::Client::new(self.connector.clone(), "default")
    }

    /// A client that acts as another user, with just the permissions that RBAC gives them. A service
    /// account is `system:serviceaccount:NAMESPACE:NAME`.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Secret;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), pintle::Error> {
    /// let server = pintle::TestServer::start().await?;
    /// let secrets = kube::Api::<Secret>::default_namespaced(server.client_as("alice", &["dev"])?);
    /// assert!(secrets.list(&Default::default()).await.unwrap_err().to_string().contains("forbidden"));
    /// # Ok(())
    /// # }
    /// ```
    pub fn client_as(&self, user: &str, groups: &[&str]) -> Result<kube::Client, Error> {
        Ok(kube::Client::new(
            self.connector.impersonating(user, groups)?,
            "default",
        ))
    }

    /// Where it listens.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), pintle::Error> {
    /// assert!(pintle::TestServer::start().await?.url().starts_with("https://127.0.0.1:"));
    /// # Ok(())
    /// # }
    /// ```
    pub fn url(&self) -> String {
        self.local.url()
    }

    /// The administrator's kubeconfig, for child processes, in a file that goes with the server.
    /// On a single-threaded runtime, wait for the child asynchronously, or the server cannot answer it.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let server = pintle::TestServer::start().await?;
    /// let mut kubectl = std::process::Command::new("kubectl");
    /// kubectl.env("KUBECONFIG", server.kubeconfig()?);
    /// assert!(std::fs::read_to_string(server.kubeconfig()?)?.contains(&server.url()));
    /// # Ok(())
    /// # }
    /// ```
    pub fn kubeconfig(&self) -> std::io::Result<&Path> {
        if let Some(file) = self.kubeconfig.get() {
            return Ok(file.path());
        }
        let mut file = NamedTempFile::with_prefix("pintle-kubeconfig-")?;
        file.write_all(self.local.login().to_kubeconfig().as_bytes())?;
        Ok(self.kubeconfig.get_or_init(|| file).path())
    }

    /// Makes some of the requests that follow fail. [`Fault`] has an example.
    pub async fn inject(&self, fault: Fault) -> Result<(), Error> {
        self.faults(Method::POST, &fault.0).await.map(drop)
    }

    /// How many requests the injected faults have befallen.
    pub async fn faults_fired(&self) -> Result<u64, Error> {
        let listed = self.faults(Method::GET, &Value::Null).await?;
        let counts = listed["faults"]
            .items()
            .iter()
            .filter_map(|fault| fault["fired"].as_i64());
        Ok(counts.map(i64::unsigned_abs).sum())
    }

    /// Forgets the injected faults.
    pub async fn clear_faults(&self) -> Result<(), Error> {
        self.faults(Method::DELETE, &Value::Null).await.map(drop)
    }

    async fn faults(&self, method: Method, body: &Value) -> Result<Value, Error> {
        self.connector
            .admin
            .request(method, FAULTS_PATH, body)
            .await
            .map_err(Error::new)
    }
}

impl fmt::Debug for TestServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TestServer")
            .field("url", &self.url())
            .finish_non_exhaustive()
    }
}

/// Describes a [`TestServer`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let widgets = serde_json::json!({
///     "metadata": {"name": "widgets.example.com"},
///     "spec": {
///         "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
///         "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
///     },
/// });
/// # let folder = tempfile::tempdir()?;
/// # let crd_folder = folder.path();
/// let server = pintle::TestServer::builder()
///     .crd(&widgets)
///     .crd_path(crd_folder)
///     .flag("--disable-admission-plugins=ServiceAccount")
///     .housekeeping(false)
///     .start()
///     .await?;
/// assert_eq!(server.client().list_api_group_resources("example.com/v1").await?.resources[0].kind, "Widget");
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Builder {
    flags: Vec<String>,
    definitions: Vec<Source>,
    manifests: Vec<PathBuf>,
}

#[derive(Debug)]
enum Source {
    Json(Result<Vec<u8>, serde_json::Error>),
    Path(PathBuf),
}

impl Builder {
    /// Installs a CustomResourceDefinition, such as `Widget::crd()`. Its kind works as soon as the server has started.
    pub fn crd(mut self, definition: &impl serde::Serialize) -> Builder {
        self.definitions
            .push(Source::Json(serde_json::to_vec(definition)));
        self
    }

    /// Installs the CustomResourceDefinitions in a YAML or JSON file, or in those of a folder. Other documents are skipped.
    pub fn crd_path(mut self, path: impl Into<PathBuf>) -> Builder {
        self.definitions.push(Source::Path(path.into()));
        self
    }

    /// Applies all the objects in a YAML or JSON file, or in those of a folder, after the definitions.
    pub fn manifest_path(mut self, path: impl Into<PathBuf>) -> Builder {
        self.manifests.push(path.into());
        self
    }

    /// Gives the server this many ready nodes, a scheduler and the workload controllers. No container runs.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Node;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let server = pintle::TestServer::builder().simulate(2).start().await?;
    /// assert!(kube::Api::<Node>::all(server.client()).get_opt("node-2").await?.is_some());
    /// # Ok(())
    /// # }
    /// ```
    pub fn simulate(self, nodes: u32) -> Builder {
        self.flag(format!("--simulate={nodes}"))
    }

    /// Sets one of the server's flags, written as `--name=value`.
    pub fn flag(mut self, flag: impl Into<String>) -> Builder {
        self.flags.push(flag.into());
        self
    }

    /// Turns the built-in controllers on or off. They are on by default; turn them off to run a real controller manager.
    pub fn housekeeping(self, is_on: bool) -> Builder {
        self.flag(format!("--housekeeping={is_on}"))
    }

    /// Starts the server, installs the definitions and applies the manifests.
    pub async fn start(self) -> Result<TestServer, Error> {
        let local = Local::scratch(&self.flags).await.map_err(Error::new)?;
        let admin = Admin::of(&local).map_err(Error::new)?;
        for source in self.definitions {
            for definition in source.read()? {
                let refused = |problem| {
                    Error::new(format_args!(
                        "the CRD {:?} was refused: {problem}",
                        definition.name()
                    ))
                };
                admin.install(&definition).await.map_err(refused)?;
            }
        }
        let objects: Result<Vec<_>, _> = self
            .manifests
            .iter()
            .map(|path| manifests::read(path))
            .collect();
        admin
            .load(objects.map_err(Error::new)?.concat())
            .await
            .map_err(Error::new)?;
        Ok(TestServer {
            connector: Connector::new(admin),
            local,
            kubeconfig: OnceLock::new(),
        })
    }
}

impl Source {
    fn read(self) -> Result<Vec<Value>, Error> {
        let path = match self {
            Source::Json(text) => {
                return Ok(vec![
                    json::parse(&text.map_err(Error::new)?).map_err(Error::new)?,
                ]);
            }
            Source::Path(path) => path,
        };
        let mut definitions = manifests::read(&path).map_err(Error::new)?;
        definitions.retain(|document| document.kind() == "CustomResourceDefinition");
        if definitions.is_empty() && !path.is_dir() {
            return Err(Error::new(format_args!(
                "{}: it holds no CustomResourceDefinition",
                path.display()
            )));
        }
        Ok(definitions)
    }
}
