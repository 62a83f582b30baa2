//! The options of a write, and the checks that every source of them shares.

use std::sync::LazyLock;

use pintle_request::Notes;
use pintle_value::{FieldErrors, Status, Str, Value, value};

/// What happens to unknown and repeated fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FieldValidation {
    /// They are dropped.
    Ignore,
    /// They are dropped with a warning.
    #[default]
    Warn,
    /// They fail the request.
    Strict,
}

impl FieldValidation {
    /// Warns of the problems, or gives the text that refuses them.
    pub(crate) fn judge(self, problems: Vec<String>, notes: &Notes) -> Result<(), String> {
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
pub struct WriteOptions {
    /// Whether nothing is to be stored.
    pub dry_run: bool,
    /// As given, or else from the user agent.
    pub field_manager: Str,
    /// What happens to unknown and repeated fields.
    pub field_validation: FieldValidation,
    /// Whether an apply takes fields from other managers.
    pub force: bool,
    /// The parameters that were given, as admission is shown them if the write creates.
    pub as_create: Value,
    /// The same if it updates.
    pub as_update: Value,
    /// Whether the request is a patch.
    pub is_patch: bool,
}

impl WriteOptions {
    /// The options of a manager who gave these fields of a CreateOptions or UpdateOptions.
    pub fn new(field_manager: &str, given: &Value) -> WriteOptions {
        static EMPTY: LazyLock<[Value; 2]> = LazyLock::new(|| {
            ["CreateOptions", "UpdateOptions"]
                .map(|kind| value!({"apiVersion": "meta.k8s.io/v1", "kind": kind}))
        });
        let [as_create, as_update] = EMPTY.clone().map(|mut options| {
            options.fields_mut().extend(given.fields().iter());
            options
        });
        WriteOptions {
            dry_run: !given["dryRun"].is_zero(),
            field_manager: field_manager.into(),
            as_create,
            as_update,
            is_patch: false,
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

/// Finds the faults of a `dryRun`.
pub fn check_dry_run(dry_run: &Value, errors: &mut FieldErrors) {
    if dry_run.texts().any(|stage| stage != "All") {
        errors.not_supported("dryRun", dry_run, &["All"]);
    }
}

/// The 422 for faulty options, if there are any faults.
pub fn refuse_options(kind: &str, errors: &FieldErrors) -> Result<(), Status> {
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Status::invalid("meta.k8s.io", kind, "", errors))
    }
}

/// The 422 for a faulty DeleteOptions.
pub fn check_delete_options(options: &Value) -> Result<(), Status> {
    let (mut errors, policy) = (FieldErrors::new(), &options["propagationPolicy"]);
    if !policy.is_null() && !options["orphanDependents"].is_null() {
        errors.invalid(
            "propagationPolicy",
            policy,
            "orphanDependents and propagationPolicy cannot both be set",
        );
    }
    if !matches!(
        policy.as_str(),
        None | Some("Foreground" | "Background" | "Orphan")
    ) {
        errors.not_supported(
            "propagationPolicy",
            policy,
            &["Foreground", "Background", "Orphan"],
        );
    }
    check_dry_run(&options["dryRun"], &mut errors);
    refuse_options("DeleteOptions", &errors)
}
