//! The options of a create, update or patch.

use http::header::USER_AGENT;
use pintle_request::Notes;
use pintle_value::{FieldErrors, Status, Str, Value, value};

use super::PatchType;
use crate::call::Call;

const MAX_MANAGER_BYTES: usize = 128;

/// What happens to unknown and repeated fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FieldValidation {
    Ignore,
    #[default]
    Warn,
    Strict,
}

impl FieldValidation {
    /// Warns of the problems, or gives the text that refuses them.
    pub fn judge(self, problems: Vec<String>, notes: &Notes) -> Result<(), String> {
        match self {
            FieldValidation::Strict if !problems.is_empty() => {
                return Err(format!("strict decoding error: {}", problems.join(", ")));
            }
            FieldValidation::Warn => problems.into_iter().for_each(|problem| notes.warn(problem)),
            _ => {}
        }
        Ok(())
    }
}

/// A write's query parameters.
#[derive(Clone, Debug, Default)]
pub(crate) struct WriteOptions {
    pub dry_run: bool,
    /// As given, or else from the user agent.
    pub field_manager: Str,
    pub field_validation: FieldValidation,
    pub force: bool,
    /// The parameters that were given, as admission is shown them if the write creates.
    pub as_create: Value,
    /// The same if it updates.
    pub as_update: Value,
}

impl WriteOptions {
    /// Reads and checks a request's parameters. `kind` names them in an error.
    pub fn read(call: &Call, kind: &str, patch: Option<PatchType>) -> Result<WriteOptions, Status> {
        let (query, mut errors, mut given) =
            (&call.info.query, FieldErrors::new(), Value::object());
        let (manager, validation, force) = (
            query.text("fieldManager"),
            query.text("fieldValidation"),
            query.flag("force"),
        );
        if query.get("dryRun").is_some() {
            given.set("dryRun", query.all("dryRun").collect::<Value>());
        }
        given.set_or_remove("fieldManager", manager);
        given.set_or_remove("fieldValidation", validation);
        match patch {
            Some(PatchType::Apply) if manager.is_empty() => {
                errors.required("fieldManager", "is required for apply patch")
            }
            Some(PatchType::Apply) | None => {}
            Some(_) if force.is_some() => {
                errors.forbidden("force", "may not be specified for non-apply patch")
            }
            Some(_) => {}
        }
        if manager.len() > MAX_MANAGER_BYTES {
            errors.too_long("fieldManager", MAX_MANAGER_BYTES);
        }
        if !manager.chars().all(is_printable) {
            errors.invalid(
                "fieldManager",
                manager,
                "must have only printable characters",
            );
        }
        check_dry_run(&given["dryRun"], &mut errors);
        let field_validation = match validation {
            "Ignore" => FieldValidation::Ignore,
            "Strict" => FieldValidation::Strict,
            "" | "Warn" => FieldValidation::Warn,
            other => {
                errors.not_supported("fieldValidation", other, &["", "Ignore", "Strict", "Warn"]);
                FieldValidation::Strict
            }
        };
        refuse_options(kind, &errors)?;
        let field_manager = if manager.is_empty() {
            manager_of_agent(call)
        } else {
            manager.into()
        };
        Ok(WriteOptions {
            field_validation,
            force: force == Some(true),
            ..WriteOptions::new(&field_manager, &given)
        })
    }

    /// The options of a manager who gave these fields of a CreateOptions or UpdateOptions.
    pub fn new(field_manager: &str, given: &Value) -> WriteOptions {
        let typed = |kind: &str| {
            let mut options = value!({"apiVersion": "meta.k8s.io/v1", "kind": kind});
            options.fields_mut().extend(given.fields().iter());
            options
        };
        WriteOptions {
            dry_run: !given["dryRun"].is_zero(),
            field_manager: field_manager.into(),
            as_create: typed("CreateOptions"),
            as_update: typed("UpdateOptions"),
            ..WriteOptions::default()
        }
    }

    /// For a delete, whose own options say whether it is a dry run.
    pub fn for_delete(options: &Value) -> WriteOptions {
        WriteOptions {
            dry_run: !options["dryRun"].is_zero(),
            ..WriteOptions::default()
        }
    }
}

fn is_printable(character: char) -> bool {
    character == ' ' || !(character.is_control() || character.is_whitespace())
}

/// The user agent's product name.
fn manager_of_agent(call: &Call) -> Str {
    let agent = call
        .head
        .headers
        .get(USER_AGENT)
        .map(|agent| String::from_utf8_lossy(agent.as_bytes()))
        .unwrap_or_default();
    let mut name: Str = agent
        .split('/')
        .next()
        .unwrap_or("")
        .chars()
        .filter(|character| is_printable(*character))
        .collect();
    name.truncate(name.floor_char_boundary(MAX_MANAGER_BYTES));
    if name.is_empty() {
        "unknown".into()
    } else {
        name
    }
}

pub(super) fn check_dry_run(dry_run: &Value, errors: &mut FieldErrors) {
    if dry_run.texts().any(|stage| stage != "All") {
        errors.not_supported("dryRun", dry_run, &["All"]);
    }
}

/// The 422 for faulty options, if there are any faults.
pub(crate) fn refuse_options(kind: &str, errors: &FieldErrors) -> Result<(), Status> {
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Status::invalid("meta.k8s.io", kind, "", errors))
    }
}
