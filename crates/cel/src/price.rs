//! Kubernetes' prices for calls. They decide which definitions are accepted, so they follow Kubernetes'
//! even where those are odd.

pub(crate) const LIST_LITERAL: u64 = 10;

pub(crate) const MAP_LITERAL: u64 = 30;

/// How a function's price grows with the sizes of its arguments. The receiver is argument 0.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Price {
    Fixed(u64),
    /// Returns its argument.
    Identity,
    /// Reads the argument at this place once.
    Reads(usize),
    /// Reads argument 0 once, and returns something at most this many times its size.
    Rewrites(u64),
    /// Reads argument 0 this many times over.
    ReadsRepeatedly(u64),
    Equality,
    Order,
    JoinsStrings,
    JoinsLists,
    /// Visits each item of argument 1.
    Membership,
    /// Visits each item of argument 0.
    Items,
    Substring,
    Pattern,
    /// As `Pattern`, but estimated at 1.
    UnestimatedPattern,
    NamedFormat,
    Replace,
    Split,
    Join,
    /// Compares each item of one list with each of another, this many times.
    Pairs(u64),
    /// Makes a list of about as many items as argument 0 has.
    Copies,
    /// Makes a list of the items between two positions.
    Slice,
    /// Makes a list of as many items as argument 0 says.
    Range,
    /// Compares each item of argument 0 with each other, and makes a list.
    Compares,
    /// Compares an address with a range, after reading it if it is a string.
    Contains(u64),
}

/// The price of a call that makes a list, beside that of its items.
pub(crate) const NEW_LIST: u64 = 11;

/// The price of reading that many bytes.
pub(crate) fn reading(bytes: u64) -> u64 {
    bytes.div_ceil(10)
}

impl Price {
    pub fn of(self, size: impl Fn(usize) -> u64) -> u64 {
        match self {
            Self::Fixed(price) => price,
            Self::Identity | Self::JoinsLists => 1,
            Self::Reads(argument) => reading(size(argument)),
            Self::Rewrites(_) => reading(size(0)),
            Self::ReadsRepeatedly(times) => reading(size(0).saturating_mul(times)),
            Self::Equality => reading(size(0).min(size(1))),
            Self::Order => reading(size(0).min(size(1))).max(1),
            Self::JoinsStrings => reading(size(0).saturating_add(size(1))),
            Self::Membership => size(1),
            Self::Copies | Self::Slice | Self::Range => size(0).saturating_add(NEW_LIST),
            Self::Compares => size(0)
                .saturating_mul(size(0))
                .saturating_mul(2)
                .saturating_add(NEW_LIST),
            Self::Items | Self::Join => size(0),
            Self::Substring => reading(size(0)).saturating_mul(reading(size(1))),
            Self::Pattern | Self::UnestimatedPattern => {
                reading(size(0).saturating_add(1)).saturating_mul(size(1).div_ceil(4))
            }
            Self::NamedFormat => reading(size(1)).saturating_mul(32),
            Self::Replace | Self::Split => reading(size(0).saturating_mul(2)),
            Self::Pairs(times) => size(0)
                .saturating_mul(size(1))
                .saturating_mul(times)
                .saturating_add(1),
            Self::Contains(base) => base.saturating_add(reading(size(1))),
        }
    }
}
