//! The parts of etcd's v3 protocol that pintle uses. A `oneof` is written as optional fields, which
//! is the same on the wire.

use bytes::Bytes;
use prost::Message;

/// A request with one reply.
pub(super) trait Call: Message {
    const PATH: &'static str;
    /// Whether sending it twice does no harm.
    const IS_REPEATABLE: bool;
    type Reply: Message + Default;
}

macro_rules! calls {
    ($($request:ident -> $reply:ty, $path:literal, repeatable: $repeatable:literal;)*) => {$(
        impl Call for $request {
            const PATH: &'static str = concat!("/etcdserverpb.", $path);
            const IS_REPEATABLE: bool = $repeatable;
            type Reply = $reply;
        }
    )*};
}

calls! {
    Range -> RangeReply, "KV/Range", repeatable: true;
    Txn -> TxnReply, "KV/Txn", repeatable: false;
    Compact -> (), "KV/Compact", repeatable: false;
    LeaseGrant -> Lease, "Lease/LeaseGrant", repeatable: true;
    LeaseTimeToLive -> Lease, "Lease/LeaseTimeToLive", repeatable: true;
}

#[derive(Message)]
pub(super) struct Header {
    #[prost(uint64, tag = "3")]
    pub revision: u64,
}

#[derive(Message)]
pub(super) struct KeyValue {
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

#[derive(Message)]
pub(super) struct Range {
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

#[derive(Message)]
pub(super) struct RangeReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub found: Vec<KeyValue>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Message)]
pub(super) struct Put {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

#[derive(Message)]
pub(super) struct Delete {
    #[prost(string, tag = "1")]
    pub key: String,
}

#[derive(Message)]
pub(super) struct Operation {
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
#[derive(Message)]
pub(super) struct Compare {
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

    pub fn revision_is(key: &str, revision: u64) -> Self {
        Self {
            target: 2,
            key: key.into(),
            version: None,
            mod_revision: Some(revision),
        }
    }
}

#[derive(Message)]
pub(super) struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub success: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub failure: Vec<Operation>,
}

impl Txn {
    /// Does `operation` if `compare` holds, and otherwise looks up the compared key.
    pub fn guarded(compare: Compare, operation: Operation) -> Self {
        let lookup = Range {
            key: compare.key.clone().into(),
            keys_only: true,
            ..Range::default()
        };
        let lookup = Operation {
            range: Some(lookup),
            ..Operation::default()
        };
        Self {
            compare: vec![compare],
            success: vec![operation],
            failure: vec![lookup],
        }
    }
}

#[derive(Message)]
pub(super) struct OperationReply {
    #[prost(message, optional, tag = "1")]
    range: Option<RangeReply>,
}

#[derive(Message)]
pub(super) struct TxnReply {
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
pub(super) struct Compact {
    #[prost(uint64, tag = "1")]
    pub revision: u64,
}

#[derive(Message)]
pub(super) struct LeaseGrant {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

#[derive(Message)]
pub(super) struct LeaseTimeToLive {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

#[derive(Message)]
pub(super) struct Lease {
    #[prost(int64, tag = "2")]
    pub id: i64,
    #[prost(int64, tag = "3")]
    pub seconds: i64,
}

#[derive(Message)]
pub(super) struct WatchRequest {
    #[prost(message, required, tag = "1")]
    pub create: WatchRange,
}

#[derive(Message)]
pub(super) struct WatchRange {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub start_revision: u64,
}

#[derive(Message)]
pub(super) struct WatchReply {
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
pub(super) struct WatchEvent {
    /// The event's type: put is zero and delete is one.
    #[prost(bool, tag = "1")]
    pub deleted: bool,
    #[prost(message, required, tag = "2")]
    pub entry: KeyValue,
}
