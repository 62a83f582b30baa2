//! Seeded writers, readers and watchers that record what they see. Bugs can be planted between them
//! and the store, to show that the check would catch them.

use std::cell::{Cell, RefCell};

use fastrand::Rng;
use futures_util::FutureExt;
use tokio::task::yield_now;

use super::history_check::{Action, Entry, History, Operation, Watched};
use super::{put, text};
use crate::{Collection, Error, Event, EventKind, Revision, Selection, Snapshot, Watch};

pub const KEYS: [&str; 3] = ["x", "y", "z"];
pub const CLIENTS: u64 = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    None,
    StaleReads,
    BlindWrites,
    AcknowledgesBeforeSync,
    DropsEvents,
    RepeatsEvents,
    EarlyBookmarks,
    RefusesWhatItWrote,
    MissesRestore,
}

pub struct Run {
    pub bug: Bug,
    clock: Cell<u64>,
    pub history: RefCell<History>,
    /// No watch starts before this.
    pub since: Cell<Revision>,
    /// How many operations ended in an error that leaves their outcome open.
    pub failures: Cell<u64>,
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
    pub fn new(bug: Bug) -> Run {
        Run {
            bug,
            clock: Cell::new(0),
            history: RefCell::default(),
            since: Cell::new(1),
            failures: Cell::new(0),
        }
    }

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

    /// A read, and then a write or a watch. `cache` is what this client last read from. An object
    /// is created in `company` at the same moment, so that on etcd the two share a transaction.
    pub async fn step(
        &self,
        things: &Collection,
        company: Option<&Collection>,
        rng: &mut Rng,
        cache: &mut Snapshot,
    ) {
        let key = rng.choice(KEYS).unwrap();
        let expected = self.read(things, key, cache).await;
        for _ in 0..rng.u8(..3) {
            yield_now().await;
        }
        let value = match rng.u8(..6) {
            0 => return self.watch(things, key, rng).await,
            1 if expected.is_some() => None,
            _ => Some(format!("m{}", self.tick())),
        };
        let accompany = async {
            let Some(company) = company else { return };
            let key = self.tick().to_string();
            match put(company, &key, None, "m").await {
                Ok(created) => {
                    assert_eq!(
                        company.get(&key).map(|held| held.revision()),
                        Some(created.revision())
                    )
                }
                Err(error) => assert!(matches!(error, Error::Unavailable(_)), "{error}"),
            }
        };
        tokio::join!(self.write(things, key, expected, value), accompany);
    }

    async fn read(&self, things: &Collection, key: &str, cache: &mut Snapshot) -> Option<Revision> {
        let began = self.tick();
        things.sync().await.unwrap();
        let older = std::mem::replace(cache, things.snapshot());
        let went_back = older
            .get(key)
            .zip(cache.get(key))
            .is_some_and(|(old, new)| new.revision() < old.revision());
        let found = if self.bug == Bug::StaleReads || (self.bug == Bug::MissesRestore && went_back)
        {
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
            Ok(_) if self.bug == Bug::RefusesWhatItWrote => Action::Refused { expected, value },
            Ok(object) => Action::Wrote {
                expected,
                entry: Entry {
                    revision: object.revision(),
                    key: key.into(),
                    value,
                },
            },
            Err(Error::Conflict | Error::Exists | Error::NotFound) => {
                Action::Refused { expected, value }
            }
            Err(Error::Unavailable(_)) => return self.failures.update(|count| count + 1),
            Err(error) => panic!("{error}"),
        };
        self.record(began, key, action);
    }

    /// Starts somewhat in the past, reads on for a while, and takes a bookmark. It may expire instead.
    async fn watch(&self, things: &Collection, key: &str, rng: &mut Rng) {
        let from = things
            .revision()
            .saturating_sub(rng.u64(..25))
            .max(self.since.get());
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

    /// Rewrites every key, after which no abandoned write can land, and completes the log from a
    /// watch of everything.
    pub async fn settle(&self, things: &Collection, referee: &mut Watch) {
        let mut last = 0;
        for key in KEYS {
            last = loop {
                let expected = things.get(key).map(|object| object.revision());
                if let Ok(written) = put(things, key, expected, &format!("m{}", self.tick())).await
                {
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
