//! What the program hears from the system, and tells its supervisor.

/// The requests to stop. They are listened for before the start, so that an early one is not fatal.
pub(crate) struct Signals {
    #[cfg(unix)]
    streams: [tokio::signal::unix::Signal; 3],
}

/// A request to stop.
#[derive(Clone, Copy)]
pub(crate) enum Stop {
    #[cfg(unix)]
    Terminate,
    Interrupt,
}

impl Stop {
    /// An interrupt from a terminal has reached the child already, and a second would make it hurry.
    #[cfg(unix)]
    pub fn pass_on(self, child: &mut tokio::process::Child) {
        use rustix::process::{Pid, Signal, kill_process};
        let signal = match self {
            Stop::Terminate => Signal::TERM,
            Stop::Interrupt if std::io::IsTerminal::is_terminal(&std::io::stdin()) => return,
            Stop::Interrupt => Signal::INT,
        };
        if let Some(id) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // It fails only if the child has just ended.
            _ = kill_process(id, signal);
        }
    }

    #[cfg(not(unix))]
    pub fn pass_on(self, _: &mut tokio::process::Child) {}
}

#[cfg(unix)]
impl Signals {
    pub fn listen() -> std::io::Result<Signals> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Signals {
            streams: [
                signal(SignalKind::terminate())?,
                signal(SignalKind::interrupt())?,
                signal(SignalKind::hangup())?,
            ],
        })
    }

    pub async fn next(&mut self) -> Stop {
        let [terminate, interrupt, hangup] = &mut self.streams;
        loop {
            tokio::select! {
                _ = terminate.recv() => return Stop::Terminate,
                _ = interrupt.recv() => return Stop::Interrupt,
                _ = hangup.recv() => tracing::info!("SIGHUP is ignored: files that can be reloaded are when they change"),
            }
        }
    }
}

#[cfg(not(unix))]
impl Signals {
    pub fn listen() -> std::io::Result<Signals> {
        Ok(Signals {})
    }

    pub async fn next(&mut self) -> Stop {
        let _ = tokio::signal::ctrl_c().await;
        Stop::Interrupt
    }
}

/// Sends a state to systemd, if a unit of `Type=notify` runs the program.
#[cfg(target_os = "linux")]
pub(crate) fn notify_supervisor(state: &str) {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    let Ok(name) = std::env::var("NOTIFY_SOCKET") else {
        return;
    };
    let address = match name.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(&name),
    };
    let sent = address
        .and_then(|address| UnixDatagram::unbound()?.send_to_addr(state.as_bytes(), &address));
    if let Err(error) = sent {
        tracing::warn!(%error, "the supervisor at {name} could not be told {state}");
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn notify_supervisor(_: &str) {}
