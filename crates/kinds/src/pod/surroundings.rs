//! The pod around a container.

use std::collections::BTreeMap;

use pintle_api::core_v1::{PodSpec, Volume};

use crate::row::Settings;

/// What a container is checked against.
pub(super) struct Surroundings<'a> {
    pub spec: PodSpec<'a>,
    /// The valid volumes, by name.
    pub volumes: BTreeMap<&'a str, Volume<'a>>,
    pub settings: &'a Settings,
}
