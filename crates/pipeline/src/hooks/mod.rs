//! Validation that needs more than the object, which a row's rules therefore cannot do.

mod admin_access;
mod param_access;

pub use admin_access::AdminAccess;
pub use param_access::ParamAccess;
