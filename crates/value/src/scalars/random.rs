//! Random names and identifiers, from the system's secure generator: those that one client has
//! seen must say nothing about those that another will get.

use std::cell::RefCell;

use crate::Str;

/// Consonants and the digits that do not resemble vowels, so that no suffix spells a word.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const LONGEST_PREFIX: usize = 63 - SUFFIX_LENGTH;

/// How many numbers a thread asks the system for at a time.
const BATCH: usize = 32;

fn bits() -> u128 {
    thread_local!(static UNUSED: RefCell<Vec<u128>> = const { RefCell::new(Vec::new()) });
    UNUSED.with_borrow_mut(|unused| {
        loop {
            if let Some(bits) = unused.pop() {
                return bits;
            }
            let mut batch = [[0; 16]; BATCH];
            getrandom::fill(batch.as_flattened_mut()).expect("the system has a random generator");
            unused.extend(batch.map(u128::from_ne_bytes));
        }
    })
}

/// A version 4 UUID.
pub fn uid() -> Str {
    let bits = bits() & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let mut text = *b"00000000-0000-0000-0000-000000000000";
    for (digit, place) in text.iter_mut().filter(|place| **place != b'-').enumerate() {
        *place = b"0123456789abcdef"[(bits >> (124 - 4 * digit)) as usize & 0xf];
    }
    str::from_utf8(&text).unwrap_or_default().into()
}

/// A name for `generateName`: the prefix, cut so that the whole fits a DNS label, and five random characters.
pub fn name(prefix: &str) -> Str {
    let mut name = Str::from(&prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)]);
    let (mut bits, letters) = (bits(), SUFFIX_ALPHABET.len() as u128);
    for _ in 0..SUFFIX_LENGTH {
        name.push(char::from(SUFFIX_ALPHABET[(bits % letters) as usize]));
        bits /= letters;
    }
    name
}

#[cfg(test)]
mod tests {
    #[test]
    fn uids_are_version_four() {
        let uid = super::uid();
        assert_eq!(
            uid.split('-').map(str::len).collect::<Vec<_>>(),
            [8, 4, 4, 4, 12]
        );
        assert!(
            &uid[14..15] == "4" && "89ab".contains(&uid[19..20]),
            "{uid}"
        );
    }

    #[test]
    fn uids_do_not_follow_a_seed_or_repeat() {
        let seeded = |_| {
            fastrand::seed(1);
            super::uid()
        };
        let uids: std::collections::HashSet<_> = (0..100).map(seeded).collect();
        assert_eq!(uids.len(), 100);
    }

    #[test]
    fn generated_names_fit_a_label() {
        assert_eq!(super::name("web-").len(), 9);
        assert_eq!(super::name(&"a".repeat(100)).len(), 63);
        assert!(super::name(&"é".repeat(100)).len() <= 63);
    }
}
