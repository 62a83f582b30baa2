//! What a resource's writes do beyond its row's rules, which cannot do I/O.

use pintle_request::BoxFuture;
use pintle_value::{Status, Value};

use super::Operation;

/// Something that a write has begun, such as the reservation of an address. It is told whether the
/// write was committed, which a dry run never is.
pub(crate) type Pending = Box<dyn FnOnce(bool) -> BoxFuture<'static, ()> + Send>;

/// Steps around each write of a resource. A request with hooks runs to its end even if the client leaves.
pub(crate) trait Hooks: Send + Sync {
    /// Runs after mutating admission and before the rules' `prepare`, once for each attempt. `old` is
    /// `None` in a create; the object then has its name and uid already.
    fn begin<'a>(
        &'a self,
        _operation: Operation<'a>,
        _old: Option<&'a Value>,
        _object: &'a mut Value,
    ) -> BoxFuture<'a, Result<Option<Pending>, Status>> {
        Box::pin(async { Ok(None) })
    }

    /// Runs after a commit and before the reply, with the object's last state. `is_gone` says that it was removed.
    fn committed<'a>(
        &'a self,
        _operation: Operation<'a>,
        _object: &'a Value,
        _is_gone: bool,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
}
