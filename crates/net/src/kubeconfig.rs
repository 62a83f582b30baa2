//! Kubeconfig files, as they describe webhooks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{HeaderValue, Uri};
use pintle_value::{Value, json};

use crate::{
    CallError, Client, ClientOptions, ConfigError, Endpoint, Identity, Reloaded, Roots, Stage,
    Trust, read_config,
};

/// A kubeconfig file. Relative paths in it start from its folder.
#[derive(Clone)]
pub struct Kubeconfig {
    path: PathBuf,
    config: Value,
}

/// A URL, and a client with the credentials for it.
#[derive(Clone)]
pub struct Remote {
    /// The client.
    pub client: Client,
    /// The server.
    pub endpoint: Endpoint,
    /// The path and query.
    pub path: Uri,
    is_failing: Arc<AtomicBool>,
}

impl Kubeconfig {
    /// Reads the file.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Ok(Self {
            path: path.into(),
            config: read_config(path)?,
        })
    }

    /// The server and user of the current context.
    pub fn current(&self) -> Result<Remote, ConfigError> {
        self.remote()
            .map_err(|problem| ConfigError::in_file(&self.path, problem))
    }

    /// The certificate and token of the user with this name, if there is one. Its trust is the default.
    pub fn user(&self, name: &str) -> Result<Option<ClientOptions>, ConfigError> {
        let options = self
            .entry("users", "user", name)
            .map(|user| self.credentials(user))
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

    fn remote(&self) -> Result<Remote, String> {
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
        if !cluster["proxy-url"].text().is_empty() {
            return Err("proxy-url is not supported".into());
        }
        let (mut endpoint, path) = Endpoint::from_url(cluster["server"].text())
            .map_err(|error| format!("server: {error}"))?;
        let server_name = cluster["tls-server-name"].text();
        if endpoint.tls_name.is_some() && !server_name.is_empty() {
            endpoint = endpoint.named(server_name);
        }
        // As with kubectl, credentials are never sent in the clear.
        let user = self
            .entry("users", "user", context["user"].text())
            .filter(|_| endpoint.tls_name.is_some());
        let credentials = user
            .map(|user| self.credentials(user))
            .transpose()?
            .unwrap_or_default();
        let client = Client::new(ClientOptions {
            trust: self.trust(cluster)?,
            ..credentials
        });
        Ok(Remote {
            client,
            endpoint,
            path,
            is_failing: Arc::default(),
        })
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

    fn credentials(&self, user: &Value) -> Result<ClientOptions, String> {
        if let Some(field) = ["exec", "auth-provider", "as"]
            .into_iter()
            .find(|field| !user[*field].is_zero())
        {
            return Err(format!(
                "{field} is not supported; use a client certificate or a token"
            ));
        }
        Ok(ClientOptions {
            identity: self.identity(user)?,
            authorization: self.authorization(user)?,
            ..ClientOptions::default()
        })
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
        Some(self.path.parent().unwrap_or(Path::new("")).join(name))
    }
}

fn inline(section: &Value, field: &str) -> Result<Option<Vec<u8>>, String> {
    let text: String = section[field].text().split_ascii_whitespace().collect();
    let bytes = STANDARD
        .decode(text)
        .map_err(|_| format!("{field} is not base64"))?;
    Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
}

fn secret_header(scheme: &str, secret: &str) -> Result<HeaderValue, String> {
    let secret = secret.trim_start_matches('\u{feff}').trim();
    let mut header = HeaderValue::try_from(format!("{scheme} {secret}"))
        .map_err(|_| "the token cannot be sent in a header")?;
    header.set_sensitive(true);
    Ok(header)
}

impl Remote {
    /// Posts `body`, and returns the body of a successful reply. It makes up to `attempts` tries while
    /// the failure may pass, first pausing for `pause` and then half as long again each time.
    pub async fn post(
        &self,
        body: Bytes,
        limit: Duration,
        attempts: u32,
        mut pause: Duration,
    ) -> Result<Bytes, CallError> {
        let mut attempts_left = attempts;
        loop {
            attempts_left = attempts_left.saturating_sub(1);
            let (error, may_pass) = match self
                .client
                .post_json(&self.endpoint, self.path.clone(), body.clone(), limit)
                .await
            {
                Ok(reply) if reply.status.is_success() => return Ok(reply.body),
                Ok(reply) => {
                    let may_pass = matches!(reply.status.as_u16(), 429 | 500 | 504);
                    (
                        CallError::new(
                            Stage::Reply,
                            &self.endpoint,
                            format_args!("status {}", reply.status),
                        ),
                        may_pass,
                    )
                }
                Err(error) => {
                    let may_pass = error.stage == Stage::Request;
                    (error, may_pass)
                }
            };
            if !may_pass || attempts_left == 0 {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.5);
        }
    }

    /// Posts a review, such as a TokenReview, and returns the answer. All tries together stay within
    /// `limit`. The first of a run of failures is logged, and so is its end.
    pub async fn review(&self, review: &Value, limit: Duration) -> Result<Value, CallError> {
        let (answer, kind) = (self.ask(review, limit).await, review.kind());
        match (
            &answer,
            self.is_failing.swap(answer.is_err(), Ordering::Relaxed),
        ) {
            (Err(error), false) => tracing::warn!(%error, "the {kind} webhook is failing"),
            (Ok(_), true) => tracing::info!("the {kind} webhook answers again"),
            _ => {}
        }
        answer
    }

    async fn ask(&self, review: &Value, limit: Duration) -> Result<Value, CallError> {
        let post = self.post(
            json::to_vec(review).into(),
            limit,
            5,
            Duration::from_millis(500),
        );
        let late = |_| {
            CallError::new(
                Stage::Timeout,
                &self.endpoint,
                format_args!("no answer within {limit:?}"),
            )
        };
        let body = tokio::time::timeout(limit, post).await.map_err(late)??;
        json::parse(&body).map_err(|error| CallError::new(Stage::Reply, &self.endpoint, error))
    }
}
