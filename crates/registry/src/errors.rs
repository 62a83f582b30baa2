//! The store's errors as clients see them.

use pintle_store::Error;
use pintle_value::{GroupResource, Status};

/// The reply for a store's error about one object or, with an empty name, a collection.
pub fn status_of(error: Error, resource: GroupResource<'_>, name: &str) -> Status {
    match error {
        Error::Exists => Status::already_exists(resource, name),
        Error::NotFound => Status::not_found(resource, name),
        Error::Conflict => Status::modified(resource, name),
        Error::Expired { .. } => Status::expired(error),
        Error::TooNew { .. } => Status::timeout(error, 1).with_cause(
            "ResourceVersionTooLarge",
            "",
            "Too large resource version",
        ),
        // Helm retries on a 500 whose message is exactly etcd's.
        Error::Unavailable(message) if message.starts_with("etcdserver: ") => {
            Status::new(500, "", message)
        }
        Error::Unavailable(_) | Error::Closed => Status::unavailable(error),
        Error::TooLarge(message) | Error::Full(message) => Status::new(500, "", message),
        Error::Failed(message) => Status::internal(message),
    }
}
