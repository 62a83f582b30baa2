//! PEM, as Go reads it: a marker fills its line, and whatever is not a whole block is skipped.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

const BEGIN: &[u8] = b"-----BEGIN ";
const END: &[u8] = b"-----END ";
const DASHES: &[u8] = b"-----";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// One `-----BEGIN LABEL-----` section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// What it says it is, such as `CERTIFICATE`.
    pub label: String,
    /// Whether it has `Name: value` lines, as an encrypted key does.
    pub has_headers: bool,
    /// Its decoded contents.
    pub der: Vec<u8>,
}

/// The well-formed blocks of a text.
pub fn blocks(text: &[u8]) -> impl Iterator<Item = Block> {
    let mut open: Option<(&[u8], Vec<&[u8]>)> = None;
    lines(text).filter_map(move |line| {
        if let Some(marker) = line.strip_prefix(BEGIN) {
            open = marker.strip_suffix(DASHES).map(|label| (label, Vec::new()));
        } else if let Some(marker) = line.strip_prefix(END) {
            let (label, body) = open.take()?;
            return decode(label, &body).filter(|_| marker.strip_suffix(DASHES) == Some(label));
        } else if let Some((_, body)) = &mut open {
            body.push(line);
        }
        None
    })
}

/// The blocks of a file that an editor may have given a byte-order mark.
pub fn blocks_of_file(text: &[u8]) -> impl Iterator<Item = Block> {
    blocks(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text))
}

/// Whether releases of Go disagree on where the text's blocks begin. They do if an opening marker
/// follows a closing one on its line, or could be taken for a header.
pub(crate) fn is_ambiguous(text: &[u8]) -> bool {
    lines(text).any(|line| {
        line.windows(BEGIN.len()).any(|part| part == BEGIN)
            && (line.contains(&b':') || line.starts_with(END))
    })
}

/// Writes one block.
pub fn encode(label: &str, der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|line| BASE64.encode(line) + "\n")
        .collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

/// The lines, without their ends and their trailing blanks.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let mut line = line
            .strip_suffix(b"\r\n")
            .or(line.strip_suffix(b"\n"))
            .unwrap_or(line);
        while let [rest @ .., b' ' | b'\t'] = line {
            line = rest;
        }
        line
    })
}

fn decode(label: &[u8], body: &[&[u8]]) -> Option<Block> {
    let headers = body.iter().take_while(|line| line.contains(&b':')).count();
    if headers > 0 && headers == body.len() {
        return None;
    }
    let mut encoded = body[headers..].concat();
    encoded.retain(|byte| !matches!(byte, b' ' | b'\t' | b'\r'));
    Some(Block {
        label: String::from_utf8_lossy(label).into(),
        has_headers: headers > 0,
        der: BASE64.decode(encoded).ok()?,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Vec<String> {
        blocks(text.as_bytes())
            .map(|block| format!("{} {}", block.label, String::from_utf8_lossy(&block.der)))
            .collect()
    }

    #[test]
    fn only_whole_blocks_count() {
        let (first, second) = (encode("A", b"one"), encode("B", b"two"));
        for broken in [
            format!(" {first}"),
            format!("{} old\n", first.trim_end()),
            first.replace("END A", "END C"),
            first.replace("b25l", "b25"),
            first.replace("b25l", "b2\x0c5l"),
            first.replace("b25l", "Only: headers"),
            first.replace("-----END A-----\n", ""),
            first.replace("A-----\nb", "A-----b"),
        ] {
            assert_eq!(read(&(broken.clone() + &second)), ["B two"], "{broken}");
        }
        for whole in [
            first.replace('\n', " \t\r\n"),
            first.replace("b25l", " b2\n\n5\tl"),
            first.replace("b25l", "Name: value\n\nb25l"),
            format!("subject=x\n-----BEGIN C-----\n{first}"),
        ] {
            assert_eq!(
                read(&(whole.clone() + &second)),
                ["A one", "B two"],
                "{whole}"
            );
        }
    }

    #[test]
    fn markers_that_go_reads_in_two_ways_are_noticed() {
        let block = encode("A", b"one");
        assert!(!is_ambiguous(
            format!("Subject: x\n {block}{block}").as_bytes()
        ));
        for before in ["\n-----END ", "-----BEGIN A-----\nName: "] {
            assert!(is_ambiguous(format!("{before}{block}").as_bytes()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]
        #[test]
        fn what_is_written_is_read(noise in "[-A-Z :\r\n]{0,60}", der in any::<Vec<u8>>()) {
            let text = format!("{noise}\n{}{noise}", encode("THING", &der));
            let found: Vec<_> = blocks(text.as_bytes()).map(|block| block.der).collect();
            prop_assert_eq!(found, [der]);
        }
    }
}
