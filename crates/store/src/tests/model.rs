//! Random operations, compared with a map that keeps all its past states.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use futures_util::FutureExt;

use super::{Place, put, spec, text};
use crate::lookup::Term;
use crate::{
    Collection, ComputedField, Error, EventKind, FieldSet, Revision, Selection, Store, Watch,
    lookup_upkeep,
};

/// "a-b/x" sorts before "a/x" by bytes, though "a" sorts before "a-b".
const NAMESPACES: [&str; 3] = ["a", "a-b", "b"];
const NAMES: [&str; 3] = ["x", "x1", "y"];
const FIELDS: [&str; 2] = ["m", "n"];
/// Room for a few dozen changes, so that trimming happens.
const HISTORY_BYTES: usize = 12_000;
const SPILL_BYTES: u64 = 6_000;

static INITIALS: LazyLock<Arc<FieldSet>> =
    LazyLock::new(|| FieldSet::new(spec("").layout.indexer.unwrap()));

type State = BTreeMap<String, (Revision, String)>;

#[derive(Clone, Copy, Debug)]
struct Choice {
    namespace: Option<&'static str>,
    name: Option<&'static str>,
    field: Option<&'static str>,
    label: Option<&'static str>,
    computed: Option<&'static str>,
    other_field: Option<&'static str>,
    even_length: bool,
}

impl Choice {
    fn random(rng: &mut Rng) -> Choice {
        let mut maybe =
            |options: &[&'static str]| rng.choice(options).copied().filter(|_| rng.u8(..3) == 0);
        let (namespace, name) = (maybe(&NAMESPACES), maybe(&NAMES));
        let (field, label, computed) = (maybe(&FIELDS), maybe(&FIELDS), maybe(&FIELDS));
        Choice {
            namespace,
            name,
            field,
            label,
            computed,
            other_field: maybe(&FIELDS),
            even_length: rng.u8(..3) == 0,
        }
    }

    fn selection(self) -> Selection {
        let mut selection = Selection {
            namespace: self.namespace.map(Into::into),
            name: self.name.map(Into::into),
            field: self.field.map(Into::into),
            labels: Vec::from_iter(self.label.map(|value| ("initial".into(), value.into()))),
            computed: self.computed.map(|value| ComputedField {
                set: INITIALS.clone(),
                position: 0,
                value: value.into(),
            }),
            fields: Vec::from_iter(self.other_field.map(|value| (0, value.into()))),
            predicate: None,
        };
        if self.even_length {
            selection.predicate = Some(Arc::new(|object, _| object.size().is_multiple_of(2)));
        }
        selection
    }

    fn apply(self, state: &State) -> State {
        let mut chosen = state.clone();
        chosen.retain(|key, (_, data)| {
            self.namespace
                .is_none_or(|namespace| key.starts_with(&format!("{namespace}/")))
                && self
                    .name
                    .is_none_or(|name| key.ends_with(&format!("/{name}")))
                && self.field.is_none_or(|field| data.starts_with(field))
                && self.label.is_none_or(|label| data.starts_with(label))
                && self.computed.is_none_or(|value| data.starts_with(value))
                && self.other_field.is_none_or(|value| data.starts_with(value))
                && (!self.even_length || data.len().is_multiple_of(2))
        });
        chosen
    }
}

/// A client that keeps a copy of its selection from events alone.
struct Follower {
    watch: Watch,
    choice: Choice,
    copy: State,
    at: Revision,
}

struct Run {
    rng: Rng,
    store: Store,
    collection: Collection,
    states: BTreeMap<Revision, State>,
    followers: Vec<Follower>,
    expirations: usize,
}

impl Run {
    fn state_at(&self, revision: Revision) -> State {
        self.states
            .range(..=revision)
            .next_back()
            .map(|(_, state)| state.clone())
            .unwrap_or_default()
    }

    fn key(&mut self) -> String {
        format!(
            "{}/{}",
            self.rng.choice(NAMESPACES).unwrap(),
            self.rng.choice(NAMES).unwrap()
        )
    }

    fn past_revision(&mut self) -> Revision {
        let reach = self.rng.choice([1, 20, 200]).unwrap();
        self.rng
            .choice(
                self.states
                    .keys()
                    .rev()
                    .take(reach)
                    .copied()
                    .collect::<Vec<_>>(),
            )
            .unwrap()
    }

    async fn write(&mut self) {
        let (key, mut state) = (self.key(), self.state_at(Revision::MAX));
        let found = state.get(&key).map(|(revision, _)| *revision);
        let expected = if self.rng.u8(..5) > 0 {
            found
        } else {
            self.rng.bool().then(|| self.past_revision())
        };
        let data = format!(
            "{}{}{}",
            self.rng.choice(FIELDS).unwrap(),
            // Long ones share their bytes.
            String::from_iter(
                (0..self.rng.choice([0, 0, 0, 200]).unwrap()).map(|n| format!("{n},"))
            )
            .repeat(2),
            self.rng.u32(..2000)
        );
        let deletion = expected.filter(|_| self.rng.u8(..3) == 0);
        let outcome = match deletion {
            Some(revision) => {
                self.collection
                    .commit(self.collection.delete(&key, revision, None))
                    .await
            }
            None => put(&self.collection, &key, expected, &data).await,
        };
        let refusal = match (expected, found) {
            _ if expected == found => None,
            (None, _) => Some(Error::Exists),
            (_, None) => Some(Error::NotFound),
            _ => Some(Error::Conflict),
        };
        assert_eq!(outcome.as_ref().err(), refusal.as_ref());
        let Ok(object) = outcome else { return };
        assert!(object.revision() > *self.states.keys().next_back().unwrap());
        match deletion {
            Some(_) => state.remove(&key),
            None => state.insert(key.clone(), (object.revision(), data)),
        };
        assert_eq!(
            self.collection
                .get(&key)
                .map(|object| (object.revision(), text(&object))),
            state.get(&key).cloned()
        );
        self.states.insert(object.revision(), state);
    }

    async fn list(&mut self) {
        let (revision, choice) = (self.past_revision(), Choice::random(&mut self.rng));
        let from = if self.rng.bool() {
            self.key()
        } else {
            String::new()
        };
        let snapshot = match self
            .collection
            .snapshot_at(revision, choice.namespace.unwrap_or_default())
            .await
        {
            Ok(snapshot) => snapshot,
            Err(error) => return self.expired(error, revision),
        };
        let selection = choice.selection();
        let found = snapshot.select(&selection, &from);
        let found: Vec<_> = found
            .map(|object| (object.key().to_owned(), (object.revision(), text(object))))
            .collect();
        assert_eq!(
            found,
            Vec::from_iter(choice.apply(&self.state_at(revision)).split_off(&from)),
            "{choice:?}"
        );
    }

    fn add_lookup(&mut self) {
        let term = self
            .rng
            .choice([Term::Name, Term::Field(0), Term::Label("initial")]);
        lookup_upkeep::make(&self.collection.shelf, term.unwrap().owned()).unwrap();
    }

    fn expired(&mut self, error: Error, revision: Revision) {
        assert!(matches!(error, Error::Expired { .. }), "{error}");
        assert!(
            revision < self.collection.revision(),
            "the latest revision has expired"
        );
        self.expirations += 1;
    }

    fn follow(&mut self) {
        let (at, choice) = (self.past_revision(), Choice::random(&mut self.rng));
        let (watch, copy) = (
            self.collection.watch(choice.selection(), at),
            choice.apply(&self.state_at(at)),
        );
        self.followers.push(Follower {
            watch,
            choice,
            copy,
            at,
        });
    }

    fn drain(&mut self) {
        let Some(position) = self.rng.choice(0..self.followers.len()) else {
            return;
        };
        let mut follower = self.followers.swap_remove(position);
        let latest = *self.states.keys().next_back().unwrap();
        while follower.watch.progress() < latest {
            let Some(events) = follower.watch.next().now_or_never() else {
                continue;
            };
            let events = match events {
                Ok(events) => events,
                Err(error) => return self.expired(error, follower.at),
            };
            for event in events {
                assert!(event.revision() > follower.at);
                assert_eq!(
                    follower.copy,
                    follower.choice.apply(&self.state_at(event.revision() - 1)),
                    "an event is missing"
                );
                let (key, data) = (event.object().key().to_owned(), text(event.object()));
                let before = match event.kind() {
                    EventKind::Deleted => follower
                        .copy
                        .remove(&key)
                        .inspect(|(_, last)| assert_eq!(*last, data)),
                    _ => follower.copy.insert(key, (event.revision(), data)),
                };
                assert_eq!(before.is_none(), event.kind() == EventKind::Added);
                follower.at = event.revision();
            }
        }
        assert_eq!(
            follower.copy,
            follower.choice.apply(&self.state_at(Revision::MAX))
        );
        if self.rng.u8(..8) > 0 {
            self.followers.push(follower);
        }
    }

    async fn restart(&mut self, place: &Place) {
        self.followers.clear();
        self.store.close().await;
        self.store = place.open_with(HISTORY_BYTES, SPILL_BYTES).await;
        self.collection = self.store.open(spec("things"));
        assert!(self.collection.revision() >= *self.states.keys().next_back().unwrap());
        self.states
            .insert(self.collection.revision(), self.state_at(Revision::MAX));
    }
}

on_every_backend!(it_agrees_with_the_model);

async fn it_agrees_with_the_model(new: fn() -> Place) {
    for seed in 0..3 {
        let place = new();
        let store = place.open_with(HISTORY_BYTES, SPILL_BYTES).await;
        let collection = store.open(spec("things"));
        let states = BTreeMap::from([(collection.revision(), State::new())]);
        let mut run = Run {
            rng: Rng::with_seed(seed),
            store,
            collection,
            states,
            followers: Vec::new(),
            expirations: 0,
        };
        for _ in 0..800 {
            match run.rng.u8(..200) {
                0 if place.survives_restart() => run.restart(&place).await,
                1..3 => run.add_lookup(),
                0..80 => run.write().await,
                80..130 => run.list().await,
                130..145 => run.follow(),
                _ => run.drain(),
            }
        }
        assert!(
            run.expirations > 0,
            "seed {seed} never reached the end of history"
        );
    }
}
