//! The one path that every write takes, whether a client or the server itself makes it.
//!
//! ```text
//! decode ▶ default ▶ track fields ▶ mutating admission ▶ hooks ▶ prepare ▶ validate ▶ validating admission ▶ commit
//! ```
//!
//! A request's write is a [`Submission`]. The server's own go through a [`Writer`], which audits them too.

mod admit;
mod change;
mod create;
mod delete;
mod draft;
mod hooks;
mod options;
mod stages;
mod submission;
mod subresources;
mod update;
mod writer;

pub use change::Alteration;
pub use delete::{FOREGROUND, ORPHAN};
pub use draft::{Draft, decode};
pub use hooks::{AdminAccess, ParamAccess};
pub use options::{
    FieldValidation, WriteOptions, check_delete_options, check_dry_run, refuse_options,
};
pub use submission::{Pipeline, Submission, Written};
pub use subresources::Scale;
pub use writer::Writer;
