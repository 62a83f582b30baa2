//! The lists of completion indexes in a Job, such as `1,3-5,7`.

use std::ops::RangeInclusive;

type Interval = RangeInclusive<i64>;

/// Reads a list, whose indexes must rise and stay below `completions`.
pub(crate) fn parse(list: &str, completions: i64) -> Result<Vec<Interval>, String> {
    let mut last = -1;
    let mut next = |bound: &str| match bound.parse::<i32>().map(i64::from) {
        Err(_) => Err(format!("{bound:?} is not an index")),
        Ok(index) if index >= completions => {
            Err(format!("the index {index} must be less than completions"))
        }
        Ok(index) if index <= last => {
            Err(format!("the indexes must rise, but {index} follows {last}"))
        }
        Ok(index) => {
            last = index;
            Ok(index)
        }
    };
    let intervals = list
        .split(',')
        .filter(|_| !list.is_empty())
        .map(|interval| match interval.split_once('-') {
            Some((low, high)) => Ok(next(low)?..=next(high)?),
            None => next(interval).map(|index| index..=index),
        });
    intervals.collect()
}

/// How many indexes a list names.
pub(crate) fn count(list: &str, completions: i64) -> Result<i64, String> {
    Ok(parse(list, completions)?
        .iter()
        .map(|interval| interval.end() - interval.start() + 1)
        .sum())
}

/// Whether two lists have an index in common.
pub(crate) fn overlap(left: &[Interval], right: &[Interval]) -> bool {
    left.iter().any(|ours| {
        right
            .get(right.partition_point(|theirs| theirs.end() < ours.start()))
            .is_some_and(|theirs| theirs.start() <= ours.end())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists() {
        for (list, expected) in [
            ("", Some(0)),
            ("1,3-5,7", Some(5)),
            ("8", None),
            ("2-2", None),
            ("1-3,2", None),
            ("1-2-3", None),
            ("1,", None),
        ] {
            assert_eq!(count(list, 8).ok(), expected, "{list}");
        }
        assert!(
            overlap(&[0..=0, 3..=5], &[1..=1, 5..=6]) && !overlap(&[0..=0, 3..=5], &[1..=2, 6..=6])
        );
    }
}
