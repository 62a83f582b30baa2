//! `pintle check`: all that a start would refuse in flags and files, without one.

use pintle_local::Local;
use pintle_server::{Options, Server};

use crate::arguments::Arguments;
use crate::schedule::Schedule;
use crate::up::Plan;
use crate::{Outcome, print, serve};

pub(crate) async fn run(words: &[String]) -> Outcome {
    let scratch = tempfile::tempdir()?;
    // An audit log is opened along with its flags.
    let rehearsal = |arguments: &Arguments| -> Outcome<Options> {
        Schedule::new(&arguments.backups, &arguments.server.storage, None)?;
        let mut options = arguments.server.clone();
        if let Some(log) = &mut options.audit.audit_log_path {
            *log = scratch.path().join("audit.log");
        }
        Ok(options)
    };
    let text = match words.split_first() {
        Some((first, rest)) if first == "up" => {
            let plan = Plan::make(rest)?;
            let (options, keys) = (rehearsal(&plan.arguments)?, plan.keys().await?);
            Local::check(options, &keys.cluster).await?;
            format!(
                "# The keys are in {}: ca.crt is trusted for clients and signs the serving certificate, and sa.key signs tokens.\n{}",
                plan.folder.pki().display(),
                plan.settings.to_text()
            )
        }
        _ => {
            let (settings, mut arguments) = serve::plan(words)?;
            serve::use_cert_dir(&mut arguments, Some(scratch.path()))?;
            Server::check(rehearsal(&arguments)?, Default::default()).await?;
            settings.to_text()
        }
    };
    print(&format!("# The flags and their files are sound.\n{text}"))
}
