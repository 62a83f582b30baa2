//! The built-in resources that a server serves.

use std::sync::Arc;

use pintle_release::{ApiLifecycle, Features, GroupVersion, Release, served_apis};
use pintle_resource::Resource;

use crate::row::{Row, Settings};

pintle_flags::flags! {
    /// Which APIs are served, and how.
    pub struct KindOptions in "APIs" {
        /// The Kubernetes release to behave as, from 1.28 to 1.36. The store keeps it for later starts; an empty one gets the newest.
        emulated_version: Option<Release> = "",
        /// The oldest release that must be able to read what is stored; by default the one before. It decides the storage versions, and what new CEL expressions may use.
        min_compatibility_version: Option<Release> = "",
        /// Feature gates, as Name=true or Name=false. Turning on one that pintle lacks is refused.
        feature_gates: Vec<String> = "",
        /// Built-in APIs to turn on or off, as api/beta=true, group/version=false or group/version/resource=false. Alpha APIs are refused.
        runtime_config: Vec<String> = "",
        /// Whether privileged containers are accepted.
        allow_privileged: bool = "false",
    }
}

/// The group of CRDs, whose row is not in the catalog.
const EXTENSIONS: &str = "apiextensions.k8s.io";

const GROUPS: &[fn() -> Vec<Row>] = &[
    crate::autoscaling::rows,
    crate::batch::rows,
    crate::certificates::rows,
    crate::core::rows,
    crate::devices::rows,
    crate::extension::rows,
    crate::flow_control::rows,
    crate::leases::rows,
    crate::migrations::rows,
    crate::networking::rows,
    crate::placement::rows,
    crate::rbac::rows,
    crate::reviews::rows,
    crate::storage::rows,
    crate::workloads::rows,
];

/// The built-in resources of one release, apart from CustomResourceDefinitions.
#[derive(Clone)]
pub struct Catalog {
    features: Features,
    resources: Vec<Arc<Resource>>,
    group_versions: Vec<GroupVersion>,
    exchanged: Vec<Arc<Resource>>,
    custom_scale: Option<Arc<Resource>>,
}

impl Catalog {
    /// The catalog for these options. An error names the flag at fault.
    pub fn new(options: &KindOptions) -> Result<Self, String> {
        let mut features = Features::parse(
            options.emulated_version.unwrap_or_default(),
            &options.feature_gates,
        )
        .map_err(|why| format!("--feature-gates: {why}"))?;
        if let Some(oldest) = options.min_compatibility_version {
            features = features
                .compatible_with(oldest)
                .map_err(|why| format!("--min-compatibility-version: {why}"))?;
        }
        let settings = Settings {
            features,
            allow_privileged: options.allow_privileged,
        };
        let apis = served_apis(features, &options.runtime_config)
            .map_err(|why| format!("--runtime-config: {why}"))?;
        let rows: Vec<Row> = GROUPS.iter().flat_map(|rows| rows()).collect();
        let serve = |api: &ApiLifecycle| {
            let candidates = rows.iter().filter(|row| row.is_for(api));
            let row = candidates.min_by_key(|row| row.api_version() != api.within.api_version);
            let resource = row.and_then(|row| row.clone().serve(api, settings));
            resource.map(Arc::new).ok_or_else(|| {
                format!(
                    "pintle cannot serve {} in {}",
                    api.plural, api.within.api_version
                )
            })
        };
        let own = apis
            .iter()
            .copied()
            .filter(|api| api.within.group != EXTENSIONS);
        let mut group_versions: Vec<GroupVersion> = apis.iter().map(|api| api.within).collect();
        group_versions.dedup();
        let as_resource = |row: Row| Arc::new(row.into_resource(settings));
        Ok(Self {
            exchanged: crate::exchanged::rows()
                .into_iter()
                .map(as_resource)
                .collect(),
            custom_scale: Some(as_resource(crate::exchanged::custom_scales())),
            features,
            resources: own.map(serve).collect::<Result<_, _>>()?,
            group_versions,
        })
    }

    /// The release.
    pub fn release(&self) -> Release {
        self.features.release()
    }

    /// The feature gates.
    pub fn features(&self) -> Features {
        self.features
    }

    /// Every version of every resource, by group-version in the order of discovery and then by name.
    pub fn resources(&self) -> &[Arc<Resource>] {
        &self.resources
    }

    /// The group-versions in the order of discovery, that of CRDs included.
    pub fn group_versions(&self) -> &[GroupVersion] {
        &self.group_versions
    }

    /// One version of a resource.
    pub fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Resource>> {
        self.resources.iter().find(|resource| {
            resource.plural == plural && resource.group == group && resource.version == version
        })
    }

    /// The row of a kind that only subresources exchange: `Scale`, `Eviction`, `Binding` or `TokenRequest`.
    pub fn exchanged(&self, api_version: &str, kind: &str) -> Option<&Arc<Resource>> {
        self.exchanged
            .iter()
            .find(|resource| resource.kind == kind && resource.api_version == api_version)
    }

    /// The row of the Scale that custom resources exchange.
    pub fn custom_scale(&self) -> Option<&Arc<Resource>> {
        self.custom_scale.as_ref()
    }

    /// The preferred version of a resource.
    pub fn preferred(&self, group: &str, plural: &str) -> Option<&Arc<Resource>> {
        self.resources
            .iter()
            .find(|resource| resource.plural == plural && resource.group == group)
    }
}
