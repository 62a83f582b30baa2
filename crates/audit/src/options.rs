//! The flags of auditing.

use std::path::PathBuf;
use std::time::Duration;

use pintle_flags::flags;
use pintle_net::ConfigError;
use pintle_release::{Features, Gate};

flags! {
    /// What is audited, and where the events go.
    pub struct AuditOptions in "Audit" {
        /// Where to record who wrote or deleted which object, for `pintle changes`. Under `pintle up`, changes/ in the data directory.
        changes_dir: Option<PathBuf> = "",
        /// Megabytes that the record of changes may take; 0 turns it off.
        changes_maxsize: u64 = "128",
        /// The policy that says which requests are recorded, and in how much detail.
        audit_policy_file: Option<PathBuf> = "",
        /// The file to write events to; `-` is standard output.
        audit_log_path: Option<PathBuf> = "",
        /// The form of the log: json, or legacy for one line of text.
        audit_log_format: String = "json",
        /// blocking-strict fails a request whose arrival cannot be logged. blocking and batch both write at once and go on.
        audit_log_mode: String = "blocking",
        /// Megabytes at which the log is rotated; by default, 100. 0 also means 100 up to 1.35, and never from 1.36 on.
        audit_log_maxsize: Option<u64> = "",
        /// How many rotated logs to keep; 0 keeps all. The default is 0 up to 1.35, and 100 from 1.36 on.
        audit_log_maxbackup: Option<usize> = "",
        /// Days to keep rotated logs; 0 keeps them for ever. The default is 0 up to 1.35, and 366 from 1.36 on.
        audit_log_maxage: Option<u32> = "",
        /// Compress rotated logs with gzip.
        audit_log_compress: bool = "",
        /// Leave the objects out of events that are too large for the log.
        audit_log_truncate_enabled: bool = "",
        /// The size in bytes from which an event is too large for the log.
        audit_log_truncate_max_event_size: usize = "102400",
        /// A kubeconfig for a webhook to send events to.
        audit_webhook_config_file: Option<PathBuf> = "",
        /// batch sends events in the background; blocking waits until a request's arrival is delivered; blocking-strict also fails it if that fails.
        audit_webhook_mode: String = "batch",
        /// How long to wait before sending a batch again.
        audit_webhook_initial_backoff: Duration = "10s",
        /// How many events may wait to be sent. Later ones are dropped and counted.
        audit_webhook_batch_buffer_size: usize = "10000",
        /// The most events in one batch.
        audit_webhook_batch_max_size: usize = "400",
        /// How long a batch waits to fill.
        audit_webhook_batch_max_wait: Duration = "30s",
        /// Limit how often batches are sent.
        audit_webhook_batch_throttle_enable: bool = "true",
        /// The most batches in a second.
        audit_webhook_batch_throttle_qps: f64 = "10",
        /// Leave the objects out of events that are too large for the webhook.
        audit_webhook_truncate_enabled: bool = "",
        /// The size in bytes from which an event is too large for the webhook.
        audit_webhook_truncate_max_event_size: usize = "102400",
        /// The size in bytes at which a batch is sent without waiting for more.
        audit_webhook_truncate_max_batch_size: usize = "10485760",
    }
}

/// How much a backend may hold up a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Batch,
    Blocking,
    Strict,
}

impl Mode {
    pub fn parse(flag: &str, text: &str) -> Result<Self, ConfigError> {
        match text {
            "batch" => Ok(Self::Batch),
            "blocking" => Ok(Self::Blocking),
            "blocking-strict" => Ok(Self::Strict),
            _ => Err(ConfigError(format!(
                "{flag} must be batch, blocking or blocking-strict, not {text:?}"
            ))),
        }
    }
}

impl AuditOptions {
    /// The megabytes at which the log is rotated, and how many logs are kept for how many days. 0 is no limit.
    pub fn rotation(&self, features: Features) -> [u64; 3] {
        let is_bounded = features.has(Gate::AuditLogRetention);
        let (backups, days) = if is_bounded { (100, 366) } else { (0, 0) };
        [
            self.audit_log_maxsize
                .filter(|megabytes| is_bounded || *megabytes > 0)
                .unwrap_or(100),
            self.audit_log_maxbackup.unwrap_or(backups) as u64,
            self.audit_log_maxage.unwrap_or(days).into(),
        ]
    }
}
