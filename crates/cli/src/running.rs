//! What goes on around a server, from before its start to after its stop.

use std::time::Instant;

use pintle_server::Server;

use crate::arguments::Arguments;
use crate::folder::Folder;
use crate::schedule::Schedule;
use crate::signals::{Signals, notify_supervisor};
use crate::{Outcome, allocator, logging};

pub(crate) struct Running {
    signals: Signals,
    schedule: Option<Schedule>,
}

impl Running {
    /// `folder` has the files that go into backups.
    pub fn prepare(arguments: &Arguments, folder: Option<Folder>) -> Outcome<Running> {
        logging::install(&arguments.program)?;
        #[cfg(unix)]
        raise_descriptor_limit();
        Ok(Running {
            schedule: Schedule::new(&arguments.backups, &arguments.server.storage, folder)?,
            signals: Signals::listen()?,
        })
    }

    pub fn announce(&self, server: &Server, began: Instant) {
        tracing::info!(
            "serving {} on https://{}, ready in {} ms",
            server.version(),
            server.address(),
            began.elapsed().as_millis()
        );
        notify_supervisor("READY=1");
    }

    /// Stops the server gracefully at the first signal, and at once at the second.
    pub async fn until_stopped(mut self, server: Server) -> Outcome {
        let backups = self
            .schedule
            .map(|schedule| schedule.start(server.metrics()));
        tokio::spawn(allocator::return_freed(server.store().clone()));
        self.signals.next().await;
        tracing::info!("shutting down");
        notify_supervisor("STOPPING=1");
        let stop = async {
            // A backup that is reading keeps the store from wiping its log.
            if let Some(backups) = backups {
                backups.stop().await;
            }
            server.stop().await;
        };
        tokio::select! {
            () = stop => Ok(()),
            _ = self.signals.next() => {
                Err("stopped by a second signal, before all requests were finished".into())
            }
        }
    }
}

/// Each connection takes a descriptor, and systemd's soft limit is 1,024.
#[cfg(unix)]
fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    ) {
        tracing::debug!(%error, "the limit of open files stays as it is");
    }
}
