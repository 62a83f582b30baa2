//! A KMS v2 plugin, and the secrets that it has wrapped or unwrapped.
//!
//! No request waits for the plugin. Secrets are fetched when values arrive from the backend, and
//! the one for writing when the plugin's health is checked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use pintle_net::Endpoint;
use pintle_net::grpc::Channel;
use prost::Message;

use super::envelope::{Envelope, SEED, check_key_id};
use crate::{Error, KeyMark};

/// How long a check's result stands.
const HEALTHY_FOR: Duration = Duration::from_secs(20);
const UNHEALTHY_FOR: Duration = Duration::from_secs(3);
/// Writes go on this long after the plugin last confirmed its key, which may have been revoked since.
const WRITABLE_FOR: Duration = Duration::from_mins(3);

/// A provider's entry in the configuration.
#[derive(Clone, PartialEq)]
pub(super) struct PluginSettings {
    pub name: String,
    pub endpoint: Endpoint,
    pub timeout: Duration,
}

pub(super) struct Plugin {
    pub settings: PluginSettings,
    prefix: String,
    channel: Channel,
    state: Mutex<State>,
    /// Locked during a check.
    last_check: tokio::sync::Mutex<Option<(Instant, Result<(), String>)>>,
}

/// A secret as the plugin wrapped it, and as it is.
type Seed = (Envelope, [u8; 32]);

#[derive(Default)]
struct State {
    /// The seed that writes use, and until when they may.
    writing: Option<(Arc<Seed>, Instant)>,
    /// By [`Envelope::secret_id`]. There is one for each start of a server and each rotation.
    secrets: HashMap<[u8; 32], (Arc<[u8]>, KeyMark)>,
    /// Why the last call failed, if it did.
    problem: Option<String>,
    /// Whether a value has come whose secret is not here.
    has_missed: bool,
    version: Option<String>,
}

#[derive(Message)]
pub(crate) struct StatusReply {
    #[prost(string, tag = "1")]
    pub version: String,
    #[prost(string, tag = "2")]
    pub healthz: String,
    #[prost(string, tag = "3")]
    pub key_id: String,
}

/// The request of both Encrypt and Decrypt. The first has only the first two fields.
#[derive(Message)]
pub(crate) struct CipherRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub text: Vec<u8>,
    #[prost(string, tag = "2")]
    pub uid: String,
    #[prost(string, tag = "3")]
    pub key_id: String,
    #[prost(btree_map = "string, bytes", tag = "4")]
    pub annotations: BTreeMap<String, Vec<u8>>,
}

/// The reply of both. Decrypt's has only the first field.
#[derive(Message)]
pub(crate) struct CipherReply {
    #[prost(bytes = "vec", tag = "1")]
    pub text: Vec<u8>,
    #[prost(string, tag = "2")]
    pub key_id: String,
    #[prost(btree_map = "string, bytes", tag = "3")]
    pub annotations: BTreeMap<String, Vec<u8>>,
}

impl Plugin {
    pub fn new(settings: PluginSettings) -> Self {
        Self {
            prefix: format!("k8s:enc:kms:v2:{}:", settings.name),
            channel: Channel::local(settings.endpoint.clone()),
            settings,
            state: Mutex::default(),
            last_check: Default::default(),
        }
    }

    pub fn key_mark(&self) -> KeyMark {
        match &self.state.lock().writing {
            Some((writing, _)) => self.mark_of(&writing.0),
            None => self.mark_of(&Envelope::default()),
        }
    }

    fn mark_of(&self, envelope: &Envelope) -> KeyMark {
        let parts = [
            self.prefix.as_bytes(),
            envelope.key_id.as_bytes(),
            &[envelope.source_type as u8],
        ];
        KeyMark::of(&parts.concat())
    }

    pub fn seal(&self, etcd_key: &str, plain: &[u8]) -> Result<Option<(Bytes, KeyMark)>, Error> {
        let state = self.state.lock();
        let Some((writing, _)) = state
            .writing
            .clone()
            .filter(|(_, until)| Instant::now() < *until)
        else {
            let problem = state.problem.as_deref().unwrap_or("it has given no key");
            return Err(Error::Failed(self.blame(problem)));
        };
        drop(state);
        Ok(writing
            .0
            .around(&writing.1, etcd_key, plain)
            .map(|envelope| {
                let stored = [self.prefix.as_bytes(), &envelope.encode_to_vec()].concat();
                (stored.into(), self.mark_of(&envelope))
            }))
    }

    pub fn open(&self, etcd_key: &str, stored: &[u8]) -> Option<(Bytes, KeyMark)> {
        let envelope = self.envelope_of(stored)?;
        let (secret, mark) = {
            let (id, mut state) = (envelope.secret_id(), self.state.lock());
            let secret = state.secrets.get(&id).cloned();
            state.has_missed |= secret.is_none();
            secret?
        };
        Some((envelope.open(&secret, etcd_key)?.into(), mark))
    }

    pub fn knows(&self, mark: KeyMark) -> bool {
        self.state
            .lock()
            .secrets
            .values()
            .any(|known| known.1 == mark)
    }

    fn envelope_of(&self, stored: &[u8]) -> Option<Envelope> {
        Envelope::read(stored.strip_prefix(self.prefix.as_bytes())?)
    }

    /// Whether a value has been left unread since the last call.
    pub fn take_missed(&self) -> bool {
        std::mem::take(&mut self.state.lock().has_missed)
    }

    /// Has the plugin unwrap the secrets of these values, unless it is known to be away.
    pub async fn fetch_secrets(&self, values: &[Bytes]) {
        let mut wanted = HashMap::default();
        for envelope in values.iter().filter_map(|value| self.envelope_of(value)) {
            let id = envelope.secret_id();
            if !self.state.lock().secrets.contains_key(&id) {
                wanted.entry(id).or_insert_with(|| envelope.emptied());
            }
        }
        for (id, envelope) in wanted {
            let is_away = self.state.lock().problem.is_some();
            let secret = if is_away {
                None
            } else {
                self.unwrap(&envelope).await.ok()
            };
            let mut state = self.state.lock();
            match secret {
                Some(secret) => drop(
                    state
                        .secrets
                        .insert(id, (secret.into(), self.mark_of(&envelope))),
                ),
                None => state.has_missed = true,
            }
        }
    }

    /// Asks for the plugin's health, unless that was just done, and follows a change of its key.
    pub async fn check(&self) -> Result<(), String> {
        let mut last = self.last_check.lock().await;
        let stands = |(at, health): &(Instant, Result<(), String>)| {
            let is_well = health.is_ok() && self.state.lock().problem.is_none();
            at.elapsed() < if is_well { HEALTHY_FOR } else { UNHEALTHY_FOR }
        };
        if let Some((_, health)) = last.as_ref().filter(|last| stands(last)) {
            return health.clone();
        }
        let health = self.probe().await.map_err(|problem| self.blame(&problem));
        match (
            &health,
            last.as_ref().is_none_or(|(_, before)| before.is_ok()),
        ) {
            (Err(problem), true) => tracing::error!("{problem}"),
            (Ok(()), false) => tracing::info!(name = self.settings.name, "the KMS plugin is back"),
            _ => {}
        }
        last.insert((Instant::now(), health)).1.clone()
    }

    async fn probe(&self) -> Result<(), String> {
        let status: StatusReply = self.call("Status", &()).await?;
        let first = self.state.lock().version.clone();
        if !matches!(status.version.as_str(), "v2" | "v2beta1")
            || first.is_some_and(|first| first != status.version)
        {
            return Err(format!(
                "it speaks version {:?}, and must keep to v2",
                status.version
            ));
        }
        self.state.lock().version = Some(status.version);
        check_key_id(&status.key_id)?;
        let current = self
            .state
            .lock()
            .writing
            .clone()
            .map(|(writing, _)| writing);
        let writing = match current.filter(|writing| writing.0.key_id == status.key_id) {
            Some(writing) => writing,
            None => Arc::new(self.new_seed(&status.key_id).await?),
        };
        let mut state = self.state.lock();
        state.secrets.insert(
            writing.0.secret_id(),
            (writing.1.into(), self.mark_of(&writing.0)),
        );
        state.writing = Some((writing, Instant::now() + WRITABLE_FOR));
        match status.healthz.as_str() {
            "ok" => Ok(()),
            other => Err(format!("its health is {other:?}")),
        }
    }

    async fn new_seed(&self, key_id: &str) -> Result<Seed, String> {
        let mut seed = [0; 32];
        pintle_crypto::fill_random(&mut seed).ok_or("there are no random bytes")?;
        let request = CipherRequest {
            text: seed.into(),
            uid: pintle_value::random::uid().to_string(),
            ..CipherRequest::default()
        };
        let wrapped: CipherReply = self.call("Encrypt", &request).await?;
        let envelope = Envelope {
            data: Vec::new(),
            key_id: wrapped.key_id,
            source: wrapped.text,
            annotations: wrapped.annotations,
            source_type: SEED,
        };
        envelope.check()?;
        if envelope.key_id != key_id {
            return Err("it encrypts with another key than its status names".into());
        }
        // What is written with a seed that cannot be had back is lost at the next start.
        if self.unwrap(&envelope).await? != seed {
            return Err("it does not decrypt what it has encrypted".into());
        }
        Ok((envelope, seed))
    }

    async fn unwrap(&self, envelope: &Envelope) -> Result<Vec<u8>, String> {
        let request = CipherRequest {
            text: envelope.source.clone(),
            uid: pintle_value::random::uid().to_string(),
            key_id: envelope.key_id.clone(),
            annotations: envelope.annotations.clone(),
        };
        let unwrapped: CipherReply = self.call("Decrypt", &request).await?;
        Ok(unwrapped.text)
    }

    async fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<R, String> {
        let (path, limit) = (
            format!("/v2.KeyManagementService/{method}"),
            self.settings.timeout,
        );
        let (reply, is_away) =
            match tokio::time::timeout(limit, self.channel.unary(&path, request, &[])).await {
                Ok(Ok(reply)) => (Ok(reply), false),
                Ok(Err(error)) => (Err(format!("{method} failed: {error}")), !error.was_sent),
                Err(_) => {
                    self.channel.reconnect();
                    (
                        Err(format!("{method} was not answered within {limit:?}")),
                        true,
                    )
                }
            };
        self.state.lock().problem = reply.as_ref().err().filter(|_| is_away).cloned();
        reply
    }

    fn blame(&self, problem: &str) -> String {
        let PluginSettings { name, endpoint, .. } = &self.settings;
        format!(
            "the KMS plugin {name:?} of --encryption-provider-config, at {endpoint}, cannot be used: {problem}"
        )
    }
}
