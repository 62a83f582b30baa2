//! The wire format: varints, tags and lengths.

use crate::DecodeError;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// Appends a varint.
#[inline]
pub fn put_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// How many bytes a field numbered below 16 takes with `length` bytes of content.
#[inline]
pub fn field_size(length: usize) -> usize {
    1 + varint_len(length) + length
}

#[inline]
fn varint_len(number: usize) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// Appends an integer or boolean field.
#[inline]
pub fn put_int(field: u32, number: i64, out: &mut Vec<u8>) {
    put_varint(u64::from(field) << 3 | VARINT, out);
    put_varint(number as u64, out);
}

/// Appends a double field.
pub fn put_double(field: u32, number: f64, out: &mut Vec<u8>) {
    put_varint(u64::from(field) << 3 | FIXED_64, out);
    out.extend_from_slice(&number.to_le_bytes());
}

/// Appends the tag and length of a field whose `length` bytes the caller appends next.
#[inline]
pub fn put_header(field: u32, length: usize, out: &mut Vec<u8>) {
    put_varint(u64::from(field) << 3 | DELIMITED, out);
    put_varint(length as u64, out);
}

/// Appends a string, bytes or encoded message field.
#[inline]
pub fn put_bytes(field: u32, bytes: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    let bytes = bytes.as_ref();
    put_header(field, bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Appends a message field whose content `write` appends.
#[inline]
pub fn put_message(field: u32, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    // Most messages are short, so one byte is kept for the length, and the rest is moved if that is too few.
    put_header(field, 0, out);
    let start = out.len();
    write(out);
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        length => widen_length(start, length, out),
    }
}

fn widen_length(start: usize, length: usize, out: &mut Vec<u8>) {
    let size = varint_len(length);
    out.resize(out.len() + size - 1, 0);
    out.copy_within(start..start + length, start + size - 1);
    for (position, byte) in out[start - 1..][..size].iter_mut().enumerate() {
        *byte =
            (length >> (7 * position)) as u8 & 0x7f | if position + 1 < size { 0x80 } else { 0 };
    }
}

/// Bytes that are not protobuf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl From<Malformed> for DecodeError {
    fn from(_: Malformed) -> DecodeError {
        DecodeError::new("malformed protobuf")
    }
}

/// One field as it is on the wire.
#[derive(Clone, Copy, Debug)]
pub struct WireField<'a> {
    /// The field's number.
    pub number: u32,
    /// Whether it is a string, bytes or a message.
    pub is_delimited: bool,
    /// Its content: what the length delimits, or the bytes of the number.
    pub bytes: &'a [u8],
}

/// The value of a varint's bytes; zero for none.
#[inline]
pub fn varint_value(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
}

/// Reads the fields of a message in turn.
#[derive(Clone, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        let (taken, rest) = self.0.split_at_checked(length).ok_or(Malformed)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    pub(crate) fn varint_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let last = self
            .0
            .iter()
            .take(10)
            .position(|byte| *byte < 0x80)
            .ok_or(Malformed)?;
        self.take(last + 1)
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<u64, Malformed> {
        match *self.0 {
            [byte @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(byte.into())
            }
            [low, high @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(u64::from(low & 0x7f) | u64::from(high) << 7)
            }
            _ => self.varint_bytes().map(varint_value),
        }
    }

    /// The next field, or `None` at the end.
    #[inline(always)]
    pub fn record(&mut self) -> Result<Option<WireField<'a>>, Malformed> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let tag = self.varint()?;
        let bytes = match tag & 7 {
            DELIMITED => self
                .varint()
                .and_then(|length| self.take(usize::try_from(length).map_err(|_| Malformed)?))?,
            VARINT => self.varint_bytes()?,
            FIXED_64 => self.take(8)?,
            FIXED_32 => self.take(4)?,
            _ => return Err(Malformed),
        };
        let number = u32::try_from(tag >> 3)
            .ok()
            .filter(|number| *number > 0)
            .ok_or(Malformed)?;
        Ok(Some(WireField {
            number,
            is_delimited: tag & 7 == DELIMITED,
            bytes,
        }))
    }

    /// The next field with this number.
    #[inline]
    pub fn find(&mut self, number: u32) -> Result<Option<WireField<'a>>, Malformed> {
        while let Some(record) = self.record()? {
            if record.number == number {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// The contents of fields 1 to `N` of a small message; a missing one is empty.
    #[inline]
    pub fn first_fields<const N: usize>(mut self) -> Result<[&'a [u8]; N], Malformed> {
        let mut fields = [&[][..]; N];
        while let Some(record) = self.record()? {
            if let Some(field) = fields.get_mut(record.number as usize - 1) {
                *field = record.bytes;
            }
        }
        Ok(fields)
    }
}
