//! How the parts below the write pipeline, admission and authentication, write through it.

use std::pin::Pin;
use std::sync::Arc;

use pintle_value::{GroupResource, Status, Value};

use parking_lot::RwLock;
/// Changes an object, or refuses to. It may be called more than once.
pub type Edit<'a> = &'a (dyn Fn(&mut Value) -> Result<(), Status> + Sync);

/// Writes as the server itself, with admission, managed fields and audit.
pub trait Editor: Send + Sync {
    /// Edits the object of a resource that `metadata` names, or one of its subresources.
    fn edit<'a>(
        &'a self,
        resource: GroupResource<'a>,
        metadata: &'a Value,
        subresource: &'a str,
        edit: Edit<'a>,
    ) -> Pin<Box<dyn Future<Output = Result<(), Status>> + Send + 'a>>;
}

/// The editor of all of a registry's tables, while it has one.
pub(crate) type EditorSlot = Arc<RwLock<Option<Arc<dyn Editor>>>>;
