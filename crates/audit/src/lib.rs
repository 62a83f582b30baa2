//! Audit policy, events and backends, and the record of changes.

mod changes;
mod event;
mod log_file;
mod options;
mod policy;
#[cfg(test)]
mod tests;
mod webhook;

use std::sync::Arc;

pub use changes::{ChangeLog, Commit, Committing};
pub use event::{Arrival, Trail};
use log_file::LogFile;
pub use options::AuditOptions;
use options::Mode;
use pintle_metrics::{Counter, Metrics};
use pintle_net::{ConfigError, Egress, read_config};
use pintle_release::Features;
use pintle_request::Notes;
use pintle_value::Status;
use policy::Policy;
pub use policy::{Level, Stage};
use webhook::Webhook;

/// Decides which requests are recorded, and sends their events to the backends.
pub struct Auditor {
    policy: Policy,
    log: Option<LogFile>,
    webhook: Option<Webhook>,
    events: Arc<Counter>,
}

impl Auditor {
    /// `None` unless the options name a policy and a backend. A webhook needs a tokio runtime.
    pub fn new(
        options: &AuditOptions,
        features: Features,
        egress: &Egress,
        metrics: &Metrics,
    ) -> Result<Option<Self>, ConfigError> {
        let events = metrics
            .counter(
                "apiserver_audit_event_total",
                "Audit events sent to the backends.",
                [],
            )
            .with([]);
        let errors = metrics.counter(
            "apiserver_audit_error_total",
            "Audit events that a backend lost.",
            ["plugin"],
        );
        let has_backend =
            options.audit_log_path.is_some() || options.audit_webhook_config_file.is_some();
        let Some(path) = &options.audit_policy_file else {
            if has_backend {
                tracing::warn!("nothing is audited without --audit-policy-file");
            }
            return Ok(None);
        };
        let policy = Policy::parse(&read_config(path)?, features)
            .map_err(|problem| ConfigError::in_file(path, problem))?;
        let log = options
            .audit_log_path
            .as_deref()
            .map(|path| LogFile::open(path, options, features, errors.with(["log"])))
            .transpose()?;
        let webhook = options
            .audit_webhook_config_file
            .as_deref()
            .map(|path| Webhook::start(path, options, egress, errors.with(["webhook"])));
        Ok(Some(Self {
            policy,
            log,
            webhook: webhook.transpose()?,
            events,
        })
        .filter(|_| has_backend))
    }

    /// The record of a request, if the policy wants one.
    pub fn trail(&self, arrival: Arrival<'_>) -> Option<Trail> {
        let treatment = self.policy.treatment(arrival.user, arrival.info);
        (treatment.level > Level::None).then(|| Trail::new(arrival, treatment))
    }

    /// Records that a request has come. It fails if a strict backend does, and then the request must not run.
    pub async fn received(&self, trail: &Trail, notes: &Notes) -> Result<(), Status> {
        let Some(event) = trail.event(Stage::RequestReceived, notes) else {
            return Ok(());
        };
        self.events.inc();
        let mut is_lost = self
            .log
            .as_ref()
            .is_some_and(|log| !log.write(&event) && log.mode == Mode::Strict);
        if let Some(webhook) = &self.webhook {
            is_lost |= !webhook.deliver(&event).await && webhook.mode == Mode::Strict;
        }
        if is_lost {
            Err(Status::internal("failed to store audit event"))
        } else {
            Ok(())
        }
    }

    /// Records a later stage.
    pub fn record(&self, trail: &Trail, stage: Stage, notes: &Notes) {
        let Some(event) = trail.event(stage, notes) else {
            return;
        };
        self.events.inc();
        if let Some(log) = &self.log {
            log.write(&event);
        }
        if let Some(webhook) = &self.webhook {
            webhook.enqueue(&event);
        }
    }

    /// Sends the events that wait for a batch.
    pub async fn flush(&self) {
        if let Some(webhook) = &self.webhook {
            webhook.flush().await;
        }
    }
}
