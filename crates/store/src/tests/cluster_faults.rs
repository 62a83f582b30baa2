//! Two servers on three etcd members, which are killed, paused, compacted and restored under them.
//!
//! Each round has one fault, and a history of its own that begins with what a fresh store loads.
//! `PINTLE_TEST_SOAK_MINUTES` makes the rounds go on for that long.

use std::cell::Cell;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use prost::Message;
use tokio::time::sleep;

use super::clients::{Bug, CLIENTS, Run};
use super::history_check::Entry;
use super::{Place, contents, put, spec, stand_in, text};
use crate::etcd::messages::Compact;
use crate::{Collection, Selection, Snapshot, StorageOptions, Store};

const STEP_PAUSE: Duration = Duration::from_millis(20);
const CALM: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Pause,
    KillAll,
    CompactAndKill,
    /// The round is undone afterwards, and the next begins on the restored cluster.
    Restore,
}

const FAULTS: [Fault; 5] = [
    Fault::Kill,
    Fault::Restore,
    Fault::Pause,
    Fault::CompactAndKill,
    Fault::KillAll,
];

struct Trial {
    place: Place,
    stores: Vec<Store>,
    servers: Vec<Collection>,
    caches: Vec<Snapshot>,
    run: Run,
    rng: Rng,
    /// What the last round left.
    expected: Vec<String>,
    operations: usize,
}

impl Trial {
    async fn start(bug: Bug) -> Trial {
        let (place, mut stores) = (Place::etcd(3), Vec::new());
        for first in 0..2 {
            let mut options = place.options.clone();
            options.etcd_servers.rotate_left(first);
            stores.push(Store::start(&options).await.unwrap());
        }
        let servers: Vec<_> = stores
            .iter()
            .map(|store| store.open(spec("things")))
            .collect();
        Trial {
            caches: (0..CLIENTS).map(|_| servers[0].snapshot()).collect(),
            place,
            stores,
            servers,
            run: Run::new(bug),
            rng: Rng::with_seed(1),
            expected: Vec::new(),
            operations: 0,
        }
    }

    async fn round(&mut self, fault: Fault) -> Result<(), String> {
        if fault == Fault::Restore {
            self.place.copy_members("etcd", "saved");
        }
        let store = self.place.open().await;
        let judge = store.open(spec("things"));
        if contents(&judge) != self.expected {
            return Err(format!(
                "{:?} became {:?} between rounds",
                self.expected,
                contents(&judge)
            ));
        }
        let (before, start) = (contents(&judge), judge.snapshot());
        let mut referee = judge.watch(Selection::default(), start.revision());
        let entries = start.iter().map(|object| Entry {
            revision: object.revision(),
            key: object.key().into(),
            value: Some(text(object)),
        });
        let mut log: Vec<_> = entries.collect();
        log.sort_by_key(|entry| entry.revision);
        self.run.history.borrow_mut().log = log;
        self.run.since.set(start.revision());

        let (is_over, run, servers, seed) = (
            &Cell::new(false),
            &self.run,
            &self.servers,
            self.rng.u64(..),
        );
        let company = &[0, 1].map(|server| self.stores[server].open(spec("company")));
        let clients = self
            .caches
            .iter_mut()
            .zip(0..)
            .map(|(cache, n)| async move {
                let mut rng = Rng::with_seed(seed ^ n);
                while !is_over.get() {
                    let server = n as usize % 2;
                    let company = rng.bool().then_some(&company[server]);
                    run.step(&servers[server], company, &mut rng, cache).await;
                    sleep(STEP_PAUSE).await;
                }
            });
        let faults = async {
            sleep(CALM).await;
            inject(&mut self.place, fault, &judge, &mut self.rng).await;
            judge.sync().await.unwrap();
            sleep(CALM).await;
            is_over.set(true);
        };
        tokio::join!(join_all(clients), faults);
        run.settle(&judge, &mut referee).await;
        self.expected = contents(&judge);
        store.close().await;
        let mut history = run.history.take();
        self.operations += history.operations.len() + history.watches.len();
        if fault == Fault::Restore {
            self.place.copy_members("saved", "etcd");
            self.expected = before;
            self.outrun(judge.revision()).await;
        }
        history.check()
    }

    /// Writes to another prefix until etcd has passed the revision that the servers last saw.
    async fn outrun(&self, revision: u64) {
        let etcd_prefix = "/neighbour".into();
        let store = Store::start(&StorageOptions {
            etcd_prefix,
            ..self.place.options.clone()
        })
        .await
        .unwrap();
        let others = store.open(spec("others"));
        while others.revision() <= revision {
            let _ = put(
                &others,
                "x",
                others.get("x").map(|object| object.revision()),
                "m",
            )
            .await;
        }
    }
}

async fn inject(place: &mut Place, fault: Fault, judge: &Collection, rng: &mut Rng) {
    let (chosen, length) = (rng.usize(..3), Duration::from_millis(rng.u64(500..3000)));
    if fault == Fault::CompactAndKill {
        // The judge must not miss what is compacted, or there would be no log.
        let compact = Compact {
            revision: judge.revision().saturating_sub(10).max(1),
        }
        .encode_to_vec();
        let _ = stand_in::forward(
            &place.members[chosen].url,
            "/etcdserverpb.KV/Compact",
            compact.into(),
        )
        .await;
    }
    let victims = match fault {
        Fault::Restore => return,
        Fault::KillAll => &mut place.members[..],
        _ => &mut place.members[chosen..=chosen],
    };
    for member in &mut *victims {
        if fault == Fault::Pause {
            member.signal("STOP")
        } else {
            member.kill()
        }
    }
    sleep(length).await;
    for member in victims {
        if fault == Fault::Pause {
            member.signal("CONT")
        } else {
            member.restart()
        }
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn two_servers_are_linearizable_through_faults() {
    let minutes = std::env::var("PINTLE_TEST_SOAK_MINUTES").map_or(0, |text| text.parse().unwrap());
    let (mut trial, until, mut rounds) = (
        Trial::start(Bug::None).await,
        Instant::now() + Duration::from_mins(minutes),
        0,
    );
    while rounds == 0 || Instant::now() < until {
        for fault in FAULTS {
            assert_eq!(trial.round(fault).await, Ok(()), "{fault:?}");
        }
        rounds += 1;
    }
    let (operations, failures) = (trial.operations, trial.run.failures.get());
    println!(
        "{operations} operations checked, {failures} more left open, {rounds} of each of {FAULTS:?}"
    );
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn planted_bugs_are_caught_through_faults() {
    let mut trial = Trial::start(Bug::None).await;
    trial.round(Fault::Kill).await.unwrap();
    for (bug, symptom) in [
        (Bug::MissesRestore, "not linearizable"),
        (Bug::StaleReads, "not linearizable"),
        (Bug::RefusesWhatItWrote, "not linearizable"),
        (Bug::RepeatsEvents, "a watch"),
    ] {
        trial.run.bug = bug;
        let mut found = None;
        // Only a client that happens to meet a bug shows it.
        for _ in 0..20 {
            let fault = if bug == Bug::MissesRestore {
                Fault::Restore
            } else {
                Fault::Pause
            };
            found = trial.round(fault).await.err();
            if found.is_some() {
                break;
            }
        }
        assert!(
            found
                .as_ref()
                .is_some_and(|found| found.starts_with(symptom)),
            "{bug:?}: {found:?}"
        );
    }
}
