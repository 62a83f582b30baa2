//! A small alphabet for a pattern with large classes.
//!
//! The `regex` crate spells a class as UTF-8, some 50 kB for `\p{L}`, and copies that for each repetition.
//! But a pattern tells only a few sorts of character apart, so one stand-in for each sort can replace
//! them in the pattern and in the text. ASCII stands for itself, which keeps lines and words as they are.

use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

/// With more different classes than this, sorting the characters would take too long.
const MAX_CLASSES: usize = 500;
const FIRST_STAND_IN: char = '\u{80}';

type Ranges = Vec<(char, char)>;

/// The first character of each run that no class divides, in order, with the run's stand-in.
#[derive(Clone, Debug)]
pub(super) struct Alphabet(Vec<(char, char)>);

/// The characters that a class or literal takes, as a set for each position.
fn sets_of(hir: &Hir) -> Vec<Ranges> {
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => vec![
            class
                .iter()
                .map(|range| (range.start(), range.end()))
                .collect(),
        ],
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0)
            .chars()
            .map(|char| vec![(char, char)])
            .collect(),
        _ => Vec::new(),
    }
}

fn has(ranges: &Ranges, char: char) -> bool {
    ranges
        .get(ranges.partition_point(|(_, last)| *last < char))
        .is_some_and(|(first, _)| *first <= char)
}

impl Alphabet {
    pub fn of(pattern: &Hir) -> Option<Self> {
        let (mut classes, mut pending) = (BTreeSet::new(), vec![pattern]);
        while let Some(hir) = pending.pop() {
            classes.extend(sets_of(hir));
            pending.extend(hir.kind().subs());
        }
        if classes.len() > MAX_CLASSES {
            return None;
        }
        let edges = classes
            .iter()
            .flatten()
            .flat_map(|&(first, last)| [Some(first), (last..=char::MAX).nth(1)]);
        let starts: BTreeSet<char> = edges
            .flatten()
            .filter(|char| !char.is_ascii())
            .chain([FIRST_STAND_IN])
            .collect();
        let mut sorts: HashMap<Vec<bool>, char> = HashMap::new();
        let runs = starts.into_iter().map(|start| {
            let unused = (FIRST_STAND_IN..=char::MAX).nth(sorts.len())?;
            Some((
                start,
                *sorts
                    .entry(classes.iter().map(|class| has(class, start)).collect())
                    .or_insert(unused),
            ))
        });
        runs.collect::<Option<_>>().map(Self)
    }

    pub fn stand_in(&self, char: char) -> char {
        let run = self
            .0
            .partition_point(|(start, _)| *start <= char)
            .checked_sub(1);
        run.map_or(char, |run| self.0[run].1)
    }

    /// The pattern over stand-ins, without its captures.
    pub fn respell(&self, hir: &Hir) -> Hir {
        let respelt = || {
            hir.kind()
                .subs()
                .iter()
                .map(|sub| self.respell(sub))
                .collect()
        };
        match hir.kind() {
            HirKind::Class(Class::Unicode(_)) | HirKind::Literal(_) => {
                Hir::concat(sets_of(hir).iter().map(|set| self.class(set)).collect())
            }
            HirKind::Repetition(repetition) => {
                Hir::repetition(repetition.with(self.respell(&repetition.sub)))
            }
            HirKind::Alternation(_) => Hir::alternation(respelt()),
            HirKind::Concat(_) | HirKind::Capture(_) => Hir::concat(respelt()),
            _ => hir.clone(),
        }
    }

    fn class(&self, set: &Ranges) -> Hir {
        let mut ranges = Vec::new();
        for &(first, last) in set {
            if first.is_ascii() {
                ranges.push(ClassUnicodeRange::new(first, last.min('\x7f')));
            }
            let runs = &self.0[self.0.partition_point(|(start, _)| *start < first)..];
            ranges.extend(
                runs.iter()
                    .take_while(|(start, _)| *start <= last)
                    .map(|&(_, sort)| ClassUnicodeRange::new(sort, sort)),
            );
        }
        Hir::class(Class::Unicode(ClassUnicode::new(ranges)))
    }
}
