//! The release that a store is served as. It changes only when `--emulated-version` names another,
//! so that replacing the program never upgrades a cluster.

use pintle_flags::FlagValue;
use pintle_release::{ApiLifecycle, Features, Release};
use pintle_schema::protobuf::Envelope;
use pintle_store::{CollectionSpec, Note, Snapshot, Store};

use crate::error::StartError;

/// What pintle served, unless told otherwise, before stores had a record.
const UNRECORDED: &str = "1.34";

pub(crate) struct ServedRelease {
    pub release: Release,
    reason: String,
}

impl ServedRelease {
    pub fn choose(flag: Option<Release>, store: &Store) -> Result<ServedRelease, StartError> {
        let recorded = store.note(Note::ServedAs);
        let recorded = recorded.map(|note| String::from_utf8_lossy(&note.data()).into_owned());
        let (release, reason) = match (flag, recorded) {
            (Some(release), Some(before)) if before != release.to_string() => (
                release,
                format!("--emulated-version says so, and until now it was {before}"),
            ),
            (Some(release), _) => (release, "--emulated-version says so".into()),
            (None, Some(recorded)) => {
                let release = Release::parse(&recorded).map_err(|_| {
                    StartError::new(format_args!(
                        "this store is served as Kubernetes {recorded:?}, which this pintle cannot be: \
                         upgrade pintle, or go back to an earlier release with --emulated-version"
                    ))
                })?;
                (
                    release,
                    "the store records it; --emulated-version changes that".into(),
                )
            }
            (None, None) if store.was_empty() => (Release::default(), "the store is new".into()),
            (None, None) => {
                let release = Release::parse(UNRECORDED).map_err(StartError::new)?;
                if let Some(sign) = sign_of_later(release, store) {
                    return Err(StartError::new(format_args!(
                        "this store records no release, and holds {sign}, which only one after {release} writes: \
                         name the cluster's with --emulated-version"
                    )));
                }
                (
                    release,
                    "the store has data and records no release; --emulated-version changes that"
                        .into(),
                )
            }
        };
        Ok(ServedRelease { release, reason })
    }

    /// For when the start can no longer fail.
    pub async fn announce(&self, store: &Store) {
        tracing::info!(
            "serving as Kubernetes {}, since {}",
            self.release,
            self.reason
        );
        self.record(store).await;
    }

    pub async fn record(&self, store: &Store) {
        // A server whose store is full must still start.
        if let Err(error) = store
            .set_note(Note::ServedAs, Some(&self.release.to_string()))
            .await
        {
            tracing::warn!(%error, "the release could not be recorded: give --emulated-version at the next start");
        }
    }
}

/// Something in the store that no release up to `last` writes.
fn sign_of_later(last: Release, store: &Store) -> Option<String> {
    let stored = |group: &str, plural: &str| -> Snapshot {
        let spec = CollectionSpec {
            prefix: plural.into(),
            group: group.into(),
            resource: plural.into(),
            ..CollectionSpec::default()
        };
        store.open(spec).snapshot()
    };
    for api in ApiLifecycle::all() {
        let (version, plural) = (api.within, api.plural);
        let stores_it = |release: &Release| api.is_stored(Features::of(*release));
        if Release::all()
            .find(stores_it)
            .is_some_and(|first| first.follows(last))
            && store.holds(plural)
        {
            let is_it = |data: &[u8]| {
                Envelope::open(data)
                    .is_ok_and(|envelope| envelope.api_version == version.api_version)
            };
            if stored(version.group, plural)
                .iter()
                .any(|object| is_it(&object.data()))
            {
                return Some(format!("{plural} in {}", version.api_version));
            }
        }
    }
    // Every server of 1.35 or later adds this group to the built-in role when it starts.
    let (role, group) = ("system:aggregate-to-view", b"events.k8s.io");
    let roles = stored("rbac.authorization.k8s.io", "clusterroles");
    let has_group = roles
        .get(role)?
        .data()
        .windows(group.len())
        .any(|bytes| bytes == group);
    has_group.then(|| format!("events.k8s.io in the role {role}"))
}
