//! The options of a create, update or patch.

use http::header::USER_AGENT;
use pintle_pipeline::{FieldValidation, WriteOptions, check_dry_run, refuse_options};
use pintle_resource::PatchType;
use pintle_value::{FieldErrors, Status, Str, Value};

use crate::call::Call;

const MAX_MANAGER_BYTES: usize = 128;

/// Reads and checks a request's parameters. `kind` names them in an error.
pub(super) fn write_options(
    call: &Call,
    kind: &str,
    patch: Option<PatchType>,
) -> Result<WriteOptions, Status> {
    let (query, mut errors, mut given) = (&call.info.query, FieldErrors::new(), Value::object());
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
        is_patch: call.head.method == http::Method::PATCH,
        ..WriteOptions::new(&field_manager, &given)
    })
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
