//! How far a copy is, and whether it came out as it went in.

use std::fmt;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::error::refuse;
use crate::notes::NOTES;
use crate::{OpenError, Record};

/// What a copy is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Bringing etcd's revision past the source's. The count is of the revisions still missing.
    RaisingRevision,
    /// Writing objects.
    Copying,
    /// Reading objects to check them.
    Verifying,
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::RaisingRevision => "revisions that etcd must still pass",
            Self::Copying => "objects copied",
            Self::Verifying => "objects verified",
        })
    }
}

/// Is told the phase and its count, many times.
pub type Progress<'a> = &'a (dyn Fn(Phase, u64) + Sync);

/// A sum over records that does not depend on their order.
#[derive(Default)]
pub(super) struct Tally {
    pub objects: u64,
    /// Of those that do not expire. The others may be gone by the time they are read back.
    sum: u64,
}

impl Tally {
    pub fn add(&mut self, records: &[Record]) {
        for record in records {
            self.objects += u64::from(record.key.split('/').next() != Some(NOTES));
            if record.expires == 0 {
                let hash = FixedState::default().hash_one((&record.key, &record.data[..]));
                self.sum = self.sum.wrapping_add(hash);
            }
        }
    }

    pub fn require(&self, found: &Tally) -> Result<(), OpenError> {
        if self.sum == found.sum {
            return Ok(());
        }
        refuse(format!(
            "what was read back, {} objects, is not the {} that were written",
            found.objects, self.objects
        ))
    }
}
