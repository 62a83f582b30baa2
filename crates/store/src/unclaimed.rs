//! What a backend holds under prefixes that nobody has opened. At the start, that is everything.

use std::collections::BTreeMap;

use crate::payload::{Bases, Payload};
use crate::record::SECRETS;
use crate::{Record, Revision};

/// A [`Record`] without its key, as memory holds it.
pub(crate) struct Kept {
    pub revision: Revision,
    pub expires: u64,
    pub payload: Payload,
}

impl Kept {
    pub fn of(record: Record, bases: &Bases) -> (String, Self) {
        // A base outlives its object, and what is shared shows in the time that a write takes.
        let payload = if record.key.starts_with(SECRETS) {
            Payload::private(&record.data)
        } else {
            bases.hold(&record.data)
        };
        let (revision, expires) = (record.revision, record.expires);
        (
            record.key,
            Self {
                revision,
                expires,
                payload,
            },
        )
    }
}

/// By key.
pub(crate) type Unclaimed = BTreeMap<String, Kept>;
