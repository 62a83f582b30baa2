//! Seats, queues and borrowing.

use std::collections::VecDeque;
use std::time::Duration;

use pintle_value::{Value, value};

use crate::builtin;
use crate::level::Refusal;
use crate::pool::{Entry, Gate, Place, Pool, Seats};

fn level(name: &str, lendable: i64, borrowing: Option<i64>, queue_length: i64) -> Value {
    let queuing = (queue_length > 0)
        .then(|| value!({"queues": 64, "handSize": 1, "queueLengthLimit": queue_length}));
    let limited = value!({
        "nominalConcurrencyShares": 1, "lendablePercent": lendable, "borrowingLimitPercent": borrowing, "limitResponse": {"queuing": queuing},
    });
    value!({"metadata": {"name": name}, "spec": {"type": "Limited", "limited": limited}})
}

fn gates(pool: &Pool, levels: &[Value]) -> Vec<Gate> {
    pool.configure(levels).into_iter().flatten().collect()
}

/// Takes seats one by one for as long as they come at once.
fn fill(gate: &Gate) -> Vec<Seats> {
    std::iter::from_fn(|| match gate.enter(1, || 0) {
        Ok(Entry::Seated(seats)) => Some(seats),
        _ => None,
    })
    .collect()
}

fn queue(gate: &Gate, flow: u64) -> Place {
    let Ok(Entry::Queued(place)) = gate.enter(1, || flow) else {
        panic!("not queued")
    };
    place
}

#[test]
fn a_level_borrows_what_others_lend_and_do_not_use() {
    for (lendable, borrowing, expected) in [
        (0, None, 10),
        (50, None, 15),
        (50, Some(20), 12),
        (100, Some(0), 10),
    ] {
        let gates = gates(
            &Pool::new(20),
            &[
                level("busy", 0, borrowing, 0),
                level("idle", lendable, None, 0),
            ],
        );
        let taken = fill(&gates[0]);
        assert_eq!(taken.len(), expected);
        assert_eq!(gates[0].enter(1, || 0).err(), Some(Refusal::NoSeats));
        assert_eq!(fill(&gates[1]).len(), 10, "a lender keeps its own seats");
    }
}

#[tokio::test]
async fn busy_levels_share_the_lent_seats() {
    let levels = [
        level("first", 0, None, 50),
        level("second", 0, None, 50),
        level("idle", 100, None, 0),
    ];
    let gates = gates(&Pool::new(30), &levels);
    let (mut first, second) = (fill(&gates[0]), fill(&gates[1]));
    assert_eq!((first.len(), second.len()), (20, 10));
    let waiting = [0, 1].map(|level| Vec::from_iter((0..10).map(|_| queue(&gates[level], 0))));
    first.truncate(10);
    let mut seated = [Vec::new(), Vec::new()];
    for (places, seated) in waiting.into_iter().zip(&mut seated) {
        for place in places.into_iter().rev() {
            seated.extend(place.wait(Duration::ZERO).await);
        }
    }
    assert_eq!(seated.map(|seats| seats.len()), [5, 5]);
}

#[tokio::test]
async fn a_wide_request_is_not_starved_by_narrow_ones() {
    let gate = gates(&Pool::new(3), &[level("only", 0, None, 5)]).remove(0);
    let mut running = VecDeque::from(fill(&gate));
    let Ok(Entry::Queued(wide)) = gate.enter(3, || 1) else {
        panic!("not queued")
    };
    let mut passed = 0;
    while let Some(finished) = running.pop_front() {
        let narrow = queue(&gate, 2);
        drop(finished);
        running.extend(narrow.wait(Duration::ZERO).await);
        passed += 1;
        assert!(passed < 10, "narrow requests keep passing");
    }
    assert!(wide.wait(Duration::ZERO).await.is_ok());
}

#[tokio::test]
async fn a_light_flow_passes_a_heavy_one() {
    let gate = gates(&Pool::new(1), &[level("only", 0, None, 5)]).remove(0);
    let running = fill(&gate);
    let mut heavy: Vec<_> = (0..5).map(|_| queue(&gate, 1)).collect();
    assert_eq!(gate.enter(1, || 1).err(), Some(Refusal::QueueFull));
    let light = queue(&gate, 2);
    drop(running);
    drop(heavy.remove(0).wait(Duration::ZERO).await.unwrap());
    let _seated = light.wait(Duration::ZERO).await.unwrap();
    assert_eq!(
        heavy.remove(0).wait(Duration::ZERO).await.err(),
        Some(Refusal::TimedOut)
    );
}

#[test]
fn no_seat_is_lost_to_requests_that_leave_or_to_a_new_configuration() {
    let (pool, levels) = (Pool::new(2), [level("only", 0, None, 5)]);
    let gate = gates(&pool, &levels).remove(0);
    let mut running = fill(&gate);
    let waiting = [queue(&gate, 1), queue(&gate, 2)];
    running.pop();
    let gate = gates(&pool, &levels).remove(0);
    assert!(fill(&gate).is_empty());
    drop((waiting, running));
    assert_eq!(fill(&gate).len(), 2);
}

#[test]
fn a_changed_spec_is_restored_unless_it_was_taken_over() {
    let wanted = builtin::levels(Default::default()).remove(2);
    let mut stored = wanted.clone();
    assert_eq!(builtin::repaired(&stored, &wanted), None);
    stored.at("spec").at("limited").set("lendablePercent", 1);
    assert_eq!(builtin::repaired(&stored, &wanted), Some(wanted.clone()));
    stored
        .metadata_mut()
        .at("annotations")
        .set("apf.kubernetes.io/autoupdate-spec", "false");
    assert_eq!(builtin::repaired(&stored, &wanted), None);
}
