//! `pintle up`: a server that makes whatever it needs.

use std::fs::File;
use std::time::Instant;

use pintle_local::Local;

use crate::arguments::Arguments;
use crate::defaults::defaults;
use crate::files::{read_if_present, shell_word, write_private};
use crate::folder::Folder;
use crate::keys::Keys;
use crate::running::Running;
use crate::settings::{Settings, flags_of};
use crate::{Outcome, kubeconfig, print};

/// Flags that a later start must not lose by accident, each with what would happen.
const GUARDED: [(&str, &str); 20] = [
    ("etcd-servers", "another store would be served"),
    ("etcd-prefix", "another store would be served"),
    (
        "etcd-servers-overrides",
        "the objects in the other etcd would be missing",
    ),
    ("event-ttl", "events would expire at another age"),
    (
        "service-cluster-ip-range",
        "Services would be outside the range",
    ),
    ("service-account-issuer", "every token would be void"),
    (
        "service-account-signing-key-file",
        "every token would be void",
    ),
    (
        "anonymous-auth",
        "requests without credentials would be let in",
    ),
    (
        "authentication-config",
        "its limits on who gets in would be gone",
    ),
    (
        "authorization-webhook-config-file",
        "its webhook would deny nothing",
    ),
    (
        "kubelet-certificate-authority",
        "kubelets would not be verified",
    ),
    ("backup-dir", "no backup would be taken"),
    ("audit-log-path", "the audit log would end"),
    (
        "audit-webhook-config-file",
        "its webhook would get no events",
    ),
    ("authorization-config", "its authorizers would deny nothing"),
    (
        "enable-admission-plugins",
        "those plugins would check nothing",
    ),
    (
        "admission-control-config-file",
        "admission would go back to its defaults",
    ),
    ("audit-policy-file", "nothing would be audited"),
    (
        "egress-selector-config-file",
        "calls would go around the tunnel",
    ),
    (
        "housekeeping",
        "the built-in controllers would run beside yours",
    ),
];

/// All that a command line of `pintle up` comes to.
pub(crate) struct Plan {
    pub folder: Folder,
    /// What the user said, on the command line or in a file.
    given: Settings,
    /// The same over the defaults.
    pub settings: Settings,
    pub arguments: Arguments,
}

impl Plan {
    pub fn make(words: &[String]) -> Outcome<Plan> {
        let typed = Arguments::read(words)?;
        let is_scratch = typed.to_options::<Arguments>()?.server.storage.in_memory;
        // The settings of the lasting server are not those of a scratch one beside it.
        let first_guess = match Folder::named(&typed) {
            Some(folder) => Some(folder).filter(|folder| !is_scratch || !folder.is_lasting()),
            None => Folder::usual().ok().filter(|_| !is_scratch),
        };
        let given = Arguments::with_file(typed, first_guess.as_ref())?;
        let named = Folder::named(&given);
        let mut folder = named.clone().map_or_else(Folder::usual, Ok)?;
        let mut settings = defaults()?
            .under(given.clone())
            .keeping(|name| name != "data-dir");
        let storage = settings.to_options::<pintle_store::StorageOptions>()?;
        if storage.in_memory && (named.is_none() || folder.is_lasting()) {
            folder.0.push("in-memory");
        } else if !storage.in_memory && storage.etcd_servers.is_empty() {
            settings = settings.with("data-dir", folder.path().display());
        }
        if !storage.in_memory && settings.get("changes-dir").is_none() {
            settings = settings.with("changes-dir", folder.changes().display());
        }
        let plan = Plan {
            arguments: Arguments::of(&settings)?,
            folder,
            given,
            settings,
        };
        plan.check_omissions()?;
        Ok(plan)
    }

    fn check_omissions(&self) -> Outcome {
        let (last, flags) = (self.folder.last_start()?, flags_of::<Arguments>());
        for (name, harm) in GUARDED
            .iter()
            .filter(|(name, _)| self.given.get(name).is_none())
        {
            let declared = flags
                .iter()
                .find(|flag| flag.name() == *name)
                .map_or("", |flag| flag.default);
            let usual = self.settings.get(name).unwrap_or(declared);
            if let Some(before) = last.get(name).filter(|before| *before != usual) {
                return Err(format!(
                    "the last start had --{name}={before}, and without it {harm}: give it again or put it in {}, \
                     or give --{name}={usual} to go without",
                    self.folder.settings().display()
                )
                .into());
            }
        }
        Ok(())
    }

    pub async fn keys(&self) -> Outcome<Keys> {
        let (keys, arguments) = (Keys::load(&self.folder)?, &self.arguments);
        keys.check_continuity(&self.folder, &arguments.server, arguments.program.new_keys)
            .await?;
        Ok(keys)
    }

    /// Takes the folder of a scratch server, or the next one if another has that.
    fn claim_scratch_folder(&mut self) -> Outcome<File> {
        let first = self.folder.0.clone();
        for number in 2.. {
            let path = self.folder.0.join("lock");
            if !path.exists() {
                write_private(&path, "")?;
            }
            let lock = File::open(&path)
                .map_err(|error| format!("cannot open {}: {error}", path.display()))?;
            match lock.try_lock() {
                Err(std::fs::TryLockError::WouldBlock) => {
                    self.folder.0 = first.join(format!("in-memory-{number}"))
                }
                _ => return Ok(lock),
            }
        }
        Err("every folder is taken".into())
    }
}

pub(crate) async fn run(words: &[String]) -> Outcome {
    let began = Instant::now();
    let mut plan = Plan::make(words)?;
    let running = Running::prepare(&plan.arguments, Some(plan.folder.clone()))?;
    let is_scratch = plan.arguments.server.storage.in_memory;
    let _lock = is_scratch
        .then(|| plan.claim_scratch_folder())
        .transpose()?;
    let (keys, folder) = (plan.keys().await?, &plan.folder);
    let local = Local::start(plan.arguments.server, &keys.cluster).await?;
    // Nothing is written before the start has succeeded, so a folder that is in use or damaged stays as it is.
    keys.save(folder)?;
    let (path, login) = (folder.kubeconfig(), local.login());
    let mut written = kubeconfig::write(folder, &login);
    if !is_scratch {
        written = written.and(folder.note_start(&plan.given.keeping(|name| name != "new-keys")));
    }
    // A server whose disk is full must still start, so that objects can be deleted.
    match written {
        Err(error) if read_if_present(&path)?.is_some() => tracing::warn!("{error}"),
        written => written?,
    }

    tokio::spawn(kubeconfig::keep_renewed(
        folder.clone(),
        login,
        keys.cluster,
    ));
    running.announce(&local.server, began);
    print(&format!(
        "\npintle is ready. In another terminal:\n\nexport KUBECONFIG={}\nkubectl get namespaces\n\n",
        shell_word(&path)
    ))?;
    running.until_stopped(local.server).await
}
