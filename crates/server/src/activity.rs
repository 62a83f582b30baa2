//! Who has been asking for what in the last minute or two.
//!
//! Memory is bounded: when a minute's table is full, its quieter half is summed into one row. So a
//! flood of made-up names cannot hide a busy client.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use parking_lot::Mutex;
use pintle_value::{Value, value};

const PERIOD: Duration = Duration::from_secs(60);
const MAX_ROWS: usize = 2048;
const MAX_TEXT_BYTES: usize = 128;
const FIELDS: [&str; 6] = ["user", "agent", "verb", "group", "resource", "subresource"];

/// The texts that [`FIELDS`] names.
pub(crate) type Client<'a> = [&'a str; 6];

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub requests: u64,
    pub failures: u64,
    pub bytes: u64,
    pub time: Duration,
}

pub(crate) struct Activity {
    hasher: RandomState,
    /// The present period, and the one before it.
    periods: Mutex<(Period, Option<Period>)>,
}

struct Period {
    began: Instant,
    rows: HashMap<u64, Row, RandomState>,
    others: Usage,
}

#[derive(Clone)]
struct Row {
    client: Box<[Box<str>; 6]>,
    usage: Usage,
}

impl Usage {
    fn add(&mut self, other: Usage) {
        self.requests += other.requests;
        self.failures += other.failures;
        self.bytes += other.bytes;
        self.time += other.time;
    }

    fn to_value(self) -> Value {
        value!({
            "requests": self.requests as i64,
            "failures": self.failures as i64,
            "bytes": self.bytes as i64,
            "seconds": self.time.as_secs_f64(),
        })
    }
}

impl Period {
    fn starting(began: Instant) -> Period {
        Period {
            began,
            rows: HashMap::default(),
            others: Usage::default(),
        }
    }

    fn make_room(&mut self) {
        let mut counts = Vec::from_iter(
            self.rows
                .iter()
                .map(|(key, row)| (row.usage.requests, *key)),
        );
        counts.sort_unstable();
        for (_, key) in &counts[..MAX_ROWS / 2] {
            self.rows
                .remove(key)
                .into_iter()
                .for_each(|row| self.others.add(row.usage));
        }
    }
}

/// Starts a new period if the present one is over.
fn advance((present, past): &mut (Period, Option<Period>), now: Instant) {
    match now.saturating_duration_since(present.began) {
        age if age < PERIOD => {}
        age if age < 2 * PERIOD => {
            *past = Some(std::mem::replace(
                present,
                Period::starting(present.began + PERIOD),
            ))
        }
        _ => {
            (*present, *past) = (
                Period::starting(now),
                Some(Period::starting(now.checked_sub(PERIOD).unwrap_or(now))),
            )
        }
    }
}

impl Activity {
    pub fn new() -> Activity {
        Activity {
            hasher: RandomState::default(),
            periods: Mutex::new((Period::starting(Instant::now()), None)),
        }
    }

    pub fn note(&self, client: Client<'_>, usage: Usage, now: Instant) {
        let client = client.map(|text| &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
        let key = self.hasher.hash_one(client);
        let mut periods = self.periods.lock();
        advance(&mut periods, now);
        let present = &mut periods.0;
        if present.rows.len() >= MAX_ROWS && !present.rows.contains_key(&key) {
            present.make_room();
        }
        let new = || Row {
            client: Box::new(client.map(Box::from)),
            usage: Usage::default(),
        };
        present.rows.entry(key).or_insert_with(new).usage.add(usage);
    }

    /// The rows with the most requests first, and the time that they cover.
    pub fn report(&self) -> Value {
        self.report_at(Instant::now())
    }

    fn report_at(&self, now: Instant) -> Value {
        let mut periods = self.periods.lock();
        advance(&mut periods, now);
        let (mut rows, mut others, mut began) =
            (periods.0.rows.clone(), periods.0.others, periods.0.began);
        if let Some(past) = &periods.1 {
            began = past.began;
            others.add(past.others);
            for (key, row) in &past.rows {
                rows.entry(*key)
                    .and_modify(|known| known.usage.add(row.usage))
                    .or_insert_with(|| row.clone());
            }
        }
        drop(periods);
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by_key(|row| std::cmp::Reverse(row.usage.requests));
        let describe = |row: &Row| {
            let mut described = row.usage.to_value();
            described.fields_mut().extend(
                FIELDS
                    .into_iter()
                    .zip(row.client.iter().map(|text| Value::from(&**text))),
            );
            described
        };
        value!({
            "seconds": now.saturating_duration_since(began).as_secs_f64(),
            "clients": rows.iter().map(describe).collect::<Value>(),
            "others": others.to_value(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: Usage = Usage {
        requests: 1,
        failures: 0,
        bytes: 0,
        time: Duration::ZERO,
    };

    #[test]
    fn a_flood_of_names_hides_no_busy_client_and_loses_no_request() {
        let (activity, now) = (Activity::new(), Instant::now());
        for number in 0..10_000 {
            activity.note(
                ["flood", &number.to_string(), "get", "", "pods", ""],
                ONE,
                now,
            );
            if number % 100 == 0 {
                activity.note(["busy", "a", "list", "", "pods", ""], ONE, now);
            }
        }
        let report = activity.report_at(now);
        let clients = report["clients"].items();
        assert!(clients.len() <= MAX_ROWS);
        assert_eq!(
            (clients[0]["user"].text(), clients[0]["requests"].as_i64()),
            ("busy", Some(100))
        );
        let total: i64 = clients
            .iter()
            .chain([&report["others"]])
            .filter_map(|row| row["requests"].as_i64())
            .sum();
        assert_eq!(total, 10_100);
    }

    #[test]
    fn requests_are_forgotten_after_two_periods() {
        let (activity, now) = (Activity::new(), Instant::now());
        activity.note(["a"; 6], ONE, now);
        activity.note(["a"; 6], ONE, now + PERIOD);
        let counted = |at| {
            activity.report_at(at)["clients"]
                .items()
                .first()
                .and_then(|row| row["requests"].as_i64())
        };
        assert_eq!(
            [1, 2, 3].map(|periods| counted(now + periods * PERIOD)),
            [Some(2), Some(1), None]
        );
    }
}
