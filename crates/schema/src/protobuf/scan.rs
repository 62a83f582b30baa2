//! Finds a message's fields, so that they can be read in JSON's order rather than protobuf's.

use pintle_value::time::Time;

use super::wire::{Malformed, Reader, varint_value};
use crate::{List, Presence, Shape, Wire};

/// Where each field of one message is. `N` is a power of two, and at least the number of fields.
pub(super) struct Spans<'a, const N: usize> {
    /// By position: a single field's content, or all the records from a repeated field's first on.
    bytes: [&'a [u8]; N],
    /// A bit for each position that is set. A zero scalar that cannot be unset does not count.
    pub present: u64,
}

/// Calls a function that is generic over the room that it keeps for fields, with the least that a struct fits.
/// Most structs are small, and clearing room for the largest would cost more than reading them.
macro_rules! with_room_for {
    ($declared:expr, $($function:ident).+($($argument:expr),*)) => {
        match $declared.fields.len() {
            ..=4 => $($function).+::<4>($($argument),*),
            5..=16 => $($function).+::<16>($($argument),*),
            _ => $($function).+::<64>($($argument),*),
        }
    };
}
pub(super) use with_room_for;

impl<'a, const N: usize> Spans<'a, N> {
    #[inline(always)]
    pub fn new() -> Self {
        Spans {
            bytes: [&[]; N],
            present: 0,
        }
    }

    #[inline]
    pub fn scan(&mut self, wire: &[Wire], message: &'a [u8]) -> Result<(), Malformed> {
        let (mut reader, mut ahead) = (Reader(message), wire);
        // The repeated field being read, and how much of the message was left where it began.
        let mut run = (0, 0);
        loop {
            let left = reader.0.len();
            let Some(record) = reader.record()? else {
                return Ok(());
            };
            // Writers go by ascending number, so the search normally moves a step or two.
            let is_wanted = |entry: &Wire| entry.number() == record.number;
            let Some(found) = ahead
                .iter()
                .position(is_wanted)
                .map(|at| &ahead[at..])
                .or_else(|| Some(&wire[wire.iter().position(is_wanted)?..]))
            else {
                continue;
            };
            ahead = found;
            let (position, presence) = match found[0] {
                Wire::Field(_, position, presence) => (usize::from(position) % N, presence),
                Wire::Inline(_, inner) => {
                    self.scan_inline(inner, record.bytes)?;
                    continue;
                }
            };
            match (presence, record.is_delimited, record.bytes) {
                (Presence::NonEmptyDelimited, true, []) | (Presence::NonZeroNumber, false, [0]) => {
                }
                (Presence::Delimited | Presence::NonEmptyDelimited, true, bytes)
                | (Presence::Number | Presence::NonZeroNumber, false, bytes) => {
                    self.set(position, bytes)
                }
                (Presence::Repeated, ..) => {
                    if self.get(position).is_none() {
                        run = (record.number, left);
                    } else if run.0 != record.number {
                        run = (record.number, message.len());
                    }
                    self.set(
                        position,
                        &message[message.len() - run.1..message.len() - reader.0.len()],
                    );
                }
                _ => return Err(Malformed),
            }
        }
    }

    /// Out of line, so that [`Spans::scan`] is not recursive and can be inlined.
    #[inline(never)]
    fn scan_inline(&mut self, wire: &[Wire], message: &'a [u8]) -> Result<(), Malformed> {
        self.scan(wire, message)
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<&'a [u8]> {
        (self.present >> (position % N) & 1 == 1).then(|| self.bytes[position % N])
    }

    #[inline(always)]
    fn set(&mut self, position: usize, bytes: &'a [u8]) {
        self.bytes[position % N] = bytes;
        self.present |= 1 << (position % N);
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
