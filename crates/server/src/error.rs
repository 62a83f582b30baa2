//! Why a start fails.

use std::fmt::{self, Display};

use pintle_value::Status;

/// Why a server could not start, in one line.
#[derive(Debug)]
pub struct StartError(String);

impl StartError {
    /// An error with this text.
    pub fn new(problem: impl Display) -> StartError {
        StartError(problem.to_string())
    }
}

impl Display for StartError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for StartError {}

impl From<Status> for StartError {
    fn from(status: Status) -> StartError {
        StartError::new(
            status
                .message
                .trim_start_matches("Internal error occurred: "),
        )
    }
}
