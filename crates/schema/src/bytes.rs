//! Go's standard base64, which ignores the unused bits of the last character.

use base64::Engine;
use base64::engine::GeneralPurposeConfig;

const CONFIG: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) static BASE64: std::sync::LazyLock<base64::engine::Simd> =
    std::sync::LazyLock::new(|| base64::engine::Simd::standard(CONFIG));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) static BASE64: base64::engine::GeneralPurpose =
    base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, CONFIG);

/// Whether `text` is base64 just as Go writes it. Nothing of its size is allocated.
pub(crate) fn is_canonical(text: &str) -> bool {
    // Only the last group can have padding, or another spelling.
    let (whole, last) = text.as_bytes().split_at(text.len().saturating_sub(4));
    let mut room = [0; 768];
    let is_whole = |run: &[u8]| BASE64.decode_slice(run, &mut room) == Ok(run.len() / 4 * 3);
    text.len().is_multiple_of(4)
        && whole.chunks(1024).all(is_whole)
        && BASE64
            .decode(last)
            .is_ok_and(|bytes| BASE64.encode(bytes).as_bytes() == last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_is_what_writing_gives_back() {
        for length in (0..8).chain(765..772).chain([3000]) {
            let text = BASE64.encode(Vec::from_iter((0..length).map(|at| (at * 37) as u8)));
            assert!(is_canonical(&text), "{text}");
            for (at, other) in
                (0..text.len()).flat_map(|at| ["=", "\n", "B", ""].map(|other| (at, other)))
            {
                let text = [&text[..at], other, &text[at + 1..]].concat();
                let again = BASE64.decode(&text).map(|bytes| BASE64.encode(bytes));
                assert_eq!(is_canonical(&text), again.as_ref() == Ok(&text), "{text}");
            }
        }
    }
}
