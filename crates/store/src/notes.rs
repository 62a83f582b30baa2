//! What a server writes down about a store, beside the objects. None of it is encrypted.

/// What the keys of notes start with.
pub(crate) const NOTES: &str = "pintle";

/// One note.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// The Kubernetes release that the store is served as.
    ServedAs,
    /// The build whose defaults every later object has. Only an embedded store has it.
    Defaults,
    /// That values are written encrypted, and what etcd's keys would start with, which some ciphers
    /// authenticate. Only an embedded store has it.
    Encrypted,
    /// The last revision whose pages expired before anything else was written.
    Expired,
}

impl Note {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ServedAs => "served-as",
            Self::Defaults => "release",
            Self::Encrypted => "encrypted",
            Self::Expired => "expired",
        }
    }

    pub(crate) fn is_at(self, key: &str) -> bool {
        key.split_once('/') == Some((NOTES, self.name()))
    }

    pub(crate) fn key(self) -> String {
        [NOTES, self.name()].join("/")
    }
}
