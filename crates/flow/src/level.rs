//! One priority level: its share of the seats, and its shuffle-sharded fair queues.

use std::collections::{BTreeMap, VecDeque};

use pintle_value::Value;

/// The most seats that any one request takes.
const MAX_WIDTH: u32 = 10;

/// Why a request was turned away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NoSeats,
    QueueFull,
    TimedOut,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    /// The seats that it can always have.
    pub nominal: u32,
    /// How many of those others may use while it does not.
    pub lendable: u32,
    /// How many more it may borrow.
    pub borrowable: u32,
    queues: u64,
    hand: u64,
    queue_length: usize,
}

impl Limits {
    /// `seats` are divided among `all_shares`.
    pub fn of(level: &Value, seats: u32, all_shares: u64) -> Self {
        let settings = settings(level);
        let number = |field: &Value| field.as_i64().unwrap_or(0).max(0) as u64;
        let nominal = (u64::from(seats) * shares(level)).div_ceil(all_shares.max(1));
        let percent =
            |field: &Value| u32::try_from((nominal * number(field) + 50) / 100).unwrap_or(u32::MAX);
        let borrowing = &settings["borrowingLimitPercent"];
        let queuing = &settings["limitResponse"]["queuing"];
        Self {
            nominal: nominal as u32,
            lendable: percent(&settings["lendablePercent"]),
            borrowable: if borrowing.is_null() {
                seats
            } else {
                percent(borrowing)
            },
            queues: number(&queuing["queues"]),
            hand: number(&queuing["handSize"]).min(number(&queuing["queues"])),
            queue_length: number(&queuing["queueLengthLimit"]) as usize,
        }
    }

    /// One flow's wide requests, one in each queue of its hand, must not fill the level.
    pub fn widest(&self) -> u32 {
        self.nominal
            .saturating_mul(15)
            .div_ceil(100)
            .min(self.nominal / self.hand.max(1) as u32)
            .clamp(1, MAX_WIDTH)
    }

    /// The queues that a flow may use. Two flows rarely have the same ones, so a heavy flow leaves
    /// each light one some queue that it does not fill.
    fn hand(&self, mut flow: u64) -> Vec<u64> {
        let mut hand = Vec::<u64>::new();
        for remaining in (self.queues - self.hand + 1..=self.queues).rev() {
            let mut card = flow % remaining;
            flow /= remaining;
            // The card counts only the queues that have not been dealt.
            let mut position = 0;
            while hand.get(position).is_some_and(|&dealt| dealt <= card) {
                (card, position) = (card + 1, position + 1);
            }
            hand.insert(position, card);
        }
        hand
    }
}

fn settings(level: &Value) -> &Value {
    &level["spec"][if level["spec"]["type"] == "Exempt" {
        "exempt"
    } else {
        "limited"
    }]
}

pub(crate) fn shares(level: &Value) -> u64 {
    settings(level)["nominalConcurrencyShares"]
        .as_i64()
        .unwrap_or(0)
        .max(0) as u64
}

pub(crate) struct Waiter<T> {
    pub id: u64,
    pub width: u32,
    pub grant: T,
}

struct Queue<T> {
    waiters: VecDeque<Waiter<T>>,
    /// The seats that it has been given, on the level's clock.
    served: u64,
}

pub(crate) struct Level<T> {
    pub limits: Limits,
    pub used: u32,
    /// Only those that have waiters.
    queues: BTreeMap<u64, Queue<T>>,
    /// What the queue last served had been given. A queue that was idle starts here, with no credit saved up.
    clock: u64,
}

impl<T> Default for Level<T> {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            used: 0,
            queues: BTreeMap::new(),
            clock: 0,
        }
    }
}

impl<T> Level<T> {
    /// The seats in use, as a multiple of its own.
    pub fn load(&self) -> f64 {
        f64::from(self.used) / f64::from(self.limits.nominal.max(1))
    }

    pub fn has_waiters(&self) -> bool {
        !self.queues.is_empty()
    }

    /// Puts a waiter into the shortest queue of its flow's hand, and returns that queue's number.
    pub fn enqueue(&mut self, flow: u64, waiter: Waiter<T>) -> Result<u64, Refusal> {
        let length = |number: &u64| {
            self.queues
                .get(number)
                .map_or(0, |queue| queue.waiters.len())
        };
        let number = self
            .limits
            .hand(flow)
            .into_iter()
            .min_by_key(length)
            .ok_or(Refusal::NoSeats)?;
        if length(&number) >= self.limits.queue_length {
            return Err(Refusal::QueueFull);
        }
        self.queues
            .entry(number)
            .or_insert(Queue {
                waiters: VecDeque::new(),
                served: self.clock,
            })
            .waiters
            .push_back(waiter);
        Ok(number)
    }

    /// The queue whose turn it is, and the width of its first waiter.
    pub fn next(&self) -> Option<(u64, u32)> {
        let heads = self
            .queues
            .iter()
            .filter_map(|(&number, queue)| Some((number, queue.served, queue.waiters.front()?)));
        let (number, _, waiter) = heads
            .min_by_key(|(_, served, waiter)| (served + u64::from(waiter.width), waiter.id))?;
        Some((number, waiter.width))
    }

    /// Gives the first waiter of a queue its seats.
    pub fn seat(&mut self, number: u64) -> Option<Waiter<T>> {
        let queue = self.queues.get_mut(&number)?;
        let (id, width) = queue
            .waiters
            .front()
            .map(|waiter| (waiter.id, waiter.width))?;
        queue.served += u64::from(width);
        self.clock = self.clock.max(queue.served);
        self.used += width;
        self.remove(number, id)
    }

    pub fn remove(&mut self, number: u64, id: u64) -> Option<Waiter<T>> {
        let waiters = &mut self.queues.get_mut(&number)?.waiters;
        let waiter = waiters.remove(waiters.iter().position(|waiter| waiter.id == id)?);
        if waiters.is_empty() {
            self.queues.remove(&number);
        }
        waiter
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hand_holds_distinct_queues() {
        let limits = Limits {
            queues: 8,
            hand: 6,
            ..Limits::default()
        };
        for flow in 0..25_000 {
            let hand = limits.hand(flow);
            assert!(
                hand.len() == 6 && hand.is_sorted_by(|one, next| one < next) && hand[5] < 8,
                "{hand:?}"
            );
        }
    }
}
