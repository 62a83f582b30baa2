//! The webhook backend: events wait in a bounded queue, and one task posts them in batches.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pintle_metrics::Counter;
use pintle_net::{Callee, ConfigError, Egress, Kubeconfig};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use crate::event::Event;
use crate::options::{AuditOptions, Mode};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Shutdown waits this long for the last events.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPTS: u32 = 5;

pub(crate) struct Webhook {
    pub mode: Mode,
    event_limit: Option<usize>,
    queue: mpsc::Sender<Item>,
    errors: Arc<Counter>,
}

struct Item {
    /// `None` only asks for the batch to be sent.
    event: Option<Vec<u8>>,
    /// Is told whether the batch was delivered, which is then sent at once.
    receipt: Option<oneshot::Sender<bool>>,
}

impl Webhook {
    pub fn start(
        kubeconfig: &Path,
        options: &AuditOptions,
        egress: &Egress,
        errors: Arc<Counter>,
    ) -> Result<Self, ConfigError> {
        let mode = Mode::parse("--audit-webhook-mode", &options.audit_webhook_mode)?;
        let is_batched = mode == Mode::Batch;
        let pace = if is_batched && options.audit_webhook_batch_throttle_enable {
            Duration::try_from_secs_f64(1.0 / options.audit_webhook_batch_throttle_qps).ok()
        } else {
            Some(Duration::ZERO)
        };
        let has_sizes = (1..=1 << 24).contains(&options.audit_webhook_batch_buffer_size)
            && options.audit_webhook_batch_max_size > 0;
        let Some(pace) = pace.filter(|_| has_sizes) else {
            return Err(ConfigError::new(
                "the audit webhook's buffer size, batch size and throttle must be positive",
            ));
        };
        let (queue, items) = mpsc::channel(options.audit_webhook_batch_buffer_size);
        let mut remote =
            Kubeconfig::read(kubeconfig)?.current_through(egress.control_plane.clone())?;
        remote.backoff = options.audit_webhook_initial_backoff;
        let sender = Sender {
            remote,
            wait: if is_batched {
                options.audit_webhook_batch_max_wait
            } else {
                Duration::ZERO
            },
            pace,
            options: options.clone(),
            errors: errors.clone(),
        };
        tokio::spawn(sender.run(items));
        let event_limit = options
            .audit_webhook_truncate_enabled
            .then_some(options.audit_webhook_truncate_max_event_size);
        Ok(Self {
            mode,
            event_limit,
            queue,
            errors,
        })
    }

    pub fn enqueue(&self, event: &Event) {
        self.push(event, None);
    }

    /// Whether the event was delivered or, in batch mode, queued.
    pub async fn deliver(&self, event: &Event) -> bool {
        if self.mode == Mode::Batch {
            return self.push(event, None);
        }
        let (receipt, delivered) = oneshot::channel();
        self.push(event, Some(receipt)) && matches!(timeout(TIMEOUT, delivered).await, Ok(Ok(true)))
    }

    fn push(&self, event: &Event, receipt: Option<oneshot::Sender<bool>>) -> bool {
        self.queue
            .try_send(Item {
                event: Some(event.to_json(self.event_limit)),
                receipt,
            })
            .inspect_err(|_| self.errors.inc())
            .is_ok()
    }

    pub async fn flush(&self) {
        let (receipt, sent) = oneshot::channel();
        let flushed = async {
            self.queue
                .send(Item {
                    event: None,
                    receipt: Some(receipt),
                })
                .await
                .is_ok()
                && sent.await.is_ok()
        };
        if timeout(FLUSH_TIMEOUT, flushed).await.is_err() {
            tracing::warn!("the last audit events could not be sent to the webhook in time");
        }
    }
}

struct Sender {
    remote: Callee,
    options: AuditOptions,
    /// How long a batch waits to fill.
    wait: Duration,
    /// The least time between two batches.
    pace: Duration,
    errors: Arc<Counter>,
}

impl Sender {
    /// Runs until the auditor is dropped.
    async fn run(self, mut items: mpsc::Receiver<Item>) {
        while let Some(first) = items.recv().await {
            let began = Instant::now();
            let mut events = Vec::new();
            let mut receipts = Vec::new();
            let mut bytes = 0;
            let mut next = Some(first);
            while let Some(Item { event, receipt }) = next.take() {
                bytes += event.as_ref().map_or(0, Vec::len);
                events.extend(event);
                receipts.extend(receipt);
                if events.len() < self.options.audit_webhook_batch_max_size
                    && bytes < self.options.audit_webhook_truncate_max_batch_size
                {
                    next = if receipts.is_empty() {
                        timeout_at(began + self.wait, items.recv())
                            .await
                            .ok()
                            .flatten()
                    } else {
                        items.try_recv().ok()
                    };
                }
            }
            let is_delivered = events.is_empty() || self.send(&events).await;
            // A request that gave up waiting needs no receipt.
            for receipt in receipts {
                let _ = receipt.send(is_delivered);
            }
            // Even a sleep of zero lasts until the timer's next tick.
            if let Some(rest) = self.pace.checked_sub(began.elapsed()) {
                tokio::time::sleep(rest).await;
            }
        }
    }

    async fn send(&self, events: &[Vec<u8>]) -> bool {
        let body = [
            br#"{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":["#,
            &events.join(&b',')[..],
            b"]}",
        ]
        .concat();
        let sent = self.remote.post(body.into(), TIMEOUT, ATTEMPTS).await;
        if let Err(error) = &sent {
            self.errors.add(events.len() as f64);
            let events = events.len();
            tracing::error!(%error, events, "audit events could not be sent to the webhook");
        }
        sent.is_ok()
    }
}
