//! All the flags of a server: its own, the program's, and those of kube-apiserver that mean nothing here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pintle_flags::{flag_groups, flags};
use pintle_server::Options;

use crate::Outcome;
use crate::folder::Folder;
use crate::schedule::BackupOptions;
use crate::settings::Settings;

flag_groups! {
    /// A server's whole command line.
    pub struct Arguments {
        /// The server's own flags.
        server: Options,
        /// The program's.
        program: ProgramOptions,
        /// Its backups.
        backups: BackupOptions,
        /// Those that change nothing.
        inert: InertOptions,
    }
}

impl Arguments {
    /// The flags of a server's command line.
    pub fn read(words: &[String]) -> Outcome<Settings> {
        let (settings, operands) = Settings::read::<Arguments>(words, Path::new("."))?;
        match operands.iter().find(|operand| !operand.is_empty()) {
            Some(stray) => Err(format!(
                "unexpected argument {stray:?}; \
                 a switch takes its value after an equals sign, as in --flag=false"
            )
            .into()),
            None => Ok(settings),
        }
    }

    /// Those over the flags of the file that `--config` names, or else of the one in `folder`.
    pub fn with_file(typed: Settings, folder: Option<&Folder>) -> Outcome<Settings> {
        let file = match (typed.path("config"), folder) {
            (Some(path), _) => Settings::read_file::<Arguments>(&path)?
                .ok_or_else(|| format!("--config: {} does not exist", path.display()))?,
            (None, Some(folder)) if typed.get("config").is_none() => {
                Settings::read_file::<Arguments>(&folder.settings())?.unwrap_or_default()
            }
            (None, _) => Settings::default(),
        };
        if file.get("config").is_some() {
            return Err("--config cannot be given in a file of flags".into());
        }
        Ok(file.under(typed).keeping(|name| name != "config"))
    }

    pub fn of(settings: &Settings) -> Outcome<Arguments> {
        let arguments: Arguments = settings.to_options()?;
        if !matches!(arguments.program.logging_format.as_str(), "text" | "json") {
            return Err(format!(
                "--logging-format must be text or json, not {:?}",
                arguments.program.logging_format
            )
            .into());
        }
        if !matches!(
            arguments.inert.storage_media_type.as_str(),
            "" | "application/vnd.kubernetes.protobuf" | "application/json" | "application/yaml"
        ) {
            return Err("--storage-media-type must be application/vnd.kubernetes.protobuf, application/json or application/yaml".into());
        }
        let InertOptions {
            audit_log_version,
            audit_webhook_version,
            ..
        } = &arguments.inert;
        if [audit_log_version, audit_webhook_version]
            .iter()
            .any(|version| !matches!(version.as_str(), "" | "audit.k8s.io/v1"))
        {
            return Err(
                "--audit-log-version and --audit-webhook-version must be audit.k8s.io/v1".into(),
            );
        }
        if !matches!(arguments.inert.storage_backend.as_str(), "" | "etcd3") {
            return Err("--storage-backend must be etcd3".into());
        }
        Ok(arguments)
    }
}

flags! {
    /// What the program does around the server.
    pub struct ProgramOptions in "Program" {
        /// A file with a flag on each line, which the command line overrides. By default it is pintle.conf in the data directory, if that is there.
        config: Option<PathBuf> = "",
        /// Let `pintle up` replace keys that are missing, which voids the cluster's kubeconfigs and tokens.
        new_keys: bool = "",
        /// Where apiserver.crt and apiserver.key are, or are made, when no --tls-cert-file is given.
        /// By default it is `pki` in the data directory, or else /var/run/kubernetes.
        cert_dir: Option<PathBuf> = "",
        /// How much to log: 3 adds failed connections, and a line for each request.
        v: u32 = "0",
        /// The form of log lines: text or json.
        logging_format: String = "text",
    }
}

flags! {
    /// Flags that are accepted, so that existing command lines work, and change nothing.
    pub struct InertOptions in "Accepted, with no effect" {
        /// There is no separate cache: every object is in memory, always.
        watch_cache: bool = "",
        /// History is kept by age and size, for all resources together.
        watch_cache_sizes: Vec<String> = "",
        /// As --watch-cache-sizes.
        default_watch_cache_size: i64 = "",
        /// The only value is etcd3.
        storage_backend: String = "",
        /// Built-in objects are written as protobuf. JSON that another server wrote is read.
        storage_media_type: String = "",
        /// The server listens only once its store is loaded.
        storage_initialization_timeout: Duration = "",
        /// The server listens only once it is ready.
        livez_grace_period: Duration = "",
        /// Objects are counted when metrics are scraped.
        etcd_count_metric_poll_period: Duration = "",
        /// etcd's size is not polled.
        etcd_db_metric_poll_interval: Duration = "",
        /// SO_REUSEADDR is always set.
        permit_address_sharing: bool = "",
        /// The audit log is written event by event.
        audit_log_batch_buffer_size: i64 = "",
        /// As --audit-log-batch-buffer-size.
        audit_log_batch_max_size: i64 = "",
        /// As --audit-log-batch-buffer-size.
        audit_log_batch_max_wait: Duration = "",
        /// As --audit-log-batch-buffer-size.
        audit_log_batch_throttle_burst: i64 = "",
        /// As --audit-log-batch-buffer-size.
        audit_log_batch_throttle_enable: bool = "",
        /// As --audit-log-batch-buffer-size.
        audit_log_batch_throttle_qps: f64 = "",
        /// As --audit-log-batch-buffer-size.
        audit_log_truncate_max_batch_size: i64 = "",
        /// Events are always audit.k8s.io/v1.
        audit_log_version: String = "",
        /// As --audit-log-version.
        audit_webhook_version: String = "",
        /// Batches go to the audit webhook one at a time.
        audit_webhook_batch_throttle_burst: i64 = "",
        /// There is no /debug/pprof, which is Go's profiler.
        contention_profiling: bool = "",
        /// As --contention-profiling.
        debug_socket_path: String = "",
        /// /logs is never served.
        enable_logs_handler: bool = "",
        /// Label values are bounded anyway.
        allow_metric_labels: Vec<String> = "",
        /// As --allow-metric-labels.
        allow_metric_labels_manifest: String = "",
        /// All metrics are served.
        disabled_metrics: Vec<String> = "",
        /// No metric is hidden.
        show_hidden_metrics_for_version: String = "",
        /// Log lines are written at once, to standard error.
        log_flush_frequency: Duration = "",
        /// As --log-flush-frequency.
        log_json_info_buffer_size: String = "",
        /// As --log-flush-frequency.
        log_json_split_stream: bool = "",
        /// As --log-flush-frequency.
        log_text_info_buffer_size: String = "",
        /// As --log-flush-frequency.
        log_text_split_stream: bool = "",
        /// It names Go source files.
        vmodule: String = "",
        /// An emulated release serves its own APIs only.
        emulation_forward_compatible: bool = "",
        /// As --emulation-forward-compatible.
        runtime_config_emulation_forward_compatible: bool = "",
        /// Servers need no leader to hold elections: each write of a Lease is conditional.
        coordinated_leadership_lease_duration: Duration = "",
        /// As --coordinated-leadership-lease-duration.
        coordinated_leadership_renew_deadline: Duration = "",
        /// As --coordinated-leadership-lease-duration.
        coordinated_leadership_retry_period: Duration = "",
        /// It belongs to the master-count endpoint reconciler, which is not available.
        apiserver_count: i64 = "",
        /// Cloud providers run outside the API server.
        cloud_provider: String = "",
        /// As --cloud-provider.
        cloud_config: String = "",
        /// As --cloud-provider.
        cloud_provider_gce_l7lb_src_cidrs: String = "",
        /// As --cloud-provider.
        cloud_provider_gce_lb_src_cidrs: String = "",
        /// Kubelets are only called over TLS.
        kubelet_read_only_port: u16 = "",
    }
}
