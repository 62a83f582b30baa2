//! A summary of some bytes, by which similar ones are found without comparing them.

/// How many features a summary has.
const FEATURES: usize = 16;
const ABSENT: u32 = u32::MAX;
/// Samples begin at these bytes, so that an insertion moves none but those that it touches. They
/// are frequent in protobuf and in JSON.
const MARKS: (u8, u8) = (0x12, b',');
const SAMPLE_BYTES: usize = 16;

/// Samples are hashed into buckets, and each bucket keeps its least. Two summaries then agree in
/// about the share of their features in which the bytes agree.
#[derive(Clone, Copy, Debug)]
pub(super) struct Likeness([u32; FEATURES]);

impl Likeness {
    pub fn of(mut bytes: &[u8]) -> Self {
        let mut features = [ABSENT; FEATURES];
        while let Some(mark) = memchr::memchr2(MARKS.0, MARKS.1, bytes)
            && let Some((sample, rest)) = bytes[mark + 1..].split_first_chunk::<SAMPLE_BYTES>()
        {
            let hash = mix(u128::from_le_bytes(*sample));
            let least = &mut features[(hash >> 32) as usize % FEATURES];
            (*least, bytes) = ((hash as u32).min(*least), rest);
        }
        Self(features)
    }

    /// The features under which bytes are filed and looked for.
    pub fn keys(&self) -> impl Iterator<Item = u32> {
        let present = self.0.into_iter().filter(|feature| *feature != ABSENT);
        present.take(FEATURES / 2)
    }

    /// How many features the two have in common.
    pub fn agreement(&self, other: &Self) -> usize {
        let pairs = self.0.iter().zip(&other.0);
        pairs
            .filter(|(one, other)| one == other && **one != ABSENT)
            .count()
    }
}

/// A quick hash. Whoever makes it collide only loses the saving.
#[inline]
pub(super) fn mix(window: u128) -> u64 {
    let halves = [
        window as u64 ^ 0x243f_6a88_85a3_08d3,
        (window >> 64) as u64 ^ 0x9e37_79b9_7f4a_7c15,
    ];
    let product = u128::from(halves[0]) * u128::from(halves[1]);
    product as u64 ^ (product >> 64) as u64
}
