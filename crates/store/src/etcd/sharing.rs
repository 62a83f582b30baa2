//! Transactions that carry several writes.
//!
//! All writes of a transaction get its revision, and a watch can resume only after a whole revision.
//! So a transaction has at most one write of each resource. Writes share one if they are ready at
//! the same moment; none waits for company.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;
use pintle_net::grpc::{Channel, Code, Error};
use prost::Message;
use tokio::task::yield_now;

use super::messages::{Call, Txn, TxnReply};

/// With [`MAX_WRITE_BYTES`] it keeps a transaction within etcd's default limits.
const MAX_WRITES: usize = 16;
/// Sharing saves a fixed cost, which a larger write does not notice.
const MAX_WRITE_BYTES: usize = 32 << 10;
/// While this many transactions are forming, a write that fits none goes alone.
const MAX_FORMING: usize = 32;

/// What holds for every write of a transaction. With `None` nothing was done, and each goes alone.
type Sending = BoxFuture<'static, Option<Result<TxnReply, Error>>>;

#[derive(Default)]
pub(super) struct Sharing {
    /// Whether the last reply had a Raft term. kine, which takes one write at a time, gives none.
    is_etcd: AtomicBool,
    forming: Arc<Mutex<Forming>>,
}

#[derive(Default)]
struct Forming {
    groups: Vec<Group>,
    last_number: u64,
}

/// A transaction that has not been sent yet.
struct Group {
    number: u64,
    /// Which member it is for.
    turn: usize,
    writes: Vec<(Box<str>, Txn)>,
    /// Only its writers keep it alive, so what they have all given up is never sent.
    sending: Option<WeakShared<Sending>>,
}

impl Group {
    /// `None` once all of its writers have given up.
    fn sending(&self) -> Option<Shared<Sending>> {
        self.sending.as_ref()?.upgrade()
    }
}

impl Sharing {
    /// Makes the call for one conditional write of `resource`, with the outcome that it has alone.
    pub async fn write(
        &self,
        channel: &Channel,
        turn: usize,
        resource: &str,
        txn: &Txn,
    ) -> Result<TxnReply, Error> {
        if let Some(sending) = self.join(channel, turn, resource, txn) {
            // Others that are ready join meanwhile. The first to go on sends for all.
            yield_now().await;
            if let Some(outcome) = sending.await {
                return outcome;
            }
        }
        self.write_alone(channel, txn).await
    }

    pub async fn write_alone(&self, channel: &Channel, txn: &Txn) -> Result<TxnReply, Error> {
        let reply: TxnReply = channel.unary(Txn::PATH, txn, &[]).await?;
        self.is_etcd
            .store(reply.header.raft_term > 0, Ordering::Relaxed);
        Ok(reply)
    }

    fn join(
        &self,
        channel: &Channel,
        turn: usize,
        resource: &str,
        txn: &Txn,
    ) -> Option<Shared<Sending>> {
        if !self.is_etcd.load(Ordering::Relaxed) || txn.encoded_len() > MAX_WRITE_BYTES {
            return None;
        }
        let (write, mut forming) = ((resource.into(), txn.clone()), self.forming.lock());
        for group in &mut forming.groups {
            if group.turn == turn
                && group.writes.len() < MAX_WRITES
                && group.writes.iter().all(|(other, _)| **other != *resource)
                && let Some(sending) = group.sending()
            {
                group.writes.push(write);
                return Some(sending);
            }
        }
        if forming.groups.len() == MAX_FORMING {
            forming.groups.retain(|group| group.sending().is_some());
        }
        if forming.groups.len() == MAX_FORMING {
            return None;
        }
        forming.last_number += 1;
        let number = forming.last_number;
        let sending = send(self.forming.clone(), number, channel.clone());
        let sending = sending.boxed().shared();
        forming.groups.push(Group {
            number,
            turn,
            writes: vec![write],
            sending: sending.downgrade(),
        });
        Some(sending)
    }
}

async fn send(
    forming: Arc<Mutex<Forming>>,
    number: u64,
    channel: Channel,
) -> Option<Result<TxnReply, Error>> {
    let is_own = |group: &mut Group| group.number == number;
    let group = forming.lock().groups.extract_if(.., is_own).next()?;
    if group.writes.len() == 1 {
        return None;
    }
    let txn = Txn::all_of(group.writes.into_iter().map(|(_, txn)| txn));
    match channel.unary::<TxnReply>(Txn::PATH, &txn, &[]).await {
        Ok(reply) => reply.succeeded.then_some(Ok(reply)),
        Err(error) if may_be_one_writes_fault(&error) => None,
        Err(error) => Some(Err(error)),
    }
}

/// Whether etcd refused the transaction for its size, its shape, a lease or a key.
fn may_be_one_writes_fault(error: &Error) -> bool {
    matches!(
        error.code,
        Code::INVALID_ARGUMENT | Code::NOT_FOUND | Code::PERMISSION_DENIED | Code::UNIMPLEMENTED
    )
}
