//! Random names and identifiers. They are unique, not secret.

use crate::Str;

/// Consonants and the digits that do not resemble vowels, so that no suffix spells a word.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const LONGEST_PREFIX: usize = 63 - SUFFIX_LENGTH;

/// A version 4 UUID.
pub fn uid() -> Str {
    let bits = fastrand::u128(..) & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let mut text = Str::with_capacity(36);
    for digit in 0..32 {
        if matches!(digit, 8 | 12 | 16 | 20) {
            text.push('-');
        }
        text.push(char::from(
            b"0123456789abcdef"[(bits >> (124 - 4 * digit)) as usize & 0xf],
        ));
    }
    text
}

/// A name for `generateName`: the prefix, cut so that the whole fits a DNS label, and five random characters.
pub fn name(prefix: &str) -> Str {
    let mut name = Str::from(&prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)]);
    name.extend(
        (0..SUFFIX_LENGTH)
            .map(|_| char::from(SUFFIX_ALPHABET[fastrand::usize(..SUFFIX_ALPHABET.len())])),
    );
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
    fn generated_names_fit_a_label() {
        assert_eq!(super::name("web-").len(), 9);
        assert_eq!(super::name(&"a".repeat(100)).len(), 63);
        assert!(super::name(&"é".repeat(100)).len() <= 63);
    }
}
