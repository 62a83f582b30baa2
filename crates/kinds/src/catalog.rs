//! The built-in resources that a server serves.

use std::sync::Arc;

use base64::Engine;
use pintle_release::{Features, Release};
use pintle_release::{RuntimeConfig, Served};
use pintle_resource::Resource;
use pintle_value::Str;

use crate::row::{Row, Settings};

pintle_flags::flags! {
    /// Which APIs are served, and how.
    pub struct KindOptions in "APIs" {
        /// The Kubernetes release to behave as: 1.34 or 1.28.
        emulated_version: Release = "1.34",
        /// Feature gates, as Name=true or Name=false. Turning on one that pintle lacks is refused.
        feature_gates: Vec<String> = "",
        /// Built-in APIs to turn off, as group/version=false or group/version/resource=false.
        runtime_config: Vec<String> = "",
        /// Whether privileged containers are accepted.
        allow_privileged: bool = "false",
    }
}

/// The group of CRDs, whose row is not in the catalog.
const EXTENSIONS: &str = "apiextensions.k8s.io";

/// Every group-version of any release with its group's priority and its own, in the order of discovery.
const PRIORITIES: &[(&str, &str, i32, i32)] = &[
    ("", "v1", 18000, 1),
    ("apiregistration.k8s.io", "v1", 18000, 15),
    ("apps", "v1", 17800, 15),
    ("events.k8s.io", "v1", 17750, 15),
    ("authentication.k8s.io", "v1", 17700, 15),
    ("authorization.k8s.io", "v1", 17600, 15),
    ("autoscaling", "v2", 17500, 30),
    ("autoscaling", "v1", 17500, 15),
    ("batch", "v1", 17400, 15),
    ("certificates.k8s.io", "v1", 17300, 15),
    ("networking.k8s.io", "v1", 17200, 15),
    ("policy", "v1", 17100, 15),
    ("rbac.authorization.k8s.io", "v1", 17000, 15),
    ("storage.k8s.io", "v1", 16800, 15),
    ("admissionregistration.k8s.io", "v1", 16700, 15),
    (EXTENSIONS, "v1", 16700, 15),
    ("scheduling.k8s.io", "v1", 16600, 15),
    ("coordination.k8s.io", "v1", 16500, 15),
    ("node.k8s.io", "v1", 16300, 15),
    ("discovery.k8s.io", "v1", 16200, 15),
    ("resource.k8s.io", "v1", 16200, 21),
    ("flowcontrol.apiserver.k8s.io", "v1", 16100, 21),
    ("flowcontrol.apiserver.k8s.io", "v1beta3", 16100, 13),
    ("flowcontrol.apiserver.k8s.io", "v1beta2", 16100, 12),
];

const GROUPS: &[fn() -> Vec<Row>] = &[
    crate::autoscaling::rows,
    crate::batch::rows,
    crate::certificates::rows,
    crate::core::rows,
    crate::devices::rows,
    crate::extension::rows,
    crate::flow_control::rows,
    crate::leases::rows,
    crate::networking::rows,
    crate::placement::rows,
    crate::rbac::rows,
    crate::reviews::rows,
    crate::storage::rows,
    crate::workloads::rows,
];

/// A built-in API group at one version.
#[derive(Clone, Copy, Debug)]
pub struct GroupVersion {
    /// Empty for the core group.
    pub group: &'static str,
    /// The version.
    pub version: &'static str,
    /// The `groupPriorityMinimum` of its APIService.
    pub group_priority: i32,
    /// The `versionPriority` of its APIService.
    pub version_priority: i32,
}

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
        let features = Features::parse(options.emulated_version, &options.feature_gates)
            .map_err(|why| format!("--feature-gates: {why}"))?;
        let settings = Settings {
            features,
            allow_privileged: options.allow_privileged,
        };
        let all: Vec<Resource> = GROUPS
            .iter()
            .flat_map(|rows| rows())
            .filter_map(|row| row.into_resource(settings))
            .collect();
        let extensions = Served {
            group: EXTENSIONS,
            version: "v1",
            plural: "customresourcedefinitions",
        };
        let known: Vec<Served<'_>> = all.iter().map(served).chain([extensions]).collect();
        let config = RuntimeConfig::parse(&options.runtime_config, &known)
            .map_err(|why| format!("--runtime-config: {why}"))?;

        let mut resources: Vec<Arc<Resource>> = all
            .into_iter()
            .filter(|resource| config.serves(served(resource)))
            .map(Arc::new)
            .collect();
        let is_in = |resource: &Resource, group: &str, version: &str| {
            resource.group == group && resource.version == version
        };
        resources.sort_by_cached_key(|resource| {
            (
                PRIORITIES
                    .iter()
                    .position(|(group, version, ..)| is_in(resource, group, version)),
                resource.plural.clone(),
            )
        });
        let group_versions = PRIORITIES
            .iter()
            .filter(|(group, version, ..)| {
                *group == EXTENSIONS
                    || resources
                        .iter()
                        .any(|resource| is_in(resource, group, version))
            })
            .map(
                |&(group, version, group_priority, version_priority)| GroupVersion {
                    group,
                    version,
                    group_priority,
                    version_priority,
                },
            )
            .collect();
        let exchanged = crate::exchanged::rows()
            .into_iter()
            .filter_map(|row| row.into_resource(settings))
            .map(Arc::new)
            .collect();
        Ok(Self {
            exchanged,
            custom_scale: crate::exchanged::custom_scales()
                .into_resource(settings)
                .map(Arc::new),
            features,
            resources,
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

fn served(resource: &Resource) -> Served<'_> {
    Served {
        group: &resource.group,
        version: &resource.version,
        plural: &resource.plural,
    }
}

/// The `storageVersionHash` of a kind that is stored in this group and version.
pub fn storage_version_hash(group: &str, version: &str, kind: &str) -> Str {
    let digest = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{group}/{version}/{kind}").as_bytes(),
    );
    base64::prelude::BASE64_STANDARD
        .encode(&digest.as_ref()[..8])
        .into()
}
