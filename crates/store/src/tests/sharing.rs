//! Writes that share a transaction on etcd.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use prost::Message;

use super::stand_in::{self, StandIn};
use super::{Place, contents, put, set, spec};
use crate::etcd::messages::{LeaseTimeToLive, Range, RangeReply, Txn, TxnReply};
use crate::{Collection, CollectionSpec, Error, Revision, Store, WriteResult};

/// What stands between the store and etcd.
#[derive(Clone, Copy, PartialEq)]
enum Between {
    Nothing,
    /// It gives no Raft term.
    Kine,
    RefusesShared,
    LosesOneSharedReply,
}

struct Trial {
    collections: [Collection; 3],
    /// How many writes each transaction had.
    sizes: Arc<Mutex<Vec<usize>>>,
    store: Store,
    _relay: StandIn,
    place: Place,
}

impl Trial {
    /// Each collection has `a/x`.
    async fn start(between: Between, flags: &[&str]) -> Trial {
        let (place, sizes) = (Place::etcd_with(1, flags), Arc::new(Mutex::new(Vec::new())));
        let (url, seen) = (place.members[0].url.clone(), sizes.clone());
        let relay = move |path: String, request: Bytes| {
            let (url, seen) = (url.clone(), seen.clone());
            async move {
                if !path.ends_with("Txn") {
                    return stand_in::forward(&url, &path, request).await;
                }
                let size = Txn::decode(&request[..]).unwrap().success.len();
                let is_first_shared = size > 1 && seen.lock().iter().all(|size| *size == 1);
                seen.lock().push(size);
                if size > 1 && between == Between::RefusesShared {
                    return Err((3, "unsupported operations in txn request".into()));
                }
                let reply = stand_in::forward(&url, &path, request).await?;
                if is_first_shared && between == Between::LosesOneSharedReply {
                    return Err((14, "etcdserver: leader changed".into()));
                }
                let mut reply = TxnReply::decode(reply).unwrap();
                if between == Between::Kine {
                    reply.header.raft_term = 0;
                }
                Ok(reply.encode_to_vec().into())
            }
        };
        let relay = StandIn::start(relay, Some(&place.members[0].url)).await;
        let store = Store::start(&relay.options()).await.unwrap();
        let collections = ["pods", "leases", "nodes"].map(|prefix| store.open(spec(prefix)));
        for collection in &collections {
            set(collection, "a/x", "m").await;
        }
        Trial {
            collections,
            sizes,
            store,
            _relay: relay,
            place,
        }
    }

    /// Creates, updates and deletes at the same moment, each in another collection.
    async fn write_each_way(&self) -> [WriteResult; 3] {
        let [first, second, third] = &self.collections;
        let revision = |of: &Collection| of.get("a/x").unwrap().revision();
        tokio::join!(
            put(first, "a/y", None, "n"),
            put(second, "a/x", Some(revision(second)), "n"),
            third.commit(third.delete("a/x", revision(third), None)),
        )
        .into()
    }

    fn assert_written_each_way(&self) {
        let wanted: [&[&str]; 3] = [&["a/x=m", "a/y=n"], &["a/x=n"], &[]];
        assert_eq!(self.collections.each_ref().map(contents), wanted);
    }

    fn largest(&self) -> usize {
        self.sizes.lock().iter().copied().max().unwrap()
    }
}

fn revisions(results: impl IntoIterator<Item = WriteResult>) -> BTreeSet<Revision> {
    let revision = |result: WriteResult| result.unwrap().revision();
    results.into_iter().map(revision).collect()
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn resources_share_a_revision_and_objects_of_one_never_do() {
    let trial = Trial::start(Between::Nothing, &[]).await;
    assert_eq!(revisions(trial.write_each_way().await).len(), 1);
    trial.assert_written_each_way();

    let fill = async |collection| {
        let create = async |n| put(collection, &format!("b/{n}"), None, "m").await;
        revisions(join_all((0..100).map(create)).await)
    };
    let each = join_all(trial.collections.iter().map(fill)).await;
    assert!(each.iter().all(|revisions| revisions.len() == 100));
    assert!(each.into_iter().flatten().collect::<BTreeSet<_>>().len() < 300);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_failed_condition_fails_only_its_own_write() {
    let trial = Trial::start(Between::Nothing, &[]).await;
    let [first, second, third] = &trial.collections;
    let (exists, conflict, created) = tokio::join!(
        put(first, "a/x", None, "n"),
        put(second, "a/x", Some(1), "n"),
        put(third, "a/y", None, "n"),
    );
    assert_eq!(trial.largest(), 3);
    assert_eq!(
        [exists.err(), conflict.err(), created.err()],
        [Some(Error::Exists), Some(Error::Conflict), None]
    );
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn writes_that_are_too_large_together_go_alone() {
    let trial = Trial::start(Between::Nothing, &["--max-request-bytes=20000"]).await;
    let ([first, second, third], large) = (&trial.collections, "m".repeat(15_000));
    let huge = large.repeat(2);
    let (one, other, refused) = tokio::join!(
        put(first, "a/y", None, &large),
        put(second, "a/y", None, &large),
        put(third, "a/y", None, &huge),
    );
    assert_eq!((trial.largest(), revisions([one, other]).len()), (3, 2));
    assert!(matches!(refused, Err(Error::TooLarge(_))));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_lost_lease_fails_only_the_write_that_has_it() {
    let trial = Trial::start(Between::Nothing, &[]).await;
    let events = trial.store.open(CollectionSpec {
        ttl: Some(Duration::from_hours(1)),
        ..spec("events")
    });
    set(&events, "a/x", "m").await;
    let ask = async |method: &str, request: Vec<u8>| {
        let (url, path) = (
            &trial.place.members[0].url,
            format!("/etcdserverpb.{method}"),
        );
        stand_in::forward(url, &path, request.into()).await.unwrap()
    };
    let event = Range::of(b"/registry/events/a/x", 0).encode_to_vec();
    let id = RangeReply::decode(ask("KV/Range", event).await)
        .unwrap()
        .found[0]
        .lease;
    // A request to revoke a lease has the same fields.
    ask("Lease/LeaseRevoke", LeaseTimeToLive { id }.encode_to_vec()).await;
    let (event, pod) = tokio::join!(
        put(&events, "a/y", None, "m"),
        put(&trial.collections[0], "a/y", None, "m"),
    );
    assert_eq!((trial.largest(), pod.err()), (2, None));
    assert!(matches!(event, Err(Error::Unavailable(_))));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn kine_is_not_asked_and_a_refusal_fails_nothing() {
    for (between, largest) in [(Between::Kine, 1), (Between::RefusesShared, 3)] {
        let trial = Trial::start(between, &[]).await;
        assert_eq!(revisions(trial.write_each_way().await).len(), 3);
        assert_eq!(trial.largest(), largest);
        trial.assert_written_each_way();
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_lost_reply_has_the_outcomes_of_lone_writes() {
    let trial = Trial::start(Between::LosesOneSharedReply, &[]).await;
    let [created, updated, deleted] = trial.write_each_way().await;
    assert_eq!(revisions([created, deleted]).len(), 1);
    // Another client may have made that very update, so its success cannot be claimed.
    assert!(matches!(updated, Err(Error::Unavailable(_))));
    trial.assert_written_each_way();
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_abandoned_write_does_not_go_with_a_later_one() {
    let trial = Trial::start(Between::Nothing, &[]).await;
    let [first, second, _] = &trial.collections;
    assert!(put(first, "a/y", None, "n").now_or_never().is_none());
    set(second, "a/y", "n").await;
    first.sync().await.unwrap();
    assert_eq!((trial.largest(), contents(first).len()), (1, 1));
}
