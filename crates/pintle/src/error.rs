//! The library's error.

use std::fmt::{self, Display};

/// Why a test server could not do as it was asked. Its text names the flag, file or object at fault.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let error = pintle::TestServer::builder().flag("--colour=red").start().await.unwrap_err();
/// assert!(error.to_string().contains("--colour"));
/// # }
/// ```
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(problem: impl Display) -> Error {
        Error(problem.to_string())
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
