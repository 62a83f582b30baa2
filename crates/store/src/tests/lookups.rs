//! What a list by selector has to test.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{put, remove, set, spec, text};
use crate::lookup_upkeep::FEW_OBJECTS;
use crate::{Collection, Object, Selectable, Selection, Store};

/// Objects whose text is their one field, and the value of each of the labels `l0` to `l19`.
async fn many() -> Collection {
    let mut spec = spec("things");
    spec.layout.indexer = Some(Arc::new(|object: &Object| {
        let (value, keys) = (
            text(object),
            Vec::from_iter((0..20).map(|n| format!("l{n}"))),
        );
        let labels = keys.iter().map(|key| (key.as_str(), value.as_str()));
        Selectable::new(labels.chain([("all", "yes")]), [&value])
    }));
    let things = Store::in_memory().open(spec);
    for n in 0..2 * FEW_OBJECTS {
        put(
            &things,
            &format!("n{}/x{n}", n % 2),
            None,
            &format!("v{}", n / 4),
        )
        .await
        .unwrap();
    }
    things
}

fn labelled(labels: &[(&str, &str)]) -> Selection {
    let labels = labels
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()));
    Selection {
        labels: labels.collect(),
        ..Selection::default()
    }
}

async fn tested(things: &Collection, selection: &Selection) -> usize {
    things.prepare_to_select(selection).await;
    things.snapshot().candidates(selection, "").count()
}

#[tokio::test]
async fn a_selector_tests_what_it_returns() {
    let things = many().await;
    let by_label = labelled(&[("all", "yes"), ("l0", "v7")]);
    let selections = [
        (
            Selection {
                name: Some("x9".into()),
                ..Selection::default()
            },
            1,
        ),
        (
            Selection {
                field: Some("v7".into()),
                ..Selection::default()
            },
            4,
        ),
        (
            Selection {
                fields: vec![(0, "v7".into())],
                ..Selection::namespace("n1")
            },
            2,
        ),
        (by_label.clone(), 4),
    ];
    for (selection, expected) in selections {
        assert_eq!(
            join_all([0; 3].map(|_| tested(&things, &selection))).await,
            [expected; 3]
        );
    }
    assert_eq!(things.snapshot().objects.lookups.len(), 4);
    let before = things.revision();
    set(&things, "n0/x0", "v7").await;
    set(&things, "n0/x28", "other").await;
    remove(&things, "n1/x29").await;
    for (revision, expected) in [
        (before, &["n0/x28", "n0/x30", "n1/x29", "n1/x31"][..]),
        (things.revision(), &["n0/x0", "n0/x30", "n1/x31"]),
    ] {
        let snapshot = things.snapshot_at(revision, "").await.unwrap();
        assert_eq!(
            Vec::from_iter(
                snapshot
                    .candidates(&by_label, "")
                    .map(|object| object.key())
            ),
            expected
        );
    }
}

#[tokio::test]
async fn lookups_are_bounded_and_leave_room_for_the_indexed_field() {
    let things = many().await;
    let in_namespace = Selection {
        namespace: Some("n0".into()),
        ..labelled(&[("l0", "v7")])
    };
    assert_eq!(tested(&things, &in_namespace).await, FEW_OBJECTS);
    for n in 0..20 {
        let selection = labelled(&[(&format!("l{n}"), "v7")]);
        assert_eq!(
            tested(&things, &selection).await,
            if n < 16 { 4 } else { 2 * FEW_OBJECTS }
        );
        assert_eq!(things.snapshot().select(&selection, "").count(), 4);
    }
    let by_field = Selection {
        field: Some("v7".into()),
        ..Selection::default()
    };
    assert_eq!(tested(&things, &by_field).await, 4);
}
