//! The ways in which an update can say what the object is to become.

use pintle_patch::FieldManager;
use pintle_registry::Edit;
use pintle_resource::{PatchType, Resource};
use pintle_tasks::offload;
use pintle_value::{FieldErrors, Status, Value};

use crate::draft::{Draft, unknown_fields, whole_numbers};
use crate::options::FieldValidation;
use crate::submission::Submission;

/// A JSON patch with this many operations may take long, since each can move a whole list.
const COSTLY_OPERATIONS: usize = 64;

/// What an update does to the object that it finds.
pub enum Alteration<'a> {
    /// Puts this decoded object in its place.
    Replace(Value),
    /// Patches it. The strings are strict validation's complaints about the patch's text.
    Patch(PatchType, Value, Vec<String>),
    /// Edits it, once for each attempt.
    Edit(Edit<'a>),
    /// Edits it as a step of a request that was admitted as something else, such as a binding.
    /// Admission, rules and managed fields do not see it.
    Step(Edit<'a>),
}

impl Alteration<'_> {
    /// Parses a patch.
    pub fn patch(patch_type: PatchType, body: &[u8]) -> Result<Alteration<'static>, Status> {
        let draft = if patch_type == PatchType::Apply {
            Draft::from_yaml(body)
        } else {
            Draft::from_json(None, body)
        };
        let Draft { tree, problems } = draft.map_err(|problem| {
            Status::bad_request(format_args!("error decoding patch: {problem}"))
        })?;
        match (patch_type, &tree) {
            (PatchType::Json, _) => Ok(Alteration::Patch(patch_type, tree, problems)),
            (PatchType::Strategic, Value::Object(_) | Value::Null) => {
                Ok(Alteration::Patch(patch_type, whole_numbers(tree), problems))
            }
            (_, Value::Object(_) | Value::Null) => {
                Ok(Alteration::Patch(patch_type, tree, problems))
            }
            _ => Err(Status::bad_request(format_args!(
                "error decoding patch: expected an object, found {}",
                tree.type_name()
            ))),
        }
    }

    pub(crate) fn is_apply(&self) -> bool {
        matches!(self, Alteration::Patch(PatchType::Apply, ..))
    }

    /// The object that `old` becomes, in normal form and with its managed fields. Only an apply or a replacement can do without `old`.
    pub(crate) async fn make(
        &self,
        submission: Submission<'_>,
        row: &Resource,
        manager: FieldManager<'_>,
        old: Option<&Value>,
    ) -> Result<Value, Status> {
        let mut object = old.cloned().unwrap_or_default();
        let stored = old.unwrap_or(&pintle_value::NULL);
        let problems = match self {
            Alteration::Replace(replacement) => {
                object = replacement.clone();
                let unknown = unknown_fields(&row.rules.drop_unreleased(&mut object, stored));
                submission
                    .options
                    .field_validation
                    .judge(unknown, submission.notes)
                    .map_err(Status::bad_request)?;
                None
            }
            Alteration::Edit(edit) | Alteration::Step(edit) => {
                edit(&mut object).map(|()| Some(&[][..]))?
            }
            Alteration::Patch(PatchType::Json, patch, problems) => {
                let mut apply = || pintle_patch::json_patch(&mut object, patch);
                if patch.items().len() < COSTLY_OPERATIONS {
                    apply()
                } else {
                    Box::pin(offload(apply)).await?
                }?;
                Some(&problems[..])
            }
            Alteration::Patch(PatchType::Merge, patch, problems) => {
                pintle_patch::merge_patch(&mut object, patch);
                Some(&problems[..])
            }
            Alteration::Patch(PatchType::Strategic, patch, problems) => {
                pintle_patch::strategic_merge_patch(row.schema(), &mut object, patch)?;
                // Kubernetes patches the typed object, whose type no patch can change.
                object.set("apiVersion", &row.api_version);
                object.set("kind", &row.kind);
                Some(&problems[..])
            }
            Alteration::Patch(PatchType::Apply, config, problems) => {
                return apply(submission, row, manager, old, config, problems).await;
            }
        };
        if let Some(problems) = problems {
            let mut draft = Draft {
                tree: object,
                problems: problems.to_vec(),
            };
            draft
                .conform(row, Some(stored))
                .and_then(|()| {
                    submission
                        .options
                        .field_validation
                        .judge(draft.problems, submission.notes)
                })
                .map_err(invalid_patch)?;
            object = draft.tree;
            row.rules.drop_nulls(&mut object);
        }
        manager.update(old, &mut object).await;
        Ok(object)
    }
}

async fn apply(
    submission: Submission<'_>,
    row: &Resource,
    manager: FieldManager<'_>,
    old: Option<&Value>,
    config: &Value,
    problems: &[String],
) -> Result<Value, Status> {
    if config.kind() != row.kind {
        return Err(Status::bad_request(format_args!(
            "invalid object type: the applied configuration's kind is {:?}, not {:?}",
            config.kind(),
            row.kind
        )));
    }
    let stored = old.unwrap_or(&pintle_value::NULL);
    if let Some(path) = row
        .rules
        .drop_unreleased(&mut config.clone(), stored)
        .first()
    {
        return Err(Status::new(
            500,
            "",
            format_args!(
                "failed to create typed patch object: .{path}: field not declared in schema"
            ),
        ));
    }
    let mut draft = Draft::from(manager.apply(old, config, submission.options.force).await?);
    // An apply that changes only owners adds no defaults, which an object from another version may lack.
    let is_content = |(name, _): &(&str, &Value)| *name != "metadata";
    let untouched = old.filter(|old| {
        row.is_stored_as_written()
            && old.fields().iter().filter(is_content).eq(draft
                .tree
                .fields()
                .iter()
                .filter(is_content))
    });
    draft.conform(row, Some(stored)).map_err(|problem| {
        Status::new(
            500,
            "",
            format_args!("failed to convert the applied object: {problem}"),
        )
    })?;
    if let Some(old) = untouched {
        let conformed = std::mem::replace(&mut draft.tree, old.clone());
        draft.tree.copy_field("metadata", &conformed);
    }
    let validation: FieldValidation = submission.options.field_validation;
    validation
        .judge(problems.to_vec(), submission.notes)
        .map_err(Status::bad_request)?;
    Ok(draft.tree)
}

fn invalid_patch(problem: String) -> Status {
    let mut errors = FieldErrors::new();
    errors.add(pintle_value::ErrorKind::Invalid, "patch", None, problem);
    Status::invalid("", "", "", &errors)
}
