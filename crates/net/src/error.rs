//! Mistakes in configuration, and failed calls.

use std::fmt::{self, Display};
use std::path::Path;
use std::time::Duration;

/// A mistake in a flag or a file, as one line that names it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl ConfigError {
    /// A mistake that `problem` describes in full.
    pub fn new(problem: impl Display) -> Self {
        Self(problem.to_string())
    }

    /// A mistake in a file.
    pub fn in_file(path: &Path, problem: impl Display) -> Self {
        Self(format!("{}: {problem}", path.display()))
    }
}

/// How far a call got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallStage {
    /// The Service does not exist, or lacks the port.
    Service,
    /// The Service has no ready endpoints.
    Endpoints,
    /// The name did not resolve, or the connection or the request on it was not accepted.
    Connect,
    /// The handshake failed, or the certificate was not trusted.
    Tls,
    /// The connection broke before the reply.
    Request,
    /// The peer reset the connection before the reply, or stopped answering pings.
    Reset,
    /// No complete reply came in time.
    Timeout,
    /// The reply was not what the protocol asks for.
    Reply,
}

impl Display for CallStage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Service => "no such Service",
            Self::Endpoints => "no ready endpoints",
            Self::Connect => "connect",
            Self::Tls => "TLS",
            Self::Request | Self::Reset => "request",
            Self::Timeout => "timeout",
            Self::Reply => "bad reply",
        })
    }
}

/// A failed call. It shows as `connect (10.0.0.7:443): connection refused`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{stage} ({address}): {detail}")]
pub struct CallError {
    /// How far it got.
    pub stage: CallStage,
    /// The host and port, or the Service.
    pub address: String,
    /// What happened.
    pub detail: String,
}

impl CallError {
    /// A failure at `stage`.
    pub fn new(stage: CallStage, address: impl Display, detail: impl Display) -> Self {
        Self {
            stage,
            address: address.to_string(),
            detail: detail.to_string(),
        }
    }

    /// A call that took longer than `limit`, in the words that Go's clients look for.
    pub fn late(address: impl Display, limit: Duration) -> Self {
        let detail = format_args!("context deadline exceeded: no reply within {limit:?}");
        Self::new(CallStage::Timeout, address, detail)
    }

    /// Whether the peer may have acted on the request.
    pub fn may_have_arrived(&self) -> bool {
        matches!(
            self.stage,
            CallStage::Request | CallStage::Reset | CallStage::Timeout | CallStage::Reply
        )
    }

    /// A failure described by an error and all its causes.
    pub fn caused(
        stage: CallStage,
        address: impl Display,
        error: &(dyn std::error::Error + 'static),
    ) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source()).map(|error| {
            // Clients look for "connection refused" in lower case, as Go writes it.
            match error.downcast_ref::<std::io::Error>() {
                Some(error) if error.raw_os_error().is_some() => error.to_string().to_lowercase(),
                _ => error.to_string(),
            }
        });
        Self::new(stage, address, causes.collect::<Vec<_>>().join(": "))
    }
}
