//! Server-side apply.

use pintle_value::{Status, Value, json};

use super::compare::Difference;
use super::config::stated_fields;
use super::entries::{Entries, Entry};
use super::layout::Place;
use super::manager::{FieldManager, Taken, without_managers};
use super::merge::merge;
use super::set::FieldSet;
use super::unmanaged;

/// Where client-side apply keeps its configuration.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

impl FieldManager<'_> {
    /// Applies a configuration to `live`, or to nothing. The result has its new `managedFields`.
    pub async fn apply(
        &self,
        live: Option<&Value>,
        config: &Value,
        force: bool,
    ) -> Result<Value, Status> {
        let mut stated = self.check(config)?;
        let mut entries = live
            .map_or(Some(Entries::default()), Entries::of_stored)
            .ok_or_else(|| Status::new(500, "", "the object's managedFields are malformed"))?;
        if let Some(untracked) = live.filter(|_| entries.0.is_empty()) {
            FieldManager {
                name: "before-first-apply",
                ..*self
            }
            .record(&mut entries, None, untracked)
            .await?;
        }
        self.reconcile(&mut entries).await?;
        let live = live.map_or_else(|| self.schema.zero(), without_managers);
        let mut merged = merge(Place::of(self.schema), &live, config);

        let mut entry = Entry::new(self.name, true, self.api_version, self.subresource);
        let previous = entries.take(&entry);
        stated.remove_whole(self.reset_fields);
        let mut managed = stated.clone();
        unmanaged::strip(&mut managed);
        entry.set_fields(managed);
        if let Some(previous) = previous.as_ref().filter(|previous| {
            previous.api_version != entry.api_version || previous.fields() != entry.fields()
        }) {
            merged = self
                .drop_unstated(merged, previous, &stated, &entries)
                .await?;
        }

        let (_, mut taken) = self
            .take_from_others(&mut entries, &live, &merged, !force)
            .await?;
        if self.name == "kubectl" {
            self.forgive_client_side_apply(&live, &mut taken);
        }
        if !taken.is_empty() {
            return Err(conflict(&taken));
        }
        if merged == live {
            entry.time = previous.map(|previous| previous.time).unwrap_or_default();
        } else {
            entry.touch();
        }
        if self.name == "kubectl"
            && merged
                .annotation(LAST_APPLIED)
                .is_some_and(|text| !text.is_empty())
        {
            update_last_applied(&mut merged, config);
        }
        entries.0.push(entry);
        entries.store(&mut merged);
        Ok(merged)
    }

    fn check(&self, config: &Value) -> Result<FieldSet, Status> {
        if config.api_version() != self.api_version {
            let (found, wanted) = (config.api_version(), self.api_version);
            return Err(Status::bad_request(format_args!(
                "the applied configuration has apiVersion {found:?}, and must have {wanted:?}"
            )));
        }
        if !config.metadata()["managedFields"].is_null() {
            return Err(Status::bad_request(
                "metadata.managedFields must be nil in an applied configuration",
            ));
        }
        stated_fields(self.schema, config).map_err(|faults| {
            let (namespace, name, kind) = (config.namespace(), config.name(), config.kind());
let group = if self.api_version.contains('/') { "" } else { "/" };
            Status::new(
                500,
                "",
                format_args!(
                    "failed to create typed patch object ({namespace}/{name}; {group}{}, Kind={kind}): {}", self.api_version,
                    faults.join("; ")
                ),
            )
        })
    }

    /// kubectl may take over what its client-side apply set, if nobody has changed that since.
    fn forgive_client_side_apply(&self, live: &Value, taken: &mut Vec<Taken>) {
        if let Some(last) = live
            .annotation(LAST_APPLIED)
            .and_then(|text| json::parse(text.as_bytes()).ok())
            && last.api_version() == self.api_version
            && let Ok(mut forgiven) = stated_fields(self.schema, &last)
            && let Ok(drift) = Difference::between(Place::of(self.schema), &last, live)
        {
            forgiven.subtract(&drift.changed);
            forgiven.subtract(&drift.removed);
            taken.retain_mut(|taken| {
                taken.fields.subtract(&forgiven);
                !taken.fields.is_empty()
            });
        }
    }
}

fn update_last_applied(object: &mut Value, config: &Value) {
    let mut config = config.clone();
    if config.annotation(LAST_APPLIED).is_some() {
        config.metadata_mut().at("annotations").remove(LAST_APPLIED);
    }
    let annotations = object.metadata_mut().at("annotations");
    annotations.set(LAST_APPLIED, format!("{config}\n"));
    if annotations
        .fields()
        .iter()
        .map(|(key, text)| key.len() + text.text().len())
        .sum::<usize>()
        > MAX_ANNOTATION_BYTES
    {
        annotations.remove(LAST_APPLIED);
    }
}

fn conflict(taken: &[Taken]) -> Status {
    let (mut status, mut lines) = (Status::new(409, "Conflict", ""), Vec::new());
    for Taken { from, fields } in taken {
        let mut manager = format!("{:?}", from.manager);
        if !from.subresource.is_empty() {
            manager += &format!(" with subresource {:?}", from.subresource);
        }
        if !from.is_applied {
            manager += &format!(" using {}", from.api_version);
        }
        let paths = fields.paths();
        for path in &paths {
            status = status.with_cause(
                "FieldManagerConflict",
                path,
                format_args!("conflict with {manager}"),
            );
        }
        lines.push(match paths.as_slice() {
            [only] if taken.len() == 1 => format!("conflict with {manager}: {only}"),
            _ => format!("conflicts with {manager}:\n- {}", paths.join("\n- ")),
        });
    }
    let count = status.details_mut().causes.len();
    status.message = format!(
        "Apply failed with {count} conflict{}: {}",
        if count == 1 { "" } else { "s" },
        lines.join("\n")
    );
    status
}
