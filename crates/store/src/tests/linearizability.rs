//! Seeded writers, readers and watchers, with little history and with crashes. Bugs are planted
//! between the clients and the store, to show that the check would catch them.

use std::cell::{Cell, RefCell};
use std::fs;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};
use tokio::task::yield_now;

use super::history_check::{Action, Entry, History, Operation, Watched};
use super::{Place, put, set, spec, text};
use crate::{Collection, Error, Event, EventKind, Revision, Selection, Snapshot, Store};

const KEYS: [&str; 3] = ["x", "y", "z"];
const CLIENTS: u64 = 6;
const STEPS: usize = 50;
const LIVES: u64 = 3;
const HISTORY_BYTES: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    None,
    StaleReads,
    BlindWrites,
    AcknowledgesBeforeSync,
    DropsEvents,
    RepeatsEvents,
    EarlyBookmarks,
}

struct Run {
    bug: Bug,
    clock: Cell<u64>,
    history: RefCell<History>,
}

fn entry(event: &Event) -> Entry {
    let value = (event.kind() != EventKind::Deleted).then(|| text(event.object()));
    Entry {
        revision: event.revision(),
        key: event.object().key().into(),
        value,
    }
}

impl Run {
    fn tick(&self) -> u64 {
        self.clock.replace(self.clock.get() + 1)
    }

    fn record(&self, began: u64, key: &str, action: Action) {
        self.history.borrow_mut().operations.push(Operation {
            began,
            ended: self.tick(),
            key: key.into(),
            action,
        });
    }

    async fn client(&self, things: &Collection, mut rng: Rng) {
        let mut cache = things.snapshot();
        for _ in 0..STEPS {
            let key = rng.choice(KEYS).unwrap();
            let expected = self.read(things, key, &mut cache).await;
            for _ in 0..rng.u8(..3) {
                yield_now().await;
            }
            match rng.u8(..6) {
                0 => self.watch(things, key, &mut rng).await,
                1 if expected.is_some() => self.write(things, key, expected, None).await,
                _ => {
                    self.write(things, key, expected, Some(format!("m{}", self.tick())))
                        .await
                }
            }
        }
    }

    async fn read(&self, things: &Collection, key: &str, cache: &mut Snapshot) -> Option<Revision> {
        let began = self.tick();
        things.sync().await.unwrap();
        let older = std::mem::replace(cache, things.snapshot());
        let found = if self.bug == Bug::StaleReads {
            older.get(key)
        } else {
            cache.get(key)
        };
        self.record(
            began,
            key,
            Action::Read(found.map(|object| (object.revision(), text(object)))),
        );
        found.map(|object| object.revision())
    }

    async fn write(
        &self,
        things: &Collection,
        key: &str,
        expected: Option<Revision>,
        value: Option<String>,
    ) {
        let began = self.tick();
        let condition = if self.bug == Bug::BlindWrites {
            things.get(key).map(|object| object.revision())
        } else {
            expected
        };
        let outcome = match &value {
            Some(value) => put(things, key, condition, value).await,
            None => {
                things
                    .commit(things.delete(key, condition.or(expected).unwrap(), None))
                    .await
            }
        };
        let action = match outcome {
            Ok(object) => Action::Wrote {
                expected,
                entry: Entry {
                    revision: object.revision(),
                    key: key.into(),
                    value,
                },
            },
            Err(Error::Conflict | Error::Exists | Error::NotFound) => Action::Refused { expected },
            Err(error) => panic!("{error}"),
        };
        self.record(began, key, action);
    }

    /// Starts somewhat in the past, reads on for a while, and takes a bookmark. It may expire instead.
    async fn watch(&self, things: &Collection, key: &str, rng: &mut Rng) {
        let from = things.revision().saturating_sub(rng.u64(..25)).max(1);
        let (mut watch, mut events) = (
            things.watch(
                Selection {
                    name: Some(key.into()),
                    ..Selection::default()
                },
                from,
            ),
            Vec::new(),
        );
        for _ in 0..rng.u8(..5) {
            events.extend(
                watch
                    .next()
                    .now_or_never()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|event| entry(&event)),
            );
            yield_now().await;
        }
        match self.bug {
            Bug::DropsEvents => drop(events.pop()),
            Bug::RepeatsEvents => events.extend(events.last().cloned()),
            _ => {}
        }
        let through = if self.bug == Bug::EarlyBookmarks {
            things.revision()
        } else {
            watch.progress()
        };
        self.history.borrow_mut().watches.push(Watched {
            key: key.into(),
            from,
            through,
            events,
        });
    }

    /// Runs clients on one or two servers until the first is done, and abandons the others' operations.
    async fn live(&self, stores: &[Store], seed: u64) {
        let servers: Vec<_> = stores
            .iter()
            .map(|store| store.open(spec("things")))
            .collect();
        let mut referee = servers[0].watch(Selection::default(), servers[0].revision());
        let client = |n: u64| {
            self.client(
                &servers[n as usize % servers.len()],
                Rng::with_seed(seed * CLIENTS + n),
            )
            .boxed_local()
        };
        drop(select_all((0..CLIENTS).map(client)).await);
        // An abandoned write may still land. It cannot once every key has been rewritten since.
        let mut last = 0;
        for key in KEYS {
            last = loop {
                let (expected, value) = (
                    servers[0].get(key).map(|object| object.revision()),
                    format!("m{}", self.tick()),
                );
                if let Ok(written) = put(&servers[0], key, expected, &value).await {
                    break written.revision();
                }
            };
        }
        while referee.progress() < last {
            let events = referee.next().await.unwrap();
            self.history
                .borrow_mut()
                .log
                .extend(events.iter().map(entry));
        }
    }
}

/// What a data directory would hold if its server were killed now.
fn crash_image(place: &Place) -> Place {
    let image = Place::disk();
    for file in fs::read_dir(&place.directory)
        .unwrap()
        .map(|file| file.unwrap())
    {
        if !file.file_name().to_string_lossy().ends_with("-shm") {
            fs::copy(file.path(), image.directory.path().join(file.file_name())).unwrap();
        }
    }
    image
}

async fn verdict(mut place: Place, bug: Bug, seed: u64) -> Result<(), String> {
    let run = Run {
        bug,
        clock: Cell::new(0),
        history: RefCell::default(),
    };
    for life in 0..if place.survives_restart() { LIVES } else { 1 } {
        let servers = if place.members.is_empty() { 1 } else { 2 };
        let stores = join_all((0..servers).map(|_| place.open_with(HISTORY_BYTES))).await;
        set(&stores[0].open(spec("others")), "x", "m").await;
        let unsynced = (bug == Bug::AcknowledgesBeforeSync).then(|| crash_image(&place));
        run.live(&stores, seed * LIVES + life).await;
        if place.options.data_dir.is_some() {
            place = unsynced.unwrap_or_else(|| crash_image(&place));
        }
    }
    run.history.into_inner().check()
}

#[tokio::test]
async fn every_backend_is_linearizable() {
    for seed in 0..3 {
        for place in Place::all() {
            assert_eq!(verdict(place, Bug::None, seed).await, Ok(()), "seed {seed}");
        }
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
