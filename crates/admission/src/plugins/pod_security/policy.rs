//! The levels that a namespace asks for, in its labels.

use std::fmt;

use pintle_value::{FieldErrors, Path, Value};

const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";
const LATEST: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Privileged,
    Baseline,
    Restricted,
}

const LEVELS: [(&str, Level); 3] = [
    ("privileged", Level::Privileged),
    ("baseline", Level::Baseline),
    ("restricted", Level::Restricted),
];

/// A level, as one minor release defined it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Standard {
    pub level: Level,
    pub minor: u32,
}

impl fmt::Display for Standard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (level, _) = LEVELS[self.level as usize];
        if self.minor == LATEST {
            write!(formatter, "{level}:latest")
        } else {
            write!(formatter, "{level}:v1.{}", self.minor)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Policy {
    pub enforce: Standard,
    pub audit: Standard,
    pub warn: Standard,
}

impl Policy {
    const OPEN: Standard = Standard {
        level: Level::Privileged,
        minor: LATEST,
    };
    pub const PRIVILEGED: Self = Self {
        enforce: Self::OPEN,
        audit: Self::OPEN,
        warn: Self::OPEN,
    };

    pub fn is_privileged(self) -> bool {
        [self.enforce, self.audit, self.warn]
            .iter()
            .all(|standard| standard.level == Level::Privileged)
    }

    /// This policy as a namespace's labels change it, and the faults in them.
    pub fn in_namespace(self, namespace: &Value) -> (Self, FieldErrors) {
        let labels = namespace
            .labels()
            .iter()
            .filter_map(|(key, text)| Some((key.strip_prefix(LABEL_PREFIX)?, text.text())));
        let (mut policy, errors) = self.with(labels.clone(), |key| {
            Path::from("metadata.labels").key(&format!("{LABEL_PREFIX}{key}"))
        });
        let has = |wanted| labels.clone().any(|(key, _)| key == wanted);
        // Whoever creates a Deployment should hear that its pods will be refused.
        if has("enforce")
            && errors.is_empty()
            && !has("warn")
            && policy.enforce.level > policy.warn.level
        {
            policy.warn.level = policy.enforce.level;
            if !has("warn-version") {
                policy.warn.minor = policy.enforce.minor;
            }
        }
        (policy, errors)
    }

    /// Applies settings such as `enforce` and `warn-version`. An unreadable `enforce` is the strictest.
    pub fn with<'a>(
        mut self,
        settings: impl Iterator<Item = (&'a str, &'a str)>,
        path: impl Fn(&str) -> Path,
    ) -> (Self, FieldErrors) {
        let mut errors = FieldErrors::new();
        for (key, text) in settings {
            let (standard, fallback) = match key.strip_suffix("-version").unwrap_or(key) {
                "enforce" => (&mut self.enforce, Level::Restricted),
                "audit" => (&mut self.audit, Level::Privileged),
                "warn" => (&mut self.warn, Level::Privileged),
                _ => continue,
            };
            if key.ends_with("-version") {
                standard.minor = parse_version(text).unwrap_or_else(|| {
                    errors.invalid(path(key), text, "must be \"latest\" or \"v1.x\"");
                    LATEST
                });
            } else {
                standard.level = LEVELS
                    .iter()
                    .find(|(name, _)| *name == text)
                    .map(|(_, level)| *level)
                    .unwrap_or_else(|| {
                        errors.invalid(
                            path(key),
                            text,
                            "must be one of privileged, baseline, restricted",
                        );
                        fallback
                    });
            }
        }
        (self, errors)
    }
}

fn parse_version(text: &str) -> Option<u32> {
    match text.strip_prefix("v1.") {
        Some(digits) => digits
            .parse()
            .ok()
            .filter(|minor: &u32| minor.to_string() == digits),
        None => (text == "latest").then_some(LATEST),
    }
}
