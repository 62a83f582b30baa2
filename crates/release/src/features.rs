//! A release, and the gates that are on in it.

use std::ops::Range;

use crate::gates::{COUNT, Gate, Mark, RECORDS, Record, Stage};
use crate::release::{Release, parse_range};
use crate::switches::switches;

/// The release, and the gates that are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    release: Release,
    compatible_minor: u8,
    enabled: [u64; COUNT.div_ceil(64)],
}

/// A gate as the metrics show it.
#[derive(Clone, Copy, Debug)]
pub struct GateState {
    /// Its name.
    pub name: &'static str,
    /// `ALPHA`, `BETA`, `DEPRECATED`, or empty once it is generally available.
    pub stage: &'static str,
    /// Whether it is on.
    pub is_on: bool,
}

impl Default for Features {
    fn default() -> Self {
        Self::of(Release::default())
    }
}

impl Features {
    /// The release's defaults.
    pub fn of(release: Release) -> Self {
        let mut features = Self {
            release,
            compatible_minor: release.minor() - 1,
            enabled: Default::default(),
        };
        for record in &RECORDS {
            features.put(record.gate, record.is_on_by_default(release));
        }
        features
    }

    /// The release's defaults, changed by the `Name=true` settings of `--feature-gates`.
    pub fn parse(release: Release, settings: &[String]) -> Result<Self, String> {
        let mut wanted = [None; COUNT];
        let mut by_stage = Vec::new();
        for (name, is_on) in switches(settings)? {
            match name.strip_prefix("kube:").unwrap_or(name) {
                "AllAlpha" if is_on => {
                    return Err(
                        "AllAlpha cannot be turned on: pintle lacks most alpha features".into(),
                    );
                }
                "AllAlpha" => by_stage.push((Stage::Alpha, is_on)),
                "AllBeta" => by_stage.push((Stage::Beta, is_on)),
                name => {
                    let gate =
                        Gate::named(name).filter(|gate| gate.record().named_in(release).is_some());
                    let gate = gate.ok_or_else(|| {
                        format!("Kubernetes {release} has no feature gate {name}")
                    })?;
                    wanted[gate as usize] = Some(is_on);
                }
            }
        }
        let mut features = Self::of(release);
        for (record, wanted) in RECORDS.iter().zip(wanted) {
            let Some(step) = record.named_in(release) else {
                continue;
            };
            let with_its_stage = by_stage
                .iter()
                .rfind(|(stage, _)| *stage == step.stage)
                .map(|(_, is_on)| *is_on);
            if let Some(is_on) = wanted
                .or(with_its_stage)
                .filter(|is_on| *is_on != step.is_on)
            {
                check_change(record, step.stage, step.is_locked, is_on)?;
                features.put(record.gate, is_on);
            }
        }
        if features.has(Gate::GateDependencies) {
            features.check_needs()?;
        }
        Ok(features)
    }

    fn check_needs(self) -> Result<(), String> {
        let is_named = |gate: Gate| gate.record().named_in(self.release).is_some();
        for record in RECORDS
            .iter()
            .filter(|record| self.has(record.gate) && is_named(record.gate))
        {
            if let Some(missing) = record.needs.iter().find(|gate| {
                !self.has(**gate)
                    && is_named(**gate)
                    && !Self::of(self.release).lacks_beside(**gate, record.gate)
            }) {
                return Err(format!(
                    "{} is enabled, but depends on features that are disabled: [{}]",
                    record.name,
                    missing.name()
                ));
            }
        }
        Ok(())
    }

    /// Whether `user` is on without `needed`. Needs have no history, so one that a release's defaults break came later.
    fn lacks_beside(self, needed: Gate, user: Gate) -> bool {
        self.has(user) && !self.has(needed)
    }

    /// Takes `--min-compatibility-version`: the oldest release that must be able to read what this server stores.
    pub fn compatible_with(self, oldest: Release) -> Result<Self, String> {
        let allowed = self.release.minor().saturating_sub(3)..=self.release.minor();
        if !allowed.contains(&oldest.minor()) {
            return Err(format!(
                "{oldest} is not between 1.{} and {}",
                allowed.start(),
                self.release
            ));
        }
        Ok(Self {
            compatible_minor: oldest.minor(),
            ..self
        })
    }

    fn put(&mut self, gate: Gate, is_on: bool) {
        let (word, bit) = (&mut self.enabled[gate as usize / 64], gate as usize % 64);
        *word = *word & !(1 << bit) | u64::from(is_on) << bit;
    }

    /// The release.
    pub fn release(self) -> Release {
        self.release
    }

    /// The minor version of the oldest release that must be able to read what is stored: by default the one before.
    pub fn compatible_minor(self) -> u8 {
        self.compatible_minor
    }

    /// Whether the oldest compatible release is in a range such as `34..`.
    pub fn compatible_meets(&self, range: &str) -> bool {
        parse_range(range).is_some_and(|minors| minors.contains(&self.compatible_minor))
    }

    /// Whether the range has the release whose storage versions are used: the one after the oldest compatible.
    pub(crate) fn stores_as_in(self, minors: &Range<u8>) -> bool {
        minors.contains(&(self.compatible_minor + 1))
    }

    /// Whether the gate is on.
    #[inline]
    pub fn has(&self, gate: Gate) -> bool {
        self.enabled[gate as usize / 64] >> (gate as usize % 64) & 1 == 1
    }

    /// Every gate that the release has.
    pub fn states(self) -> impl Iterator<Item = GateState> {
        RECORDS.iter().filter_map(move |record| {
            let stage = match record.named_in(self.release)?.stage {
                Stage::Alpha => "ALPHA",
                Stage::Beta => "BETA",
                Stage::Deprecated => "DEPRECATED",
                _ => "",
            };
            Some(GateState {
                name: record.name,
                stage,
                is_on: self.has(record.gate),
            })
        })
    }

    /// The name of each gate that the release has, and whether it is on.
    pub fn gates(self) -> impl Iterator<Item = (&'static str, bool)> {
        self.states().map(|state| (state.name, state.is_on))
    }

    /// Whether all of these conditions hold, which commas separate: a range such as `35..` or `..32`, a gate, or `!` and a gate.
    ///
    /// # Panics
    ///
    /// If one is none of those. They come from the project's own data, all of which tests read.
    pub fn meets(&self, conditions: &str) -> bool {
        conditions.split(',').fold(true, |so_far, condition| {
            let name = condition.trim_start_matches('!');
            let holds = match (parse_range(condition), Gate::named(name)) {
                (Some(minors), _) => self.release.is_in(&minors),
                (_, Some(gate)) => self.has(gate) == (name == condition),
                _ => panic!("{condition:?} is neither a range of releases nor a gate"),
            };
            so_far && holds
        })
    }

    /// A line of data without the `@conditions` that it may end in, unless they are not [met](Self::meets).
    pub fn applicable<'a>(&self, line: &'a str) -> Option<&'a str> {
        match line.rsplit_once('@') {
            Some((rest, conditions)) => self.meets(conditions).then_some(rest.trim_end()),
            None => Some(line),
        }
    }

    /// The [applicable](Self::applicable) entries of a file: each a line, and the indented ones after it.
    pub fn entries(self, text: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
        let is_data = |line: &&str| !line.is_empty() && !line.starts_with('#');
        let mut lines = text.lines().filter(is_data).peekable();
        let all = std::iter::from_fn(move || {
            let header = lines.next()?;
            let below = std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' ')));
            Some((
                header,
                below
                    .filter_map(|line| self.applicable(line.trim()))
                    .collect(),
            ))
        });
        all.filter_map(move |(header, lines)| Some((self.applicable(header)?, lines)))
    }
}

/// Refuses a change of a gate's default that Kubernetes or pintle cannot make.
fn check_change(record: &Record, stage: Stage, is_locked: bool, is_on: bool) -> Result<(), String> {
    let why = match (record.mark, is_on) {
        (Mark::Inert, _) => return Ok(()),
        _ if is_locked => "it is locked in this release",
        (Mark::Lacking, true) => "pintle lacks the feature",
        (Mark::Asked, true) if stage == Stage::Alpha => "it is an alpha feature in this release",
        (Mark::Always, false) => "pintle always has the feature",
        _ => return Ok(()),
    };
    let direction = if is_on { "on" } else { "off" };
    Err(format!(
        "the feature gate {} cannot be turned {direction}: {why}",
        record.name
    ))
}
