//! The parts of etcd's v3 protocol that pintle uses. A `oneof` is written as optional fields, which
//! is the same on the wire.

use bytes::Bytes;
use prost::Message;

/// A page that is heavier than this is given up, and asked for again with fewer keys.
const MAX_PAGE_BYTES: usize = 16 << 20;

/// A request, and what it is answered with.
pub(super) trait Call: Message {
    const PATH: &'static str;
    type Reply: Message + Default;

    fn max_reply_bytes(&self) -> usize {
        usize::MAX
    }
}

macro_rules! calls {
    ($($request:ident -> $reply:ty, $path:literal;)*) => {$(
        impl Call for $request {
            const PATH: &'static str = concat!("/etcdserverpb.", $path);
            type Reply = $reply;
        }
    )*};
}

calls! {
    Txn -> TxnReply, "KV/Txn";
    Delete -> DeleteReply, "KV/DeleteRange";
    Compact -> (), "KV/Compact";
    LeaseGrant -> Lease, "Lease/LeaseGrant";
    LeaseTimeToLive -> Lease, "Lease/LeaseTimeToLive";
    StatusRequest -> StatusReply, "Maintenance/Status";
    WatchRequest -> WatchReply, "Watch/Watch";
}

impl Call for Range {
    const PATH: &'static str = "/etcdserverpb.KV/Range";
    type Reply = RangeReply;

    fn max_reply_bytes(&self) -> usize {
        if self.limit > 1 {
            MAX_PAGE_BYTES
        } else {
            usize::MAX
        }
    }
}

/// The key after all that start with `prefix`, which ends in a slash.
pub(super) fn end_of(prefix: &[u8]) -> Vec<u8> {
    [prefix.strip_suffix(b"/").unwrap_or(prefix), b"0"].concat()
}

#[derive(Message)]
pub(crate) struct StatusRequest {}

#[derive(Message)]
pub(crate) struct StatusReply {
    #[prost(string, tag = "2")]
    pub version: String,
}

#[derive(Clone, Message)]
pub(crate) struct Header {
    #[prost(uint64, tag = "3")]
    pub revision: u64,
    #[prost(uint64, tag = "4")]
    pub raft_term: u64,
}

#[derive(Clone, Message)]
pub(crate) struct KeyValue {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub mod_revision: u64,
    #[prost(uint64, tag = "4")]
    pub version: u64,
    /// A copy, so that an object does not keep its whole page alive.
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Range {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    #[prost(uint64, tag = "4")]
    pub revision: u64,
    #[prost(bool, tag = "8")]
    pub keys_only: bool,
}

impl Range {
    /// One key at `revision`, or now for zero.
    pub fn of(key: &[u8], revision: u64) -> Self {
        Self {
            key: key.into(),
            revision,
            ..Self::default()
        }
    }
}

#[derive(Clone, Message)]
pub(crate) struct RangeReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub found: Vec<KeyValue>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Clone, Message)]
pub(crate) struct Put {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Delete {
    #[prost(string, tag = "1")]
    pub key: String,
}

#[derive(Message)]
pub(crate) struct DeleteReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(uint64, tag = "2")]
    pub deleted: u64,
}

#[derive(Clone, Message)]
pub(crate) struct Operation {
    #[prost(message, optional, tag = "1")]
    pub range: Option<Range>,
    #[prost(message, optional, tag = "2")]
    pub put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    pub delete: Option<Delete>,
}

impl Operation {
    pub fn put(key: &str, value: Bytes, lease: i64) -> Self {
        Self {
            put: Some(Put {
                key: key.into(),
                value,
                lease,
            }),
            ..Self::default()
        }
    }

    pub fn delete(key: &str) -> Self {
        Self {
            delete: Some(Delete { key: key.into() }),
            ..Self::default()
        }
    }
}

/// A test for equality. A key that does not exist has version and revision zero.
#[derive(Clone, Message)]
pub(crate) struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(uint64, optional, tag = "4")]
    version: Option<u64>,
    #[prost(uint64, optional, tag = "6")]
    mod_revision: Option<u64>,
}

impl Compare {
    pub fn version_is(key: &str, version: u64) -> Self {
        Self {
            target: 0,
            key: key.into(),
            version: Some(version),
            mod_revision: None,
        }
    }

    fn revision_is(key: &str, revision: u64) -> Self {
        Self {
            target: 2,
            key: key.into(),
            version: None,
            mod_revision: Some(revision),
        }
    }
}

#[derive(Clone, Message)]
pub(crate) struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub success: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub failure: Vec<Operation>,
}

impl Txn {
    /// Does `operation` if the key has `revision` or, for zero, does not exist.
    pub fn conditional(key: &str, revision: u64, operation: Operation) -> Self {
        let mut txn = Self::guarded(Compare::revision_is(key, revision), operation);
        if revision == 0 {
            // This is how kine knows a create.
            txn.failure.clear();
        }
        txn
    }

    /// Does what all of `each` do if all their conditions hold, and otherwise nothing.
    pub fn all_of(each: impl Iterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for txn in each {
            all.compare.extend(txn.compare);
            all.success.extend(txn.success);
        }
        all
    }

    /// Does `operation` if `compare` holds, and otherwise looks up the compared key.
    pub fn guarded(compare: Compare, operation: Operation) -> Self {
        let lookup = Operation {
            range: Some(Range::of(compare.key.as_bytes(), 0)),
            ..Operation::default()
        };
        Self {
            compare: vec![compare],
            success: vec![operation],
            failure: vec![lookup],
        }
    }
}

#[derive(Clone, Message)]
pub(crate) struct OperationReply {
    #[prost(message, optional, tag = "1")]
    range: Option<RangeReply>,
}

#[derive(Clone, Message)]
pub(crate) struct TxnReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    replies: Vec<OperationReply>,
}

impl TxnReply {
    /// What a guarded transaction found when its comparison failed.
    pub fn found(&self) -> Option<&KeyValue> {
        self.replies.first()?.range.as_ref()?.found.first()
    }
}

#[derive(Message)]
pub(crate) struct Compact {
    #[prost(uint64, tag = "1")]
    pub revision: u64,
}

#[derive(Message)]
pub(crate) struct LeaseGrant {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

#[derive(Message)]
pub(crate) struct LeaseTimeToLive {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

#[derive(Message)]
pub(crate) struct Lease {
    #[prost(int64, tag = "2")]
    pub id: i64,
    #[prost(int64, tag = "3")]
    pub seconds: i64,
}

#[derive(Message)]
pub(crate) struct WatchRequest {
    #[prost(message, optional, tag = "1")]
    create: Option<WatchRange>,
    #[prost(message, optional, tag = "3")]
    progress: Option<()>,
}

impl WatchRequest {
    pub fn create(prefix: &str, start_revision: u64) -> Self {
        let range = WatchRange {
            key: prefix.into(),
            end: end_of(prefix.as_bytes()),
            start_revision,
            progress_notify: true,
        };
        Self {
            create: Some(range),
            progress: None,
        }
    }

    pub fn progress() -> Self {
        Self {
            create: None,
            progress: Some(()),
        }
    }
}

#[derive(Message)]
pub(crate) struct WatchRange {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub start_revision: u64,
    #[prost(bool, tag = "4")]
    pub progress_notify: bool,
}

#[derive(Message)]
pub(crate) struct WatchReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(int64, tag = "2")]
    pub watch_id: i64,
    #[prost(bool, tag = "3")]
    pub created: bool,
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(uint64, tag = "5")]
    pub compact_revision: u64,
    #[prost(string, tag = "6")]
    pub cancel_reason: String,
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<WatchEvent>,
}

#[derive(Message)]
pub(crate) struct WatchEvent {
    /// The event's type: put is zero and delete is one.
    #[prost(bool, tag = "1")]
    pub deleted: bool,
    #[prost(message, required, tag = "2")]
    pub entry: KeyValue,
}
