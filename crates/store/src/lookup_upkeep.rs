//! Gives a collection the lookups that its clients turn out to need.

use std::sync::Arc;

use crate::lookup::{Lookup, Term};
use crate::shelf::Shelf;
use crate::{Selection, Snapshot};

/// Testing this many objects takes some tens of microseconds.
pub(crate) const FEW_OBJECTS: usize = 500;
/// Each lookup costs memory and makes creates dearer. Past this many, a new one needs an idle one
/// to replace, unless it goes by name or by the indexed field.
const MAX_LOOKUPS: usize = 16;
const IDLE_MS: u64 = 600_000;
/// A lookup is brought up to date outside the lock until only this many changes are left.
const FEW_CHANGES: usize = 256;
const MAX_ROUNDS: usize = 8;

/// Makes the lookups for lack of which `selection` would test many objects. Those who need one
/// wait for it together. It is finished even if they all leave.
pub(crate) async fn provide(shelf: &Arc<Shelf>, selection: &Selection) {
    let lacking = || {
        let snapshot = shelf.lock().snapshot(0);
        lacking(&snapshot, selection)
    };
    while lacking().is_some() {
        let turn = shelf.making_lookup.clone().lock_owned().await;
        let (Some(term), shelf) = (lacking(), shelf.clone()) else {
            return;
        };
        let made = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            make(&shelf, term)
        });
        if !matches!(made.await, Ok(Some(()))) {
            return;
        }
    }
}

fn lacking(snapshot: &Snapshot, selection: &Selection) -> Option<Term<Box<str>>> {
    let (lookups, indexed) = (&snapshot.objects.lookups, snapshot.layout.indexed_field);
    let has_room = lookups.len() < MAX_LOOKUPS || lookups.iter().any(is_idle);
    let (term, _) = Term::fixed_by(selection, &snapshot.layout).find(|(term, _)| {
        lookups.iter().all(|lookup| lookup.term() != *term)
            && (has_room || *term == Term::Name || Some(*term) == indexed.map(Term::Field))
    })?;
    let mut tested = snapshot.candidates(selection, "");
    tested.nth(FEW_OBJECTS).map(|_| term.owned())
}

fn is_idle(lookup: &Lookup) -> bool {
    lookup.idle_ms() > IDLE_MS
}

/// `None` if the shelf has changed meanwhile in a way that history does not show.
pub(crate) fn make(shelf: &Shelf, term: Term<Box<str>>) -> Option<()> {
    let contents = shelf.lock();
    let (snapshot, epoch) = (contents.snapshot(0), contents.epoch);
    drop(contents);
    let mut lookup = Lookup::new(term, snapshot.layout.clone(), snapshot.iter());
    let mut revision = snapshot.revision();
    drop(snapshot);
    for round in 1.. {
        let mut contents = shelf.lock();
        let changes = contents.history.in_memory_after(revision).ok();
        let changes = changes.filter(|_| contents.epoch == epoch)?;
        revision = contents.history.latest();
        let is_last = changes.len() <= FEW_CHANGES || round == MAX_ROUNDS;
        let mut catch_up = || {
            for change in &changes {
                lookup.update(change.previous.as_ref(), change.current());
            }
        };
        if is_last {
            catch_up();
            let lookups = &mut contents.objects.lookups;
            let retired: Vec<_> = lookups.extract_if(.., |lookup| is_idle(lookup)).collect();
            lookups.push(lookup);
            // Freeing a large one takes time.
            drop(contents);
            drop(retired);
            break;
        }
        drop(contents);
        catch_up();
    }
    Some(())
}
