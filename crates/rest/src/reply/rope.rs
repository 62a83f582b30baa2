//! Bytes in several places that are sent as one, so that stored objects need not be copied together.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

/// A run of byte strings. One alone costs no allocation.
#[derive(Default)]
pub struct Rope {
    /// Empty only if all are.
    first: Bytes,
    rest: VecDeque<Bytes>,
    length: usize,
}

impl Rope {
    pub(crate) fn push(&mut self, part: Bytes) {
        self.length += part.len();
        if self.first.is_empty() {
            self.first = part;
        } else if !part.is_empty() {
            self.rest.push_back(part);
        }
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let parts = std::iter::once(&self.first).chain(&self.rest);
        parts.map(|part| &part[..]).filter(|part| !part.is_empty())
    }

    /// The parts, joined.
    pub(crate) fn into_vec(self) -> Vec<u8> {
        let mut joined = Vec::from(self.first);
        joined.reserve(self.length - joined.len());
        self.rest
            .iter()
            .for_each(|part| joined.extend_from_slice(part));
        joined
    }
}

impl From<Bytes> for Rope {
    fn from(first: Bytes) -> Rope {
        Rope {
            length: first.len(),
            first,
            rest: VecDeque::new(),
        }
    }
}

impl FromIterator<Bytes> for Rope {
    fn from_iter<I: IntoIterator<Item = Bytes>>(parts: I) -> Rope {
        let mut rope = Rope::default();
        parts.into_iter().for_each(|part| rope.push(part));
        rope
    }
}

impl From<Vec<u8>> for Rope {
    fn from(bytes: Vec<u8>) -> Rope {
        Bytes::from(bytes).into()
    }
}

impl Buf for Rope {
    fn remaining(&self) -> usize {
        self.length
    }

    fn chunk(&self) -> &[u8] {
        &self.first
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let filled = slices.iter_mut().zip(self.parts());
        filled
            .map(|(slice, part)| *slice = IoSlice::new(part))
            .count()
    }

    fn advance(&mut self, mut count: usize) {
        self.length -= count;
        while count >= self.first.len()
            && let Some(next) = self.rest.pop_front()
        {
            count -= std::mem::replace(&mut self.first, next).len();
        }
        self.first.advance(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_as_its_parts_joined_in_steps_of_any_size() {
        let rope = || {
            let mut rope = Rope::default();
            ["", "ab", "", "cde", "f"]
                .into_iter()
                .for_each(|part| rope.push(part.into()));
            rope
        };
        assert_eq!(rope().into_vec(), b"abcdef");
        for step in 1..=6 {
            let (mut rope, mut left) = (rope(), &b"abcdef"[..]);
            while !left.is_empty() {
                let mut slices = [IoSlice::new(&[]); 4];
                let count = rope.chunks_vectored(&mut slices);
                assert!(
                    slices[..count]
                        .iter()
                        .flat_map(|slice| slice.iter())
                        .eq(left)
                );
                assert!(!rope.chunk().is_empty() && left.starts_with(rope.chunk()));
                rope.advance(step.min(left.len()));
                left = &left[step.min(left.len())..];
                assert_eq!(rope.remaining(), left.len());
            }
        }
    }
}
