//! Sets of completion indexes, which are written as `0-2,5`.

use std::collections::BTreeSet;
use std::ops::Range;

use pintle_value::Value;

pub(super) const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub(super) type Indexes = BTreeSet<i64>;

/// The runs of those below `completions`.
pub(super) fn runs(text: &Value, completions: i64) -> impl Iterator<Item = Range<i64>> + Clone {
    text.text().split(',').filter_map(move |part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let run = first.parse().ok()?..last.parse::<i64>().ok()?.min(completions - 1) + 1;
        (!run.is_empty()).then_some(run)
    })
}

pub(super) fn read(text: &Value, completions: i64) -> Indexes {
    runs(text, completions).flatten().collect()
}

pub(super) fn write(indexes: &Indexes) -> String {
    let all = Vec::from_iter(indexes.iter().copied());
    let runs = all
        .chunk_by(|left, right| left + 1 == *right)
        .map(|run| match run {
            [first, second] => format!("{first},{second}"),
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    Vec::from_iter(runs).join(",")
}

pub(super) fn index_of(pod: &Value) -> Option<i64> {
    pod.annotation(INDEX)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_set_is_read_back() {
        for bits in 0..1024 {
            let indexes = Indexes::from_iter((0..10).filter(|index| bits >> index & 1 == 1));
            assert_eq!(read(&write(&indexes).into(), 10), indexes);
        }
        assert_eq!(write(&read(&"0-2,4-5,7-99".into(), 8)), "0-2,4,5,7");
    }
}
