//! Serving with kube-apiserver's flags.

use std::path::{Path, PathBuf};
use std::time::Instant;

use pintle_flags::FlagValue;
use pintle_local::pki::{Authority, YEAR};
use pintle_server::{Credentials, Server};

use crate::arguments::Arguments;
use crate::folder::Folder;
use crate::running::Running;
use crate::settings::Settings;
use crate::{Outcome, envtest, files, parent};

/// Nothing renews the pair in `--cert-dir`, since its authority is thrown away.
const SELF_SIGNED_YEARS: u32 = 10;

/// The flags of a command line and of its settings file.
pub(crate) fn plan(words: &[String]) -> Outcome<(Settings, Arguments)> {
    let typed = Arguments::read(words)?;
    let folder = Folder::named(&typed);
    let settings = Arguments::with_file(typed, folder.as_ref())?;
    let arguments = Arguments::of(&settings)?;
    Ok((settings, arguments))
}

pub(crate) async fn run(words: &[String]) -> Outcome {
    let began = Instant::now();
    let (settings, mut arguments) = plan(words)?;
    let running = Running::prepare(&arguments, Folder::named(&settings))?;
    let options = &mut arguments.server;
    inherit(&mut options.serving.housekeeping, "PINTLE_HOUSEKEEPING")?;
    inherit(&mut options.simulation.simulate, "PINTLE_SIMULATE")?;
    if envtest::is_stand_in(&options.storage.etcd_servers).await {
        tracing::info!(
            "--etcd-servers names pintle's own stand-in for etcd, so objects are kept in memory"
        );
        (options.storage.etcd_servers, options.storage.in_memory) = (Vec::new(), true);
        parent::exit_with_it();
    }
    use_cert_dir(&mut arguments, None)?;
    let server = Server::start(arguments.server, Credentials::default()).await?;
    running.announce(&server, began);
    running.until_stopped(server).await
}

/// Takes a flag that was not given from the environment, which is all that envtest lets a test's runner set.
fn inherit<T: FlagValue>(flag: &mut Option<T>, variable: &str) -> Outcome {
    if flag.is_none() {
        let setting = std::env::var(variable).unwrap_or_default();
        *flag = FlagValue::parse(&setting).map_err(|problem| format!("{variable} {problem}"))?;
    }
    Ok(())
}

/// Points a server without a certificate at the pair in `--cert-dir`. If that is not there, it is
/// made, in `instead` if that is given, and signed by a throwaway authority.
pub(crate) fn use_cert_dir(arguments: &mut Arguments, instead: Option<&Path>) -> Outcome {
    let options = &mut arguments.server;
    if options.tls.tls_cert_file.is_some() || options.tls.tls_private_key_file.is_some() {
        if !options.tls.tls_san.is_empty() {
            return Err("--tls-san cannot add names to the certificate of --tls-cert-file".into());
        }
        return Ok(());
    }
    let beside_data = options
        .storage
        .data_dir
        .as_ref()
        .map(|folder| folder.join("pki"));
    let folder = arguments
        .program
        .cert_dir
        .clone()
        .or(beside_data)
        .unwrap_or_else(|| PathBuf::from("/var/run/kubernetes"));
    let pair_in = |folder: &Path| (folder.join("apiserver.crt"), folder.join("apiserver.key"));
    let (mut certificate, mut key) = pair_in(&folder);
    if !certificate.exists() && !key.exists() {
        let folder = instead.unwrap_or(&folder);
        (certificate, key) = pair_in(folder);
        let authority = Authority::generate()?;
        let pair = authority.issue(&pintle_local::serving(options)?, YEAR * SELF_SIGNED_YEARS)?;
        files::write_private(&key, &pair.key)?;
        files::write_private(
            &certificate,
            &(pair.certificate + &authority.pair.certificate),
        )?;
        tracing::info!(
            "made a self-signed serving certificate in {}",
            folder.display()
        );
    }
    (options.tls.tls_cert_file, options.tls.tls_private_key_file) = (Some(certificate), Some(key));
    Ok(())
}
