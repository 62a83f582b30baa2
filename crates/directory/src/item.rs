//! An object on its way from the store to a reply.

use std::sync::Arc;

use bytes::Bytes;
use pintle_registry::{Object, Revision};
use pintle_value::Value;

/// An object, in whichever form is at hand.
#[derive(Clone)]
pub enum Item {
    /// As it is stored, with the resourceVersion to show.
    Stored(Arc<Object>, Revision),
    /// The JSON that a webhook made of a stored object, which lacks the resourceVersion to show.
    Converted(Bytes, Revision),
    /// In the version to show.
    Tree(Value),
}

impl From<Arc<Object>> for Item {
    fn from(object: Arc<Object>) -> Item {
        let revision = object.revision();
        Item::Stored(object, revision)
    }
}
