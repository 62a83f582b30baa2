//! Reading an object's metadata without the rest of it.

use pintle_registry::{Object, Table};
use pintle_value::{Status, Value, format_str};

pub(super) fn has_finalizer(metadata: &Value, finalizer: &str) -> bool {
    metadata["finalizers"].texts().any(|own| own == finalizer)
}

pub(super) fn is_terminating(metadata: &Value) -> bool {
    !metadata["deletionTimestamp"].is_null()
}

/// Whether an object has been deleted, and this finalizer keeps it.
pub(super) fn waits_for(metadata: &Value, finalizer: &str) -> bool {
    is_terminating(metadata) && has_finalizer(metadata, finalizer)
}

/// A stored object's metadata, with its resourceVersion.
pub(super) fn metadata_of(table: &Table, object: &Object) -> Result<Value, Status> {
    let mut metadata = table.decode_field(object, &["metadata"])?;
    metadata.set("resourceVersion", format_str!("{}", object.revision()));
    Ok(metadata)
}

/// The edit that takes a finalizer away.
pub(super) fn without(finalizer: &str) -> impl Fn(&mut Value) -> Result<(), Status> + Send + Sync {
    move |object| {
        object.remove_finalizer(finalizer);
        Ok(())
    }
}
