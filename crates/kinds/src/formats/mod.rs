//! The small text formats that single fields hold.

pub(crate) mod cron;
pub(crate) mod image;
pub(crate) mod indexes;
pub(crate) mod pem;
pub(crate) mod semver;
