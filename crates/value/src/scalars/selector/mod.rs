//! Label selectors and field selectors.

mod fields;
mod labels;

pub use fields::{FieldRequirement, FieldSelector};
pub use labels::{LabelSelector, Operator, Requirement};

/// Every requirement is tested against every object listed, so their number is bounded.
const MAX_REQUIREMENTS: usize = 1000;

/// Why a selector was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SelectorError(String);

fn check_count(count: usize) -> Result<(), SelectorError> {
    if count > MAX_REQUIREMENTS {
        return Err(SelectorError(format!(
            "a selector may have at most {MAX_REQUIREMENTS} requirements"
        )));
    }
    Ok(())
}
