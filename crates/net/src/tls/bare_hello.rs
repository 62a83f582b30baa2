//! Serves TLS 1.2 clients whose hello names no signature algorithms, as BusyBox's `wget` does.
//!
//! The extension is optional, but rustls insists on it. So one that names SHA-256 is appended
//! before rustls reads the hello, and cut off again where the handshake is hashed. Both sides thus
//! hash the bytes that were sent, and the handshake is as well protected as any other.

use std::sync::LazyLock;

use rustls::crypto::CipherSuiteCommon;
use rustls::crypto::hash::{Context, Hash, HashAlgorithm, Output};
use rustls::{SupportedCipherSuite, Tls12CipherSuite};

const HANDSHAKE_RECORD: u8 = 22;
/// How a TLS 1.2 record of that type starts.
const HEADER: [u8; 3] = [HANDSHAKE_RECORD, 3, 3];
const MAX_FRAGMENT: usize = 1 << 14;
const CLIENT_HELLO: u8 = 1;
const SIGNATURE_ALGORITHMS: [u8; 2] = [0, 13];
const SUPPORTED_VERSIONS: [u8; 2] = [0, 43];
/// ECDSA with SHA-256, SHA-384 and SHA-512, for keys on each curve, and RSA with SHA-256.
const APPENDED: [u8; 14] = [0, 13, 0, 10, 0, 8, 4, 3, 5, 3, 6, 3, 4, 1];

/// The record with the extension appended, if it is exactly one hello that lacks it.
pub(super) fn complete(record: &[u8]) -> Option<Vec<u8>> {
    let ([HANDSHAKE_RECORD, major, minor], rest) = record.split_first_chunk()? else {
        return None;
    };
    let (message, []) = split_counted(rest, 2)? else {
        return None;
    };
    let (start, extensions, []) = split_hello(message)? else {
        return None;
    };
    let mut rest = extensions;
    while !rest.is_empty() {
        let (kind, tail) = rest.split_first_chunk()?;
        if [SIGNATURE_ALGORITHMS, SUPPORTED_VERSIONS].contains(kind) {
            return None;
        }
        rest = split_counted(tail, 2)?.1;
    }
    let message = write_hello(start, &[extensions, &APPENDED].concat());
    Some(
        [
            &[HANDSHAKE_RECORD, *major, *minor],
            &counted(&message, 2)[..],
        ]
        .concat(),
    )
}

/// The server's first records, with each message in one of its own. BusyBox reads only the first
/// message of a record.
pub(super) fn separated(mut records: &[u8]) -> Option<Vec<u8>> {
    let (mut messages, mut apart) = (Vec::new(), Vec::new());
    while !records.is_empty() {
        let (fragment, rest) = split_counted(records.strip_prefix(&HEADER)?, 2)?;
        messages.extend(fragment);
        records = rest;
    }
    let mut messages = &messages[..];
    while !messages.is_empty() {
        let (_, rest) = split_counted(messages.get(1..)?, 3)?;
        for fragment in messages[..messages.len() - rest.len()].chunks(MAX_FRAGMENT) {
            apart.extend(HEADER.into_iter().chain(counted(fragment, 2)));
        }
        messages = rest;
    }
    Some(apart)
}

/// A transcript that starts with a completed hello, as the client has it.
pub(super) fn as_sent(transcript: &[u8]) -> Option<Vec<u8>> {
    let (start, extensions, later) = split_hello(transcript)?;
    Some(
        [
            &write_hello(start, extensions.strip_suffix(&APPENDED)?),
            later,
        ]
        .concat(),
    )
}

/// A hello's fields before its extensions, its extensions, and the messages that follow it.
fn split_hello(messages: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (body, later) = split_counted(messages.strip_prefix(&[CLIENT_HELLO])?, 3)?;
    // After the version and the random come the session, the suites and the compressions.
    let rest = [1, 2, 1]
        .into_iter()
        .try_fold(body.get(34..)?, |rest, width| {
            Some(split_counted(rest, width)?.1)
        })?;
    let (extensions, []) = split_counted(rest, 2)? else {
        return None;
    };
    Some((&body[..body.len() - rest.len()], extensions, later))
}

fn write_hello(start: &[u8], extensions: &[u8]) -> Vec<u8> {
    let body = [start, &counted(extensions, 2)].concat();
    [&[CLIENT_HELLO], &counted(&body, 3)[..]].concat()
}

/// The bytes that a length of `width` bytes announces, and the rest.
fn split_counted(bytes: &[u8], width: usize) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_at_checked(width)?;
    rest.split_at_checked(
        length
            .iter()
            .fold(0, |sum, byte| sum << 8 | usize::from(*byte)),
    )
}

fn counted(bytes: &[u8], width: usize) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[4 - width..], bytes].concat()
}

/// The twin of a TLS 1.2 suite that hashes a completed hello as it was sent.
pub(super) fn twin_of(suite: SupportedCipherSuite) -> Option<SupportedCipherSuite> {
    static ORIGINALS: LazyLock<Vec<(&Tls12CipherSuite, AsSent)>> = LazyLock::new(|| {
        let suites = pintle_crypto::tls::provider().cipher_suites.into_iter();
        let older = suites.filter_map(|suite| match suite {
            SupportedCipherSuite::Tls12(suite) => Some((suite, AsSent(suite.common.hash_provider))),
            SupportedCipherSuite::Tls13(_) => None,
        });
        older.collect()
    });
    static TWINS: LazyLock<Vec<Tls12CipherSuite>> = LazyLock::new(|| {
        let twins = ORIGINALS
            .iter()
            .map(|(suite, hash_provider)| Tls12CipherSuite {
                common: CipherSuiteCommon {
                    hash_provider,
                    ..suite.common
                },
                ..**suite
            });
        twins.collect()
    });
    let twin = TWINS.iter().find(|twin| twin.common.suite == suite.suite());
    twin.map(SupportedCipherSuite::Tls12)
}

struct AsSent(&'static dyn Hash);

impl Hash for AsSent {
    fn start(&self) -> Box<dyn Context> {
        Box::new(Transcript {
            hash: self.0.start(),
            is_empty: true,
        })
    }

    fn hash(&self, data: &[u8]) -> Output {
        self.0.hash(data)
    }

    fn output_len(&self) -> usize {
        self.0.output_len()
    }

    fn algorithm(&self) -> HashAlgorithm {
        self.0.algorithm()
    }
}

struct Transcript {
    hash: Box<dyn Context>,
    is_empty: bool,
}

impl Context for Transcript {
    fn update(&mut self, data: &[u8]) {
        let hello = self.is_empty.then(|| as_sent(data)).flatten();
        self.is_empty &= data.is_empty();
        self.hash.update(hello.as_deref().unwrap_or(data));
    }

    fn fork_finish(&self) -> Output {
        self.hash.fork_finish()
    }

    fn fork(&self) -> Box<dyn Context> {
        Box::new(Self {
            hash: self.hash.fork(),
            ..*self
        })
    }

    fn finish(self: Box<Self>) -> Output {
        self.hash.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_get_a_record_each() {
        let record = |messages: &[u8]| [&HEADER[..], &counted(messages, 2)].concat();
        let (hello, done) = ([2, 0, 0, 1, 7], [14, 0, 0, 0]);
        let together = [record(&hello[..2]), record(&[&hello[2..], &done].concat())].concat();
        assert_eq!(
            separated(&together),
            Some([record(&hello), record(&done)].concat())
        );
    }

    #[test]
    fn only_a_whole_bare_hello_is_completed_and_it_hashes_as_sent() {
        let start = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0xc0, 0x2b, 1, 0]].concat();
        let record = |extensions: &[u8]| {
            [
                &[22, 3, 3],
                &counted(&write_hello(&start, extensions), 2)[..],
            ]
            .concat()
        };
        let bare = record(&[0, 10, 0, 4, 0, 2, 0, 29]);
        let completed = complete(&bare).unwrap();
        assert_eq!(complete(&completed), None);
        assert_eq!(complete(&record(&[0, 43, 0, 3, 2, 3, 4])), None);
        assert!((0..bare.len()).all(|end| complete(&bare[..end]).is_none()));

        let suites = pintle_crypto::tls::provider().cipher_suites;
        let Some(SupportedCipherSuite::Tls12(twin)) = suites.into_iter().find_map(twin_of) else {
            panic!("no suite has a twin");
        };
        let hash = twin.common.hash_provider;
        let mut transcript = hash.start();
        transcript.update(&completed[5..]);
        assert_eq!(transcript.finish().as_ref(), hash.hash(&bare[5..]).as_ref());
    }
}
