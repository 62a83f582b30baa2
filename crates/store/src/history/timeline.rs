//! When revisions were reached, so that history can go by age.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::Revision;

pub(crate) struct Timeline {
    marks: VecDeque<(Instant, Revision)>,
    step: Duration,
    span: Duration,
}

impl Timeline {
    /// One that reaches `span` back, and is exact to within `step`.
    pub fn new(span: Duration, step: Duration) -> Self {
        Self {
            marks: VecDeque::new(),
            step,
            span,
        }
    }

    pub fn mark(&mut self, now: Instant, revision: Revision) {
        // A revision that does not rise is that of a restored backend, with another past.
        if self.marks.back().is_some_and(|last| last.1 > revision) {
            self.marks.clear();
        }
        let count = self.marks.len();
        if count >= 2 && self.marks[count - 1].0 - self.marks[count - 2].0 < self.step {
            self.marks.pop_back();
        }
        self.marks.push_back((now, revision));
        while self
            .marks
            .get(1)
            .is_some_and(|next| now - next.0 > self.span)
        {
            self.marks.pop_front();
        }
    }

    /// A revision that had been reached `age` ago; zero if none is known.
    pub fn reached(&self, now: Instant, age: Duration) -> Revision {
        let older = self.marks.partition_point(|mark| now - mark.0 >= age);
        older.checked_sub(1).map_or(0, |last| self.marks[last].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_errs_towards_keeping_and_stays_small() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut timeline = Timeline::new(300 * second, 10 * second);
        for tick in 0..1000 {
            timeline.mark(start + tick * second, tick.into());
        }
        let now = start + 999 * second;
        assert!((689..=699).contains(&timeline.reached(now, 300 * second)));
        assert_eq!(timeline.reached(now + 300 * second, 300 * second), 999);
        assert!(timeline.marks.len() < 40);
    }
}
