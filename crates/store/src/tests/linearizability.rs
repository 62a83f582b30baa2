//! Clients on one or two servers, with little history and with crashes.

use std::fs;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};

use super::clients::{Bug, CLIENTS, Run};
use super::{Place, set, spec};
use crate::{Selection, Store};

const STEPS: usize = 50;
const LIVES: u64 = 3;
const HISTORY_BYTES: usize = 4000;

/// Runs clients until the first is done, and abandons the others' operations.
async fn live(run: &Run, stores: &[Store], seed: u64) {
    let servers: Vec<_> = stores
        .iter()
        .map(|store| store.open(spec("things")))
        .collect();
    let mut referee = servers[0].watch(Selection::default(), servers[0].revision());
    let client = |n: u64| {
        let (things, mut rng) = (
            &servers[n as usize % servers.len()],
            Rng::with_seed(seed * CLIENTS + n),
        );
        let steps = async move {
            let mut cache = things.snapshot();
            for _ in 0..STEPS {
                run.step(things, None, &mut rng, &mut cache).await;
            }
        };
        steps.boxed_local()
    };
    drop(select_all((0..CLIENTS).map(client)).await);
    run.settle(&servers[0], &mut referee).await;
}

/// What a data directory would hold if its server were killed now.
fn crash_image(place: &Place) -> Place {
    let image = Place::disk();
    // In this order, a checkpoint between two copies takes nothing from the image.
    for name in ["pintle.db-acknowledged", "pintle.db-wal", "pintle.db"] {
        let _ = fs::copy(
            place.directory.path().join(name),
            image.directory.path().join(name),
        );
    }
    image
}

async fn verdict(mut place: Place, bug: Bug, seed: u64) -> Result<(), String> {
    let run = Run::new(bug);
    for life in 0..if place.survives_restart() { LIVES } else { 1 } {
        let servers = if place.members.is_empty() { 1 } else { 2 };
        let stores = join_all((0..servers).map(|_| place.open_with(HISTORY_BYTES, 2000))).await;
        set(&stores[0].open(spec("others")), "x", "m").await;
        let unsynced = (bug == Bug::AcknowledgesBeforeSync).then(|| crash_image(&place));
        live(&run, &stores, seed * LIVES + life).await;
        if place.options.data_dir.is_some() {
            place = unsynced.unwrap_or_else(|| crash_image(&place));
        }
    }
    run.history.into_inner().check()
}

on_every_backend!(it_is_linearizable);

async fn it_is_linearizable(new: fn() -> Place) {
    for seed in 0..3 {
        assert_eq!(verdict(new(), Bug::None, seed).await, Ok(()), "seed {seed}");
    }
}

#[tokio::test]
async fn planted_bugs_are_caught() {
    let bugs = [
        (Bug::StaleReads, "not linearizable"),
        (Bug::BlindWrites, "not linearizable"),
        (Bug::DropsEvents, "a watch"),
        (Bug::RepeatsEvents, "a watch"),
        (Bug::EarlyBookmarks, "a watch"),
    ];
    for (bug, symptom) in bugs {
        let found = verdict(Place::memory(), bug, 0).await.unwrap_err();
        assert!(found.starts_with(symptom), "{bug:?}: {found}");
    }
    assert!(
        verdict(Place::disk(), Bug::AcknowledgesBeforeSync, 0)
            .await
            .unwrap_err()
            .contains("revision")
    );
}
