//! Spells some bytes in terms of others.
//!
//! Edits are a row of steps. Each has three little-endian `u16`: how many new bytes follow, and the
//! start and length of the run of the base that comes after those.

use std::ops::Range;

/// Neither side may be longer.
pub(super) const MAX_BYTES: usize = u16::MAX as usize;
const HEAD: usize = 6;
/// A shorter run saves too little for the time that its step takes to read.
const MIN_RUN: usize = 16;
/// The base is indexed at every so many bytes.
const STRIDE: usize = 8;

/// The edits that turn `base` into `target`, unless they take more than `limit` bytes.
pub(super) fn between(base: &[u8], target: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mask = (base.len() / STRIDE * 2).next_power_of_two() - 1;
    let slot = |window: u128| super::likeness::mix(window) as usize & mask;
    let mut starts = vec![0_u16; mask + 1];
    for (start, bytes) in (0..)
        .step_by(STRIDE)
        .zip(base.windows(MIN_RUN).step_by(STRIDE))
    {
        starts[slot(window(bytes, 0)?)] = start as u16;
    }
    let mut edits = Vec::with_capacity(limit.min(1024));
    // What lies before `done` is spelt, and its last run ended at `resume` in the base.
    let (mut done, mut resume, mut at) = (0, 0, 0);
    while let Some(wanted) = window(target, at) {
        // Most changes keep the length, so the base likely goes on where it left off.
        let candidates = [resume + (at - done), usize::from(starts[slot(wanted)])];
        let found = candidates
            .into_iter()
            .find(|start| window(base, *start) == Some(wanted));
        let Some(start) = found else {
            at += 1;
            if edits.len() + (at - done) > limit {
                return None;
            }
            continue;
        };
        let earlier = target[done..at]
            .iter()
            .rev()
            .zip(base[..start].iter().rev());
        let back = earlier.take_while(|(one, other)| one == other).count();
        let ahead = common_length(&base[start..], &target[at..]);
        push_step(
            &mut edits,
            &target[done..at - back],
            start - back,
            back + ahead,
        );
        at += ahead;
        (done, resume) = (at, start + ahead);
    }
    if done < target.len() {
        push_step(&mut edits, &target[done..], 0, 0);
    }
    (edits.len() <= limit).then_some(edits)
}

/// Appends what `edits`, as made by [`between`], turn `base` into.
pub(super) fn apply(base: &[u8], edits: &[u8], out: &mut Vec<u8>) {
    for [new, kept] in steps(base, edits) {
        out.extend_from_slice(new);
        out.extend_from_slice(kept);
    }
}

/// Appends a part of that.
pub(super) fn apply_part(base: &[u8], edits: &[u8], part: Range<usize>, out: &mut Vec<u8>) {
    let (mut skipped, mut left) = (part.start, part.len());
    for step in steps(base, edits) {
        for run in step {
            let start = skipped.min(run.len());
            let taken = left.min(run.len() - start);
            out.extend_from_slice(&run[start..start + taken]);
            (skipped, left) = (skipped - start, left - taken);
        }
        if left == 0 {
            return;
        }
    }
}

/// Each step's new bytes, and its run of the base.
#[inline]
fn steps<'a>(base: &'a [u8], mut edits: &'a [u8]) -> impl Iterator<Item = [&'a [u8]; 2]> {
    std::iter::from_fn(move || {
        let (head, rest) = edits.split_first_chunk::<HEAD>()?;
        let number = |at: usize| usize::from(u16::from_le_bytes([head[at], head[at + 1]]));
        let (new, start, length) = (number(0), number(2), number(4));
        edits = &rest[new..];
        Some([&rest[..new], &base[start..start + length]])
    })
}

fn push_step(edits: &mut Vec<u8>, new: &[u8], start: usize, length: usize) {
    for number in [new.len(), start, length] {
        edits.extend((number as u16).to_le_bytes());
    }
    edits.extend_from_slice(new);
}

#[inline]
fn window(bytes: &[u8], at: usize) -> Option<u128> {
    Some(u128::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn common_length(one: &[u8], other: &[u8]) -> usize {
    let chunks = one
        .as_chunks::<16>()
        .0
        .iter()
        .zip(other.as_chunks::<16>().0);
    let whole = 16 * chunks.take_while(|(one, other)| one == other).count();
    let rest = one[whole..].iter().zip(&other[whole..]);
    whole + rest.take_while(|(one, other)| one == other).count()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn noise(rng: &mut Rng, length: usize, alphabet: u8) -> Vec<u8> {
        (0..length).map(|_| rng.u8(..=alphabet)).collect()
    }

    #[test]
    fn edits_lead_to_the_target_and_grow_with_the_changes() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..1000 {
            let length = rng.choice([0, 15, 16, 17, 300, 4000, 4000]).unwrap();
            let alphabet = rng.choice([0, 1, 255]).unwrap();
            let base = noise(&mut rng, length, alphabet);
            let (mut target, changes) = (base.clone(), rng.usize(..8));
            for _ in 0..changes {
                let start = rng.usize(..=target.len());
                let (end, added) = ((start + rng.usize(..40)).min(target.len()), rng.usize(..40));
                target.splice(start..end, noise(&mut rng, added, alphabet));
            }
            let (edits, mut made) = (between(&base, &target, MAX_BYTES).unwrap(), Vec::new());
            apply(&base, &edits, &mut made);
            assert_eq!(made, target);
            let start = rng.usize(..=target.len());
            let (part, mut made) = (start..rng.usize(start..=target.len()), Vec::new());
            apply_part(&base, &edits, part.clone(), &mut made);
            assert_eq!(made, target[part]);
            assert!(alphabet < 255 || edits.len() <= 24 + changes * 100);
        }
    }

    #[test]
    fn the_longest_bytes_fit_and_unlike_ones_are_given_up() {
        let mut rng = Rng::with_seed(2);
        let (base, other) = (
            noise(&mut rng, MAX_BYTES, 255),
            noise(&mut rng, MAX_BYTES, 255),
        );
        for target in [base.clone(), [&base[60_000..], &base[..60_000]].concat()] {
            let mut made = Vec::new();
            apply(&base, &between(&base, &target, 100).unwrap(), &mut made);
            assert_eq!(made, target);
        }
        assert_eq!(between(&base, &other, MAX_BYTES / 2), None);
    }
}
