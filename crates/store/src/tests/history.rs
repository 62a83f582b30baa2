//! How long the past lasts, and what watchers cost a write.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;

use super::{Place, eventually, remove, set, spec, text};
use crate::{ComputedField, Error, EventKind, FieldSet, Selectable, Selection, Store};

#[tokio::test]
async fn what_memory_cannot_hold_is_read_from_disk() {
    let store = Place::disk().open_with(50_000, 1 << 30).await;
    let things = store.open(spec("things"));
    set(&things, "quiet/x", "m1").await;
    let start = set(&things, "busy/x", "m0").await;
    set(&things, "quiet/x", "m2").await;
    for n in 0..40 {
        set(&things, &format!("busy/{n}"), &"m".repeat(20_000)).await;
    }
    let mut deletions = things.watch(Selection::default(), things.revision());
    for object in things.snapshot().in_namespace("busy") {
        remove(&things, object.key()).await;
    }
    assert!(things.shelf.lock().history.bytes() <= 50_000);

    for (namespace, expected) in [("quiet", &["m1"][..]), ("", &["m0", "m1"])] {
        let past = things.snapshot_at(start, namespace).await.unwrap();
        assert_eq!(
            Vec::from_iter(past.in_namespace(namespace).map(|object| text(object))),
            expected
        );
    }
    let events = things
        .watch(Selection::namespace("quiet"), start)
        .next()
        .await
        .unwrap();
    assert_eq!(
        (events[0].kind(), text(events[0].object())),
        (EventKind::Modified, "m2".into())
    );
    let (mut replayed, mut seen) = (things.watch(Selection::default(), start), [0; 2]);
    for (watch, seen) in [&mut deletions, &mut replayed].into_iter().zip(&mut seen) {
        while watch.progress() < things.revision() {
            let events = watch.next().await.unwrap();
            *seen += events
                .iter()
                .filter(|event| event.kind() == EventKind::Deleted)
                .count();
        }
    }
    assert_eq!(seen, [41, 41]);
}

#[tokio::test]
async fn a_past_state_expires_by_age_and_a_watch_does_not() {
    let mut place = Place::memory();
    place.options.etcd_compaction_interval = Duration::from_millis(50);
    let things = place.open().await.open(spec("things"));
    let first = set(&things, "a/x", "m1").await;
    let second = set(&things, "a/x", "m2").await;
    eventually(async || {
        matches!(
            things.snapshot_at(first, "").await,
            Err(Error::Expired { .. })
        )
    })
    .await;
    assert!(things.snapshot_at(second, "").await.is_ok());
    assert_eq!(
        things
            .watch(Selection::default(), first)
            .next()
            .await
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn a_commit_runs_no_filter_and_computes_fields_once() {
    let things = Store::in_memory().open(spec("things"));
    let counts = Arc::new([0, 0].map(AtomicUsize::new));
    let (computing, filtering) = (counts.clone(), counts.clone());
    let set_of_fields = FieldSet::new(Arc::new(move |object| {
        computing[0].fetch_add(1, Ordering::SeqCst);
        Selectable::new([], [text(object)])
    }));
    let predicate: crate::Predicate =
        Arc::new(move |_, _| filtering[1].fetch_add(1, Ordering::SeqCst) < usize::MAX);
    let watch = |n: usize| {
        let computed = ComputedField {
            set: set_of_fields.clone(),
            position: 0,
            value: format!("m{n}"),
        };
        let selection = Selection {
            computed: Some(computed),
            predicate: Some(predicate.clone()),
            ..Selection::default()
        };
        things.watch(selection, things.revision())
    };
    let mut watches: Vec<_> = (0..100).map(watch).collect();
    set(&things, "a/x", "m1").await;
    set(&things, "a/x", "m2").await;
    assert_eq!(
        counts.each_ref().map(|count| count.load(Ordering::SeqCst)),
        [2, 0]
    );
    let events = watches
        .iter_mut()
        .filter_map(|watch| watch.next().now_or_never());
    let kinds: Vec<Vec<_>> = events
        .map(|events| events.unwrap().iter().map(|event| event.kind()).collect())
        .collect();
    assert_eq!(
        kinds,
        [
            &[EventKind::Added, EventKind::Deleted][..],
            &[EventKind::Added]
        ]
    );
    assert_eq!(counts[0].load(Ordering::SeqCst), 2);
}
