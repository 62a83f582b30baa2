//! The ControllerRevisions in which StatefulSets and DaemonSets keep their history.

use pintle_value::{Status, Value, json, value};

use super::ownership;
use crate::cluster::{Kind, Turn, controlled_by, int, template_hash};

pub(super) const REVISION_LABEL: &str = "controller-revision-hash";

pub(super) struct History {
    /// The one with the owner's template.
    pub latest: Value,
    /// From the oldest.
    earlier: Vec<Value>,
}

/// The template that a revision restores.
pub(super) fn template_of(revision: &Value) -> Value {
    let patch = json::parse(&json::to_vec(&revision["data"])).unwrap_or_default();
    let mut template = patch["spec"]["template"].clone();
    template.remove("$patch");
    template
}

impl History {
    /// Makes the owner's template its latest revision. `hash_label` is where a revision has its hash.
    /// `None` means that the name was taken: the owner's count of collisions is raised, which brings another turn.
    pub async fn of(
        turn: &Turn<'_>,
        owner: &Value,
        hash_label: &str,
    ) -> Result<Option<History>, Status> {
        let mut earlier = ownership::claim(turn, owner, Kind::ControllerRevision).await?;
        earlier.sort_by_key(|revision| int(&revision["revision"]));
        let template = &owner["spec"]["template"];
        let found = earlier
            .iter()
            .rposition(|revision| template_of(revision) == *template)
            .map(|at| earlier.remove(at));
        let number = earlier
            .last()
            .map_or(0, |last| int(&last["revision"]))
            .saturating_add(1);
        if let Some(latest) = found {
            if int(&latest["revision"]) < number {
                turn.edit(&latest, "", |latest| latest.set("revision", number))
                    .await?;
            }
            return Ok(Some(History { latest, earlier }));
        }
        let collisions = int(&owner["status"]["collisionCount"]);
        let (hash, mut patch) = (template_hash(template, collisions), template.clone());
        patch.set("$patch", "replace");
        let stem = owner.name().get(..223).unwrap_or(owner.name());
        let mut revision = value!({
            "metadata": {
                "namespace": owner.namespace(), "name": format!("{stem}-{hash}"), "labels": &template.metadata()["labels"],
                "annotations": &owner.metadata()["annotations"], "ownerReferences": [controlled_by(owner)],
            },
            "data": {"spec": {"template": patch}}, "revision": number,
        });
        revision.metadata_mut().at("labels").set(hash_label, hash);
        match turn.create(Kind::ControllerRevision, revision).await {
            Err(status) if status.is_already_exists() => {
                turn.edit(owner, "status", |owner| {
                    owner.at("status").set("collisionCount", collisions + 1)
                })
                .await?;
                Ok(None)
            }
            made => Ok(Some(History {
                latest: made?,
                earlier,
            })),
        }
    }

    pub fn named(&self, name: &str) -> Option<&Value> {
        self.earlier
            .iter()
            .chain([&self.latest])
            .find(|revision| revision.name() == name)
    }

    /// Deletes the oldest of those that are not in use, down to the owner's limit.
    pub async fn prune(
        &self,
        turn: &Turn<'_>,
        owner: &Value,
        is_in_use: impl Fn(&Value) -> bool,
    ) -> Result<(), Status> {
        let idle = Vec::from_iter(self.earlier.iter().filter(|revision| !is_in_use(revision)));
        let limit =
            usize::try_from(int(&owner["spec"]["revisionHistoryLimit"])).unwrap_or(usize::MAX);
        for revision in &idle[..idle.len().saturating_sub(limit)] {
            turn.delete(revision).await?;
        }
        Ok(())
    }
}
