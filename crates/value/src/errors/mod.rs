//! What goes wrong: the faults of fields, and the `Status` of a request.

mod field;
mod status;

pub use field::{ErrorKind, FieldError, FieldErrors, Path};
pub use status::{Cause, Details, GroupResource, Status, StatusBody};
