//! A server for one test.

use std::fmt::{self, Display};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use pintle_server::Options;
use pintle_value::{Value, json, yaml};
use tempfile::NamedTempFile;

use crate::kube_client::Connector;
use pintle_local::{ClusterKeys, Local, default_flags};

/// Why a test server could not be set up. Its text names the flag, file or definition at fault.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let error = pintle::TestServer::builder().flag("--colour=red").start().await.unwrap_err();
/// assert!(error.to_string().contains("--colour"));
/// # }
/// ```
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(problem: impl Display) -> Error {
        Error(problem.to_string())
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// An API server with a store of its own, in memory. It runs on the runtime that starts it, listens
/// on a free port of 127.0.0.1, and stops when it is dropped.
///
/// It enforces RBAC. It collects garbage and empties deleted namespaces, but runs no workloads.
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
    /// assert_eq!(server.client().apiserver_version().await?.minor, "34");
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

    /// Sets one of the server's flags, written as `--name=value`.
    pub fn flag(mut self, flag: impl Into<String>) -> Builder {
        self.flags.push(flag.into());
        self
    }

    /// Turns the built-in controllers on or off. They are on by default; turn them off to run a real controller manager.
    pub fn housekeeping(self, is_on: bool) -> Builder {
        self.flag(format!("--housekeeping={is_on}"))
    }

    /// Starts the server, and installs the definitions.
    pub async fn start(self) -> Result<TestServer, Error> {
        let mut options = Options::default();
        pintle_flags::parse(
            &mut options,
            &[default_flags(), vec!["--secure-port=0".into()]].concat(),
        )
        .map_err(Error::new)?;
        if let Some(stray) = pintle_flags::parse(&mut options, &self.flags)
            .map_err(Error::new)?
            .first()
        {
            return Err(Error::new(format_args!(
                "{stray:?} is not a flag; write it as --name=value"
            )));
        }
        options.storage.in_memory |=
            options.storage.data_dir.is_none() && options.storage.etcd_servers.is_empty();
        let keys = ClusterKeys::generate().map_err(Error::new)?;
        let local = Box::pin(Local::start(options, &keys))
            .await
            .map_err(Error::new)?;
        let server = TestServer {
            connector: Connector::new(&local)?,
            local,
            kubeconfig: OnceLock::new(),
        };
        for source in self.definitions {
            for definition in source.read()? {
                let refused = |problem: Error| {
                    Error::new(format_args!(
                        "the CRD {:?} was refused: {problem}",
                        definition.name()
                    ))
                };
                server
                    .connector
                    .install(&definition)
                    .await
                    .map_err(refused)?;
            }
        }
        Ok(server)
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
        let at = |path: &Path, problem: &dyn Display| {
            Error::new(format_args!("{}: {problem}", path.display()))
        };
        let mut files = vec![path.clone()];
        if path.is_dir() {
            let entries = path
                .read_dir()
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            files = entries.map_err(|error| at(&path, &error))?;
            files.retain(|file| {
                file.extension().is_some_and(|ending| {
                    ["yaml", "yml", "json"].iter().any(|known| ending == *known)
                })
            });
            files.sort();
        }
        let mut definitions = Vec::new();
        for file in files {
            let text = std::fs::read(&file).map_err(|error| at(&file, &error))?;
            let documents = yaml::parse_all(&text).map_err(|error| at(&file, &error))?;
            definitions.extend(
                documents
                    .into_iter()
                    .filter(|document| document.kind() == "CustomResourceDefinition"),
            );
        }
        if definitions.is_empty() && !path.is_dir() {
            Err(at(&path, &"it holds no CustomResourceDefinition"))
        } else {
            Ok(definitions)
        }
    }
}
