//! The Kubernetes releases that pintle can be, and all that differs between them.
//!
//! Rules never ask for the release. They ask whether a [`Gate`] is on, and the table in `gates.rs`
//! says what each release has. A row that only one release serves names that release.

mod gates;
mod runtime_config;

use std::fmt;

use pintle_flags::FlagValue;

pub use gates::{Features, Gate};
pub use runtime_config::{RuntimeConfig, Served};

/// A minor release of Kubernetes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Release {
    /// 1.28
    V1_28,
    /// 1.34
    #[default]
    V1_34,
}

impl Release {
    /// The minor version, such as 34.
    pub const fn minor(self) -> u8 {
        match self {
            Release::V1_28 => 28,
            Release::V1_34 => 34,
        }
    }

    /// Whether JSON has `"creationTimestamp": null` in metadata without one, such as a pod template's.
    pub const fn writes_zero_times(self) -> bool {
        matches!(self, Self::V1_28)
    }

    /// The patch release whose behaviour is followed.
    pub const fn patch(self) -> u8 {
        match self {
            Release::V1_28 => 13,
            Release::V1_34 => 3,
        }
    }
}

impl FlagValue for Release {
    const PLACEHOLDER: &'static str = "version";

    /// Takes `1.28` or, as kube-apiserver does, `kube=1.28`.
    fn parse(text: &str) -> Result<Self, String> {
        match text.strip_prefix("kube=").unwrap_or(text) {
            "1.28" => Ok(Release::V1_28),
            "1.34" => Ok(Release::V1_34),
            other => Err(format!(
                "version {other:?} cannot be emulated; the supported versions are 1.28 and 1.34"
            )),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "1.{}", self.minor())
    }
}

/// The pairs of a `name=true,other=false` flag. A name alone is true.
fn switches(settings: &[String]) -> impl Iterator<Item = Result<(&str, bool), String>> {
    settings
        .iter()
        .filter(|setting| !setting.trim().is_empty())
        .map(|setting| {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            match value.trim() {
                "" | "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok((name.trim(), true)),
                "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok((name.trim(), false)),
                other => Err(format!("{name} must be true or false, not {other:?}")),
            }
        })
}
