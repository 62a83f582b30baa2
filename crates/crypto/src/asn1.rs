//! Walks DER. Nothing is skipped: an element that cannot be read makes the whole unreadable.

use der::asn1::AnyRef;
use der::{Decode, Reader as _, SliceReader};
use jiff::civil::DateTime;
use jiff::tz::Offset;

const BOOLEAN: u8 = 0x01;
pub(crate) const INTEGER: u8 = 0x02;
pub(crate) const BIT_STRING: u8 = 0x03;
pub(crate) const OCTET_STRING: u8 = 0x04;
pub(crate) const NULL: u8 = 0x05;
pub(crate) const OID: u8 = 0x06;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
pub(crate) const SEQUENCE: u8 = 0x30;
pub(crate) const SET: u8 = 0x31;
/// Add a field's number to one of these for its tag.
pub(crate) const IMPLICIT: u8 = 0x80;
pub(crate) const CONSTRUCTED: u8 = 0xa0;

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub tag: u8,
    pub body: &'a [u8],
    /// With its tag and length.
    pub raw: &'a [u8],
}

/// Elements, one after another.
#[derive(Clone, Copy)]
pub(crate) struct Elements<'a>(pub &'a [u8]);

impl<'a> Elements<'a> {
    /// The contents of `bytes`, which must be one element with this tag.
    pub fn inside(tag: u8, bytes: &'a [u8]) -> Option<Self> {
        let mut outer = Self(bytes);
        let body = outer.take(tag)?;
        outer.0.is_empty().then_some(Self(body))
    }

    pub fn any(&mut self) -> Option<Element<'a>> {
        let raw = SliceReader::new(self.0).ok()?.tlv_bytes().ok()?;
        let body = AnyRef::from_der(raw).ok()?.value();
        self.0 = &self.0[raw.len()..];
        Some(Element {
            tag: raw[0],
            body,
            raw,
        })
    }

    pub fn element(&mut self, tag: u8) -> Option<Element<'a>> {
        self.any().filter(|element| element.tag == tag)
    }

    /// The body of the next element, which must have this tag.
    pub fn take(&mut self, tag: u8) -> Option<&'a [u8]> {
        self.element(tag).map(|element| element.body)
    }

    pub fn sequence(&mut self) -> Option<Self> {
        self.take(SEQUENCE).map(Self)
    }

    /// The outer `None` is a fault; the inner one says that the next element is another.
    pub fn optional(&mut self, tag: u8) -> Option<Option<&'a [u8]>> {
        if self.0.first() == Some(&tag) {
            self.take(tag).map(Some)
        } else {
            Some(None)
        }
    }

    /// A boolean that is false if it is absent.
    pub fn flag(&mut self) -> Option<bool> {
        match self.optional(BOOLEAN)? {
            None | Some([0]) => Some(false),
            Some([0xff]) => Some(true),
            Some(_) => None,
        }
    }

    /// A bit string of whole bytes.
    pub fn bits(&mut self) -> Option<&'a [u8]> {
        self.take(BIT_STRING)?.strip_prefix(&[0])
    }

    /// Seconds since the epoch.
    pub fn time(&mut self) -> Option<i64> {
        let Element { tag, body, .. } = self.any()?;
        let century = match (tag, body.len()) {
            (UTC_TIME, 13) if body[0] >= b'5' => "19",
            (UTC_TIME, 13) => "20",
            (GENERALIZED_TIME, 15) => "",
            _ => return None,
        };
        let digits = body.strip_suffix(b"Z")?;
        digits.iter().all(u8::is_ascii_digit).then_some(())?;
        let time =
            DateTime::strptime("%Y%m%d%H%M%S", [century.as_bytes(), digits].concat()).ok()?;
        // A `Timestamp` stops a day short of 9999-12-31, which stands for "never".
        let epoch = Offset::UTC.to_datetime(jiff::Timestamp::UNIX_EPOCH);
        Some(time.duration_since(epoch).as_secs())
    }

    /// Reads all that is left, one item at a time.
    pub fn each<T>(mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.0.is_empty() {
            items.push(read(&mut self)?);
        }
        Some(items)
    }
}

/// The big-endian digits of an integer that is not negative.
pub(crate) fn unsigned(body: &[u8]) -> Option<&[u8]> {
    match body {
        [] | [0x80..=0xff, ..] | [0, 0..=0x7f, ..] => None,
        [0, digits @ ..] => Some(digits),
        digits => Some(digits),
    }
}

/// An integer that counts something.
pub(crate) fn count(body: &[u8]) -> Option<usize> {
    unsigned(body)?.iter().try_fold(0_usize, |sum, digit| {
        sum.checked_mul(256)?.checked_add(usize::from(*digit))
    })
}

/// Writes one element.
pub(crate) fn write(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let length = body.len().to_be_bytes();
    let digits = &length[body.len().leading_zeros() as usize / 8..];
    match u8::try_from(body.len()) {
        Ok(short @ ..0x80) => [&[tag, short], &body[..]].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], digits, &body].concat(),
    }
}

/// Writes an integer from its big-endian digits.
pub(crate) fn write_unsigned(digits: &[u8]) -> Vec<u8> {
    let zeros = digits.iter().take_while(|digit| **digit == 0).count();
    match &digits[zeros..] {
        digits @ [0..=0x7f, ..] => write(INTEGER, &[digits]),
        digits => write(INTEGER, &[&[0], digits]),
    }
}

/// Writes seconds since the epoch, in the form that RFC 5280 gives to their year.
pub(crate) fn write_time(seconds: i64) -> Option<Vec<u8>> {
    let time = Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds).ok()?);
    let text = time.strftime("%Y%m%d%H%M%SZ").to_string();
    Some(match time.year() {
        1950..2050 => write(UTC_TIME, &[&text.as_bytes()[2..]]),
        _ => write(GENERALIZED_TIME, &[text.as_bytes()]),
    })
}
