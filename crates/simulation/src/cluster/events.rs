//! Events. One that repeats is counted, not made again.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use parking_lot::Mutex;
use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_value::time::Time;
use pintle_value::{Str, Value, format_str, value};

use super::reading::{int, now, reference};

/// How many events are remembered, to tell when one repeats.
const REMEMBERED: usize = 4096;

pub(super) struct Recorder {
    table: Table,
    /// The names of recent events, by a hash of what they say.
    recent: Mutex<HashMap<u64, Str>>,
}

impl Recorder {
    pub fn new(table: Table) -> Recorder {
        Recorder {
            table,
            recent: Mutex::default(),
        }
    }

    /// `event` has the type, the reason, the message and the reporter. As in a real cluster, one that is refused is dropped.
    pub async fn record(&self, writer: &Writer, about: &Value, mut event: Value) {
        let mut hasher = DefaultHasher::new();
        (about.uid(), event["reason"].text(), event["message"].text()).hash(&mut hasher);
        let (hash, moment) = (hasher.finish(), Time::now());
        let namespace = Some(about.namespace())
            .filter(|it| !it.is_empty())
            .unwrap_or("default");
        let known = self.recent.lock().get(&hash).cloned();
        if let Some(name) = known {
            let metadata = value!({"namespace": namespace, "name": name});
            if writer
                .edit(&self.table, &metadata, "", count_again)
                .await
                .is_ok()
            {
                return;
            }
        }
        let stem = about
            .name()
            .get(..200)
            .unwrap_or(about.name())
            .trim_end_matches(['.', '-']);
        let name = format_str!(
            "{stem}.{:x}",
            i128::from(moment.unix()) * 1_000_000_000 + i128::from(moment.nanos())
        );
        event.set("metadata", value!({"namespace": namespace, "name": &name}));
        event.set("involvedObject", reference(about));
        if event["action"].is_null() {
            event.set("count", 1);
            event.set("firstTimestamp", moment.to_rfc3339());
            event.set("lastTimestamp", moment.to_rfc3339());
            event.set(
                "source",
                value!({"component": &event["reportingComponent"]}),
            );
        } else {
            event.set("eventTime", moment.to_rfc3339_micro());
        }
        if writer.create(&self.table, event).await.is_ok() {
            let mut recent = self.recent.lock();
            if recent.len() >= REMEMBERED {
                recent.clear();
            }
            recent.insert(hash, name);
        }
    }
}

fn count_again(event: &mut Value) -> Result<(), pintle_value::Status> {
    if event["action"].is_zero() {
        event.set("count", int(&event["count"]) + 1);
        event.set("lastTimestamp", now());
    } else {
        let count = int(&event["series"]["count"]).max(1) + 1;
        event.set(
            "series",
            value!({"count": count, "lastObservedTime": Time::now().to_rfc3339_micro()}),
        );
    }
    Ok(())
}
