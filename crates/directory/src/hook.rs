//! What a resource's writes do beyond its row's rules, which cannot do I/O.

use pintle_request::{BoxFuture, User};
use pintle_resource::Resource;
use pintle_value::{Status, Value};

/// What a hook is told about a write.
#[derive(Clone, Copy)]
pub struct Writing<'a> {
    /// The resource.
    pub resource: &'a Resource,
    /// Its subresource, or `""`.
    pub subresource: &'a str,
    /// Empty for a resource outside namespaces.
    pub namespace: &'a str,
    /// Who writes.
    pub user: &'a User,
    /// Whether nothing will be stored.
    pub dry_run: bool,
}

/// Something that a write has begun, such as the reservation of an address. It is told whether the
/// write was committed, which a dry run never is.
pub type Pending = Box<dyn FnOnce(bool) -> BoxFuture<'static, ()> + Send>;

/// Steps around each write of a resource. A write that has begun one ends it, even if its client leaves.
pub trait WriteHook: Send + Sync {
    /// Runs after mutating admission and before the rules' `prepare`, once for each attempt. `old` is
    /// `None` in a create; the object then has its name and uid already.
    fn begin<'a>(
        &'a self,
        _writing: Writing<'a>,
        _old: Option<&'a Value>,
        _object: &'a mut Value,
    ) -> BoxFuture<'a, Result<Option<Pending>, Status>> {
        Box::pin(async { Ok(None) })
    }

    /// Runs after a commit and before the reply, with the object's last state. `is_gone` says that it was removed.
    fn committed<'a>(&'a self, _object: &'a Value, _is_gone: bool) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
}
