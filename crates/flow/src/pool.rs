//! The server's seats, shared among the levels.
//!
//! A level can always have its nominal seats. Beyond them it borrows, at once, the lendable seats
//! that others are not using. A lender does not wait for its seats to come back, so for a moment
//! more requests may run than there are seats.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use pintle_value::{Str, Value};
use tokio::sync::oneshot;

use crate::level::{Level, Limits, Refusal, Waiter, shares};
use crate::metrics::LimitGauges;

type Grant = oneshot::Sender<Seats>;

#[derive(Clone)]
pub(crate) struct Pool(Arc<Mutex<State>>);

struct State {
    seats: u32,
    /// A level keeps its slot through changes of configuration, and until it has drained after its deletion.
    slots: Vec<Slot>,
    last_waiter: u64,
}

#[derive(Default)]
struct Slot {
    name: Str,
    is_deleted: bool,
    level: Level<Grant>,
}

/// The way into one limited level.
#[derive(Clone)]
pub(crate) struct Gate {
    pool: Pool,
    slot: usize,
    pub widest: u32,
}

pub(crate) enum Entry {
    Seated(Seats),
    Queued(Place),
}

/// Seats in use. Dropping them lets the next requests run.
pub(crate) struct Seats {
    pool: Pool,
    slot: usize,
    width: u32,
}

/// A place in a queue. Dropping it leaves the queue.
pub(crate) struct Place {
    pool: Pool,
    slot: usize,
    queue: u64,
    id: u64,
    granted: oneshot::Receiver<Seats>,
}

impl Pool {
    pub fn new(seats: u32) -> Self {
        Self(Arc::new(Mutex::new(State {
            seats,
            slots: Vec::new(),
            last_waiter: 0,
        })))
    }

    /// Divides the seats among `levels`, and returns the gate of each that is not exempt.
    pub fn configure(&self, levels: &[Value]) -> Vec<Option<Gate>> {
        let mut state = self.0.lock();
        for slot in &mut state.slots {
            slot.is_deleted = !levels.iter().any(|level| slot.name == level.name());
        }
        let all_shares = levels.iter().map(shares).sum();
        let mut gate = |level: &Value| {
            let limits = Limits::of(level, state.seats, all_shares);
            let slot = state.slot_for(level.name());
            state.slots[slot].level.limits = limits;
            (level["spec"]["type"] != "Exempt").then(|| Gate {
                pool: self.clone(),
                slot,
                widest: limits.widest(),
            })
        };
        let gates = levels.iter().map(&mut gate).collect();
        self.dispatch(state);
        gates
    }

    /// Sets the gauges of the levels' seats.
    pub fn report(&self, gauges: &LimitGauges) {
        gauges.iter().for_each(|family| family.clear());
        for slot in self.0.lock().slots.iter().filter(|slot| !slot.is_deleted) {
            let Limits {
                nominal,
                lendable,
                borrowable,
                ..
            } = slot.level.limits;
            let seats = [
                nominal,
                nominal,
                nominal.saturating_sub(lendable),
                nominal.saturating_add(borrowable),
                nominal.max(slot.level.used),
            ];
            for (family, seats) in gauges.iter().zip(seats) {
                family.with([&slot.name]).set(seats.into());
            }
        }
    }

    /// Seats whoever can be seated.
    fn dispatch(&self, mut state: MutexGuard<'_, State>) {
        let mut granted = Vec::new();
        while let Some((slot, queue)) = state.next() {
            let waiter = state.slots[slot].level.seat(queue);
            granted.extend(waiter.map(|waiter| (slot, waiter)));
        }
        drop(state);
        for (slot, Waiter { width, grant, .. }) in granted {
            // Seats that nobody waits for any more are dropped, and so go to the next.
            let _ = grant.send(Seats {
                pool: self.clone(),
                slot,
                width,
            });
        }
    }
}

impl State {
    fn slot_for(&mut self, name: &str) -> usize {
        let is_free =
            |slot: &Slot| slot.is_deleted && slot.level.used == 0 && !slot.level.has_waiters();
        let found = self
            .slots
            .iter()
            .position(|slot| slot.name == name)
            .or_else(|| self.slots.iter().position(is_free));
        let position = found.unwrap_or_else(|| {
            self.slots.push(Slot::default());
            self.slots.len() - 1
        });
        (self.slots[position].name, self.slots[position].is_deleted) = (name.into(), false);
        position
    }

    /// The slot and the queue whose turn it is. Of the levels that have room, the one that uses the
    /// least for its size goes first, so that busy levels share the lent seats by their shares.
    fn next(&self) -> Option<(usize, u64)> {
        let ready = self.slots.iter().enumerate().filter_map(|(slot, each)| {
            let (queue, width) = each.level.next()?;
            self.has_room(slot, width).then_some((slot, queue))
        });
        let load = |slot: usize| self.slots[slot].level.load();
        ready.min_by(|(one, _), (other, _)| load(*one).total_cmp(&load(*other)))
    }

    fn has_room(&self, slot: usize, width: u32) -> bool {
        let Level { limits, used, .. } = self.slots[slot].level;
        // An idle level runs any one request, so that none waits for ever.
        if used == 0 || used + width <= limits.nominal {
            return true;
        }
        // Long lists are bound by the processor: running more at once would only delay everyone else.
        if width > 1 {
            return false;
        }
        let others = self
            .slots
            .iter()
            .enumerate()
            .filter(|(other, each)| *other != slot && !each.is_deleted)
            .map(|(_, each)| &each.level);
        let spare = |other: &Level<Grant>| {
            (i64::from(other.limits.nominal) - i64::from(other.used))
                .min(other.limits.lendable.into())
        };
        let borrowed = used + width - limits.nominal;
        borrowed <= limits.borrowable && i64::from(borrowed) <= others.map(spare).sum()
    }
}

impl Gate {
    pub fn enter(&self, width: u32, flow: impl FnOnce() -> u64) -> Result<Entry, Refusal> {
        let pool = self.pool.clone();
        let slot = self.slot;
        let mut state = self.pool.0.lock();
        if !state.slots[slot].level.has_waiters() && state.has_room(slot, width) {
            state.slots[slot].level.used += width;
            return Ok(Entry::Seated(Seats { pool, slot, width }));
        }
        state.last_waiter += 1;
        let (id, (grant, granted)) = (state.last_waiter, oneshot::channel());
        let queue = state.slots[slot]
            .level
            .enqueue(flow(), Waiter { id, width, grant })?;
        self.pool.dispatch(state);
        Ok(Entry::Queued(Place {
            pool,
            slot,
            queue,
            id,
            granted,
        }))
    }
}

impl Place {
    pub async fn wait(mut self, patience: Duration) -> Result<Seats, Refusal> {
        tokio::time::timeout(patience, &mut self.granted)
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(Refusal::TimedOut)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.pool.0.lock();
        // A wide request that leaves may let narrower ones behind it run.
        if state.slots[self.slot]
            .level
            .remove(self.queue, self.id)
            .is_some()
        {
            self.pool.dispatch(state);
        }
    }
}

impl Drop for Seats {
    fn drop(&mut self) {
        let mut state = self.pool.0.lock();
        state.slots[self.slot].level.used -= self.width;
        self.pool.dispatch(state);
    }
}
