//! An authorizer's answers.

use pintle_request::Decision;

pub(super) fn allow(reason: &str) -> Decision {
    Decision {
        allowed: true,
        ..no_opinion(reason)
    }
}

pub(super) fn no_opinion(reason: impl Into<String>) -> Decision {
    Decision {
        reason: reason.into(),
        ..Decision::default()
    }
}
