//! A kubeconfig's `exec`: a command that prints a token or a client certificate.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use http::HeaderValue;
use pintle_value::time::Time;
use pintle_value::{Value, json, value};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::config_file::parse_config;
use crate::shape::JsonShape::{self, Flag, List, Object, Text};
use crate::tls::{Identity, Presents};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: u64 = 1 << 20;
const GROUP: &str = "client.authentication.k8s.io/";
const SETTINGS: JsonShape = Object(&[
    ("apiVersion", Text),
    ("command", Text),
    ("args", List(&Text)),
    ("env", List(&Object(&[("name", Text), ("value", Text)]))),
    ("installHint", Text),
    ("interactiveMode", Text),
    ("provideClusterInfo", Flag),
]);
const STATUS: JsonShape = Object(&[
    ("token", Text),
    ("clientCertificateData", Text),
    ("clientKeyData", Text),
    ("expirationTimestamp", Text),
]);

/// Runs the command when a call needs credentials and the last ones have expired or been refused.
pub struct ExecPlugin {
    program: PathBuf,
    settings: Value,
    /// The ExecCredential that the command finds in its environment.
    question: Value,
    current: ArcSwapOption<Issued>,
    /// Held while the command runs, so that calls which wait share its result.
    turn: tokio::sync::Mutex<()>,
}

/// What the command printed.
pub(crate) struct Issued {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Arc<Identity>>,
    expires: Option<Time>,
}

impl ExecPlugin {
    /// A command with a slash in it starts from `folder`; a bare name is looked for on the `PATH`.
    pub(crate) fn new(settings: &Value, folder: &Path, cluster: Value) -> Result<Self, String> {
        SETTINGS.check(settings)?;
        let (command, version) = (settings["command"].text(), settings.api_version());
        match (
            version.strip_prefix(GROUP),
            settings["interactiveMode"].text(),
        ) {
            _ if command.is_empty() => return Err("command is required".into()),
            (Some("v1beta1"), "") | (Some("v1" | "v1beta1"), "Never" | "IfAvailable") => {}
            (Some("v1" | "v1beta1"), _) => {
                return Err(
                    "interactiveMode must be Never or IfAvailable: a server has no terminal".into(),
                );
            }
            _ => return Err(format!("apiVersion must be {GROUP}v1 or v1beta1")),
        }
        let mut spec = value!({"interactive": false});
        if settings["provideClusterInfo"].is_true() {
            spec.set("cluster", cluster);
        }
        Ok(Self {
            program: if command.contains('/') {
                folder.join(command)
            } else {
                command.into()
            },
            settings: settings.clone(),
            question: value!({"kind": "ExecCredential", "apiVersion": version, "spec": spec}),
            current: ArcSwapOption::empty(),
            turn: tokio::sync::Mutex::default(),
        })
    }

    /// Good credentials, and whether the command was run for them.
    pub(crate) async fn credentials(&self) -> Result<(Arc<Issued>, bool), String> {
        let is_good = |issued: &Arc<Issued>| issued.expires.is_none_or(|end| Time::now() <= end);
        let _turn = self.turn.lock().await;
        if let Some(issued) = self.current.load_full().filter(is_good) {
            return Ok((issued, false));
        }
        let ran = tokio::time::timeout(TIMEOUT, self.run()).await;
        let issued = ran
            .unwrap_or_else(|_| Err(format!("it did not finish within {TIMEOUT:?}")))
            .and_then(|output| self.read(&output).map(Arc::new))
            .map_err(|problem| {
                format!(
                    "getting credentials: exec: {}: {problem}",
                    self.program.display()
                )
            })?;
        self.current.store(Some(issued.clone()));
        Ok((issued, true))
    }

    /// Drops credentials that a server has refused, unless there are newer ones already.
    pub(crate) fn discard(&self, refused: &Arc<Issued>) {
        self.current.compare_and_swap(&Some(refused.clone()), None);
    }

    async fn run(&self) -> Result<Vec<u8>, String> {
        let variables = self.settings["env"].items().iter();
        let mut child = Command::new(&self.program)
            .args(self.settings["args"].texts())
            .envs(variables.map(|variable| (variable["name"].text(), variable["value"].text())))
            .env("KUBERNETES_EXEC_INFO", json::to_string(&self.question))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| format!("{error} {}", self.settings["installHint"].text()))?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            let read = stdout.take(MAX_OUTPUT).read_to_end(&mut output).await;
            read.map_err(|error| error.to_string())?;
        }
        match child.wait().await.map_err(|error| error.to_string())? {
            status if status.success() => Ok(output),
            status => Err(format!("it ended with {status}")),
        }
    }

    /// No error quotes the output, which holds secrets.
    fn read(&self, output: &[u8]) -> Result<Issued, String> {
        let is_answer = |answer: &Value| {
            ["kind", "apiVersion"]
                .iter()
                .all(|field| answer[*field] == self.question[*field])
        };
        let answer = parse_config(output).ok().filter(is_answer).ok_or_else(|| {
            format!(
                "it did not print an ExecCredential of {}",
                self.question.api_version()
            )
        })?;
        let status = &answer["status"];
        STATUS.check(status)?;
        let given = |field: &str| status[field].as_str().filter(|text| !text.is_empty());
        let identity = match (given("clientCertificateData"), given("clientKeyData")) {
            (Some(chain), Some(key)) => Some(Identity::from_pem(chain.as_bytes(), key.as_bytes())?),
            (None, None) if given("token").is_some() => None,
            _ => return Err("it must print a token, or a certificate with its key".into()),
        };
        let expires = given("expirationTimestamp").map(Time::parse).transpose();
        Ok(Issued {
            authorization: given("token")
                .map(|token| secret_header("Bearer", token))
                .transpose()?,
            identity: identity.map(Arc::new),
            expires: expires.or(Err("its expirationTimestamp is not a time"))?,
        })
    }
}

impl Presents for ExecPlugin {
    fn identity(&self) -> Option<Arc<Identity>> {
        self.current.load_full()?.identity.clone()
    }
}

/// Shows the program and never its arguments or environment, which may hold secrets.
impl fmt::Debug for ExecPlugin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("ExecPlugin")
            .field(&self.program)
            .finish()
    }
}

pub(crate) fn secret_header(scheme: &str, secret: &str) -> Result<HeaderValue, String> {
    let secret = secret.trim_start_matches('\u{feff}').trim();
    let mut header = HeaderValue::try_from(format!("{scheme} {secret}"))
        .map_err(|_| "the token cannot be sent in a header")?;
    header.set_sensitive(true);
    Ok(header)
}
