//! Finds a message's fields, so that they can be read in JSON's order rather than protobuf's.

use pintle_value::time::Time;

use super::wire::{Malformed, Reader, varint_value};
use crate::{Field, List, Shape, Struct, Wire};

/// Where each field of one message is.
pub(super) struct Spans<'a> {
    /// By position: a single field's content, or all the records from a repeated field's first on.
    pub bytes: [&'a [u8]; 64],
    /// A bit for each position that is set. A zero scalar that cannot be unset does not count.
    pub present: u64,
}

impl<'a> Spans<'a> {
    #[inline]
    pub fn new() -> Self {
        Spans {
            bytes: [&[]; 64],
            present: 0,
        }
    }

    #[inline]
    pub fn scan(&mut self, declared: &Struct, message: &'a [u8]) -> Result<(), Malformed> {
        self.scan_wire(&declared.fields, declared.wire, message)
    }

    fn scan_wire(
        &mut self,
        fields: &[Field],
        wire: &[Wire],
        message: &'a [u8],
    ) -> Result<(), Malformed> {
        let (mut reader, mut cursor) = (Reader(message), 0);
        // The repeated field being read, and how much of the message was left where it began.
        let mut run = (0, 0);
        loop {
            let left = reader.0.len();
            let Some(record) = reader.record()? else {
                return Ok(());
            };
            // Writers go by ascending number, so the search normally moves a step or two.
            if wire
                .get(cursor)
                .is_none_or(|entry| entry.number() > record.number)
            {
                cursor = 0;
            }
            while wire
                .get(cursor)
                .is_some_and(|entry| entry.number() < record.number)
            {
                cursor += 1;
            }
            let position = match wire.get(cursor) {
                Some(Wire::Field(number, position)) if *number == record.number => {
                    usize::from(*position) & 63
                }
                Some(Wire::Inline(number, inner)) if *number == record.number => {
                    self.scan_wire(fields, inner, record.bytes)?;
                    continue;
                }
                _ => continue,
            };
            let (field, bit) = (&fields[position], 1 << position);
            let (is_delimited, is_zero) = match &field.schema.shape {
                Shape::List(List {
                    is_wrapped: false, ..
                })
                | Shape::Dict(_) => {
                    if self.present & bit == 0 {
                        run = (record.number, left);
                    } else if run.0 != record.number {
                        run = (record.number, message.len());
                    }
                    self.bytes[position] =
                        &message[message.len() - run.1..message.len() - reader.0.len()];
                    self.present |= bit;
                    continue;
                }
                Shape::Bool | Shape::Int32 | Shape::Int64 => (false, record.bytes == [0]),
                Shape::Number => (false, false),
                Shape::String | Shape::Time | Shape::MicroTime | Shape::Raw(_) => {
                    (true, record.bytes.is_empty())
                }
                _ => (true, false),
            };
            if is_delimited != record.is_delimited {
                return Err(Malformed);
            }
            if !is_zero || field.is_optional {
                self.bytes[position] = record.bytes;
                self.present |= bit;
            }
        }
    }

    #[inline]
    pub fn get(&self, position: usize) -> Option<&'a [u8]> {
        (self.present >> (position & 63) & 1 == 1).then(|| self.bytes[position & 63])
    }
}

/// Calls `each` with the content of every item of a list, given its field's span.
#[inline]
pub(super) fn for_each_item<'a, E: From<Malformed>>(
    list: &List,
    number: u32,
    span: &'a [u8],
    mut each: impl FnMut(&'a [u8]) -> Result<(), E>,
) -> Result<(), E> {
    let is_numeric = matches!(list.items.shape, Shape::Int32 | Shape::Int64 | Shape::Bool);
    let mut reader = Reader(span);
    while let Some(record) = reader.find(if list.is_wrapped { 1 } else { number })? {
        match (is_numeric, record.is_delimited) {
            (true, true) => {
                let mut packed = Reader(record.bytes);
                while !packed.0.is_empty() {
                    each(packed.varint_bytes()?)?;
                }
            }
            (false, false) => return Err(Malformed.into()),
            _ => each(record.bytes)?,
        }
    }
    Ok(())
}

/// Reads a timestamp message; `None` is the zero time.
pub(super) fn instant(message: &[u8]) -> Result<Option<Time>, Malformed> {
    let [seconds, nanos] = Reader(message).first_fields()?.map(varint_value);
    Ok((!message.is_empty())
        .then(|| Time::from_unix(seconds as i64, (nanos % 1_000_000_000) as u32)))
}

/// Reads an IntOrString message.
pub(super) fn int_or_string(message: &[u8]) -> Result<Result<i32, &[u8]>, Malformed> {
    let [sort, number, text] = Reader(message).first_fields()?;
    Ok(if varint_value(sort) == 0 {
        Ok(varint_value(number) as i32)
    } else {
        Err(text)
    })
}

/// Reads the content of a double.
pub(super) fn double(bytes: &[u8]) -> Result<f64, Malformed> {
    bytes
        .try_into()
        .map(f64::from_le_bytes)
        .ok()
        .filter(|number| number.is_finite())
        .ok_or(Malformed)
}
