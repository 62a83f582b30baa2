//! Feature gates.

use super::{Release, switches};

/// What a release has of a gate.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// On, and can be turned off.
    On,
    /// Off, and can be turned on.
    Off,
    /// On for good.
    Always,
    /// Off, and pintle lacks what it would turn on.
    Never,
    /// The release has no such gate, and behaves as if it were off.
    Before,
    /// The release no longer has the gate, and behaves as if it were on.
    After,
}

macro_rules! gates {
    ($($(#[$about:meta])* $name:ident: $older:ident, $newer:ident;)*) => {
        /// A behaviour that depends on the release or on `--feature-gates`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Gate {
            $(#[doc = concat!("`", stringify!($name), "`")] $(#[$about])* $name,)*
        }

        /// Each gate's name and its state in 1.28 and in 1.34, in the order of [`Gate`].
        const GATES: &[(&str, [State; 2])] = &[$((stringify!($name), [State::$older, State::$newer]),)*];
    };
}

gates! {
    APIResponseCompression: On, On;
    AggregatedDiscoveryRemoveBetaType: Before, Always;
    AppArmorFields: Before, After;
    ClusterTrustBundleProjection: Before, Never;
    ContainerRestartRules: Before, Never;
    ContainerStopSignals: Before, Never;
    CoordinatedLeaderElection: Before, Never;
    CrossNamespaceVolumeDataSource: Off, Off;
    DRAAdminAccess: Before, On;
    DRAConsumableCapacity: Before, Never;
    DRADeviceBindingConditions: Before, Never;
    DRADeviceTaints: Before, Never;
    DRAExtendedResource: Before, Never;
    DRAPartitionableDevices: Before, Never;
    DRAPrioritizedList: Before, On;
    DRAResourceClaimDeviceStatus: Before, On;
    DeploymentReplicaSetTerminatingReplicas: Before, Off;
    DynamicResourceAllocation: Never, Always;
    /// has no gate upstream: from 1.33 every request for Endpoints gets a warning.
    EndpointsDeprecation: Before, After;
    EnvFiles: Before, Never;
    HPAConfigurableTolerance: Before, Off;
    HPAScaleToZero: Off, Off;
    HostnameOverride: Before, Never;
    ImageVolume: Before, Off;
    InPlacePodVerticalScaling: Never, On;
    JobBackoffLimitPerIndex: Off, Always;
    JobManagedBy: Before, On;
    JobPodReplacementPolicy: Off, Always;
    JobSuccessPolicy: Before, Always;
    LoadBalancerIPMode: Before, Always;
    MatchLabelKeysInPodAffinity: Before, Always;
    MatchLabelKeysInPodTopologySpreadSelectorMerge: Before, On;
    MaxUnavailableStatefulSet: Off, Off;
    MultiCIDRServiceAllocator: Never, Always;
    MutableCSINodeAllocatableCount: Before, Never;
    PersistentVolumeLastPhaseTransitionTime: Off, After;
    PodCertificateRequest: Before, Never;
    /// has no gate upstream: from 1.33 pods have a generation.
    PodGeneration: Before, After;
    PodHostIPs: Off, After;
    PodLevelResources: Before, On;
    PodLifecycleSleepAction: Before, Always;
    PodObservedGenerationTracking: Before, On;
    PreferSameTrafficDistribution: Before, On;
    ProcMountType: Off, On;
    RecoverVolumeExpansionFailure: Off, Always;
    RecursiveReadOnlyMounts: Before, Always;
    RelaxedDNSSearchValidation: Before, Always;
    RelaxedEnvironmentVariableValidation: Before, Always;

    ResourceHealthStatus: Before, Never;
    SELinuxChangePolicy: Before, On;
    ServiceTrafficDistribution: Before, Always;
    SidecarContainers: Off, Always;
    /// has no gate upstream: from 1.29 and 1.30, fields that Services and CronJobs ignore are refused.
    StrictIgnoredFields: Before, After;
    SupplementalGroupsPolicy: Before, On;
    UserNamespacesSupport: Off, On;
    VolumeAttributesClass: Before, On;
    WatchList: Never, On;
}

/// The gates that no rule consults, with the values that each may be given.
const OTHER_GATES: &str = include_str!("other_gates.txt");

/// The release, and the gates that are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    release: Release,
    enabled: u64,
}

impl Default for Features {
    fn default() -> Self {
        Self::of(Release::default())
    }
}

impl Features {
    /// The release's defaults.
    pub fn of(release: Release) -> Self {
        let is_on = |states: &[State; 2]| {
            matches!(
                states[release as usize],
                State::On | State::Always | State::After
            )
        };
        let enabled = GATES
            .iter()
            .rev()
            .fold(0, |bits, (_, states)| bits << 1 | u64::from(is_on(states)));
        Self { release, enabled }
    }

    /// The release's defaults, changed by the `Name=true` settings of `--feature-gates`.
    pub fn parse(release: Release, settings: &[String]) -> Result<Self, String> {
        let mut features = Self::of(release);
        for switch in switches(settings) {
            let (name, on) = switch?;
            features.set(name.strip_prefix("kube:").unwrap_or(name), on)?;
        }
        Ok(features)
    }

    fn set(&mut self, name: &str, on: bool) -> Result<(), String> {
        let position = GATES.iter().position(|(known, _)| *known == name);
        let state = position.map_or_else(
            || other_state(name, self.release),
            |at| GATES[at].1[self.release as usize],
        );
        match (state, on) {
            (State::Before | State::After, _) => {
                return Err(format!(
                    "Kubernetes {} has no feature gate {name}",
                    self.release
                ));
            }
            (State::Always, false) => {
                return Err(format!(
                    "the feature gate {name} cannot be turned off in pintle"
                ));
            }
            (State::Never, true) => {
                return Err(format!(
                    "the feature gate {name} cannot be turned on: pintle lacks the feature"
                ));
            }
            _ => {}
        }
        if let Some(at) = position {
            self.enabled = self.enabled & !(1 << at) | u64::from(on) << at;
        }
        Ok(())
    }

    /// The release.
    pub fn release(self) -> Release {
        self.release
    }

    /// The name of each gate that rules consult and that the release has, and whether it is on.
    pub fn gates(self) -> impl Iterator<Item = (&'static str, bool)> {
        let is_named = move |states: &[State; 2]| {
            !matches!(states[self.release as usize], State::Before | State::After)
        };
        GATES
            .iter()
            .enumerate()
            .filter(move |(_, (_, states))| is_named(states))
            .map(move |(at, (name, _))| (*name, self.enabled >> at & 1 == 1))
    }

    /// Whether the gate is on.
    pub fn has(self, gate: Gate) -> bool {
        self.enabled >> gate as u32 & 1 == 1
    }
}

fn other_state(name: &str, release: Release) -> State {
    let mut rows = OTHER_GATES.lines().map(str::split_whitespace);
    match rows
        .find_map(|mut row| (row.next() == Some(name)).then(|| row.nth(release as usize)))
        .flatten()
    {
        Some("any") => State::On,
        Some("true") => State::Always,
        Some("false") => State::Never,
        _ => State::Before,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_applied_or_refused() {
        assert!(GATES.len() <= u64::BITS as usize);
        for (release, setting, image_volumes) in [
            (Release::V1_34, "ImageVolume=true", Some(true)),
            (Release::V1_34, "kube:NodeSwap=false", Some(false)),
            (Release::V1_34, "WatchList=true", Some(false)),
            (Release::V1_28, "CPUManager=true", Some(false)),
            (Release::V1_28, "ImageVolume=true", None),
            (Release::V1_34, "CBORServingAndStorage=true", None),
            (Release::V1_34, "SidecarContainers=false", None),
            (Release::V1_34, "ImageVolume=maybe", None),
            (Release::V1_34, "Imaginary=false", None),
        ] {
            let features = Features::parse(release, &[setting.to_owned()]);
            assert_eq!(
                features
                    .ok()
                    .map(|features| features.has(Gate::ImageVolume)),
                image_volumes,
                "{setting}"
            );
        }
    }
}
