//! Kubeconfig files, as they describe webhooks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pintle_value::{Value, value};

use crate::callee::Callee;
use crate::client::{Client, ClientOptions};
use crate::config_file::read_config;
use crate::dial::{Proxy, Tunnel};
use crate::endpoint::Endpoint;
use crate::error::ConfigError;
use crate::exec::{ExecPlugin, secret_header};
use crate::reload::Reloaded;
use crate::shape::JsonShape::{self, Any, Flag, List, Map, Object, Text};
use crate::tls::{Identity, Roots, Trust};

/// A field of another type would read as absent, and a call would go without its proxy or its key.
const KUBECONFIG: JsonShape = Object(&[
    ("current-context", Text),
    (
        "contexts",
        List(&Object(&[
            ("name", Text),
            ("context", Object(&[("cluster", Text), ("user", Text)])),
        ])),
    ),
    (
        "clusters",
        List(&Object(&[("name", Text), ("cluster", CLUSTER)])),
    ),
    ("users", List(&Object(&[("name", Text), ("user", USER)]))),
]);
const CLUSTER: JsonShape = Object(&[
    ("server", Text),
    ("tls-server-name", Text),
    ("proxy-url", Text),
    ("certificate-authority", Text),
    ("certificate-authority-data", Text),
    ("insecure-skip-tls-verify", Flag),
]);
const USER: JsonShape = Object(&[
    ("client-certificate", Text),
    ("client-certificate-data", Text),
    ("client-key", Text),
    ("client-key-data", Text),
    ("token", Text),
    ("tokenFile", Text),
    ("username", Text),
    ("password", Text),
    ("as", Text),
    ("as-uid", Text),
    ("as-groups", List(&Text)),
    ("as-user-extra", Map(&List(&Text))),
    ("exec", Map(&Any)),
]);

/// A kubeconfig file. Relative paths in it start from its folder.
#[derive(Clone)]
pub struct Kubeconfig {
    path: PathBuf,
    config: Value,
}

impl Kubeconfig {
    /// Reads the file.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let config = read_config(path)?;
        KUBECONFIG
            .check(&config)
            .map_err(|problem| ConfigError::in_file(path, problem))?;
        Ok(Self {
            path: path.into(),
            config,
        })
    }

    /// The server and user of the current context.
    pub fn current(&self) -> Result<Callee, ConfigError> {
        self.current_through(None)
    }

    /// The same, called through a tunnel if there is one.
    pub fn current_through(&self, tunnel: Option<Tunnel>) -> Result<Callee, ConfigError> {
        self.remote(tunnel)
            .map_err(|problem| ConfigError::in_file(&self.path, problem))
    }

    /// The certificate and token of the user with this name, if there is one. Its trust is the default.
    pub fn user(&self, name: &str) -> Result<Option<ClientOptions>, ConfigError> {
        let options = self
            .entry("users", "user", name)
            .map(|user| self.credentials(user, &Value::Null))
            .transpose();
        options.map_err(|problem| {
            ConfigError::in_file(&self.path, format_args!("user {name:?}: {problem}"))
        })
    }

    /// The name of the current context's user.
    pub fn current_user(&self) -> Option<&str> {
        self.entry("contexts", "context", self.config["current-context"].text())?["user"].as_str()
    }

    fn entry(&self, list: &str, field: &str, name: &str) -> Option<&Value> {
        self.config[list]
            .items()
            .iter()
            .find(|entry| entry["name"].text() == name)
            .map(|entry| &entry[field])
    }

    fn remote(&self, tunnel: Option<Tunnel>) -> Result<Callee, String> {
        let name = self.config["current-context"].text();
        let context = match self.entry("contexts", "context", name) {
            Some(context) => context,
            // Without a context, the nameless cluster and user apply.
            None if name.is_empty() => &Value::Null,
            None => return Err(format!("current-context: there is no context {name:?}")),
        };
        let name = context["cluster"].text();
        let cluster = self
            .entry("clusters", "cluster", name)
            .ok_or_else(|| format!("there is no cluster {name:?}"))?;
        let proxy = match cluster["proxy-url"].text() {
            "" => Proxy::Environment,
            url => Proxy::from_url(url).map_err(|problem| format!("proxy-url: {problem}"))?,
        };
        let (mut endpoint, path) = Endpoint::from_url(cluster["server"].text())
            .map_err(|error| format!("server: {error}"))?;
        let server_name = cluster["tls-server-name"].text();
        if endpoint.tls_name.is_some() && !server_name.is_empty() {
            let (host, port) = (endpoint.host.clone(), endpoint.port);
            endpoint = endpoint.named(server_name).standing_for(&host, port);
        }
        // As with kubectl, credentials are never sent in the clear.
        let user = self
            .entry("users", "user", context["user"].text())
            .filter(|_| endpoint.tls_name.is_some());
        let credentials = user
            .map(|user| self.credentials(user, cluster))
            .transpose()?
            .unwrap_or_default();
        let client = Client::new(ClientOptions {
            trust: self.trust(cluster)?,
            proxy,
            tunnel,
            ..credentials
        });
        Ok(Callee::new(client, endpoint, path))
    }

    fn trust(&self, cluster: &Value) -> Result<Trust, String> {
        if let Some(bundle) = inline(cluster, "certificate-authority-data")? {
            return Trust::from_bundle(&bundle)
                .map_err(|problem| format!("certificate-authority-data: {problem}"));
        }
        match self.file(cluster, "certificate-authority") {
            Some(path) => Roots::from_file(&path)
                .map(Trust::Roots)
                .map_err(|error| error.0),
            None if cluster["insecure-skip-tls-verify"].is_true() => Ok(Trust::Anyone),
            None => Ok(Trust::System),
        }
    }

    fn credentials(&self, user: &Value, cluster: &Value) -> Result<ClientOptions, String> {
        if !user["auth-provider"].is_zero() {
            return Err(
                "auth-provider is not supported; use exec, a client certificate or a token".into(),
            );
        }
        let (identity, authorization) = (self.identity(user)?, self.authorization(user)?);
        // As in client-go, credentials that are at hand spare the command.
        let exec = Some(&user["exec"])
            .filter(|exec| !exec.is_null() && identity.is_none() && authorization.is_none())
            .map(|exec| ExecPlugin::new(exec, self.folder(), self.describe(cluster)?))
            .transpose()
            .map_err(|problem| format!("exec: {problem}"))?;
        Ok(ClientOptions {
            identity,
            authorization,
            exec: exec.map(Arc::new),
            headers: impersonation(user).map_err(|error| format!("as: {error}"))?,
            ..ClientOptions::default()
        })
    }

    /// What a credential command is told of the cluster, if it asks.
    fn describe(&self, cluster: &Value) -> Result<Value, String> {
        let mut described = value!({"server": cluster["server"].text()});
        for field in [
            "tls-server-name",
            "insecure-skip-tls-verify",
            "proxy-url",
            "certificate-authority-data",
        ] {
            described.set_or_remove(field, cluster[field].clone());
        }
        if let Some(path) = self.file(cluster, "certificate-authority") {
            let bundle =
                std::fs::read(&path).map_err(|error| ConfigError::in_file(&path, error).0)?;
            described.set("certificate-authority-data", STANDARD.encode(bundle));
        }
        let mut extensions = cluster["extensions"].items().iter();
        let own = extensions.find(|entry| entry["name"] == "client.authentication.k8s.io/exec");
        described.set("config", own.map(|entry| entry["extension"].clone()));
        Ok(described)
    }

    fn identity(&self, user: &Value) -> Result<Option<Reloaded<Identity>>, String> {
        if let (Some(chain), Some(key)) = (
            self.file(user, "client-certificate"),
            self.file(user, "client-key"),
        ) {
            return Identity::from_files(&chain, &key)
                .map(Some)
                .map_err(|error| error.0);
        }
        let contents = |field: &str| match self.file(user, field) {
            Some(path) => std::fs::read(&path)
                .map(Some)
                .map_err(|error| ConfigError::in_file(&path, error).0),
            None => inline(user, &format!("{field}-data")),
        };
        match (contents("client-certificate")?, contents("client-key")?) {
            (Some(chain), Some(key)) => {
                Ok(Some(Reloaded::fixed(Identity::from_pem(&chain, &key)?)))
            }
            (None, None) => Ok(None),
            _ => Err("client-certificate and client-key must be given together".into()),
        }
    }

    fn authorization(&self, user: &Value) -> Result<Option<Reloaded<HeaderValue>>, String> {
        if let Some(path) = self.file(user, "tokenFile") {
            let token = Reloaded::file(&path, |token| {
                secret_header("Bearer", &String::from_utf8_lossy(token))
            });
            return token.map(Some).map_err(|error| error.0);
        }
        let header = match (user["token"].text(), user["username"].text()) {
            ("", "") => return Ok(None),
            ("", name) => secret_header(
                "Basic",
                &STANDARD.encode(format!("{name}:{}", user["password"].text())),
            )?,
            (token, _) => secret_header("Bearer", token)?,
        };
        Ok(Some(Reloaded::fixed(header)))
    }

    fn file(&self, section: &Value, field: &str) -> Option<PathBuf> {
        let name = section[field].as_str().filter(|name| !name.is_empty())?;
        Some(self.folder().join(name))
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}

fn inline(section: &Value, field: &str) -> Result<Option<Vec<u8>>, String> {
    let text: String = section[field].text().split_ascii_whitespace().collect();
    let bytes = STANDARD
        .decode(text)
        .map_err(|_| format!("{field} is not base64"))?;
    Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
}

fn impersonation(user: &Value) -> Result<HeaderMap, http::Error> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, texts: &Value| {
        for text in texts
            .texts()
            .chain(texts.as_str())
            .filter(|text| !text.is_empty())
        {
            let name = HeaderName::try_from(format!("impersonate-{name}"))?;
            headers.try_append(name, HeaderValue::from_bytes(text.as_bytes())?)?;
        }
        Ok::<_, http::Error>(())
    };
    for (name, field) in [("user", "as"), ("uid", "as-uid"), ("group", "as-groups")] {
        add(name, &user[field])?;
    }
    for (key, values) in user["as-user-extra"].fields().iter() {
        add(
            &format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)),
            values,
        )?;
    }
    Ok(headers)
}
