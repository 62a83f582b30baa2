//! The gates and their histories, which `data/gates.txt` explains.

use crate::release::Release;

include!(concat!(env!("OUT_DIR"), "/gates.rs"));

/// What pintle has of a gate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mark {
    Asked,
    AskedAlpha,
    Always,
    Lacking,
    Inert,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    Alpha,
    Beta,
    Ga,
    Deprecated,
    Gone,
    /// A change that never had a gate.
    Ungated,
}

/// What a gate is from one release on.
pub(crate) struct Step {
    minor: u8,
    pub stage: Stage,
    pub is_on: bool,
    pub is_locked: bool,
}

pub(crate) struct Record {
    pub gate: Gate,
    pub name: &'static str,
    pub mark: Mark,
    history: &'static [Step],
    pub needs: &'static [Gate],
}

impl Record {
    /// The steps up to a release, latest first.
    fn past(&self, release: Release) -> impl Iterator<Item = &Step> {
        self.history
            .iter()
            .rev()
            .filter(move |step| step.minor <= release.minor())
    }

    /// What the gate is in a release whose flag knows it.
    pub fn named_in(&self, release: Release) -> Option<&Step> {
        self.past(release)
            .next()
            .filter(|step| !matches!(step.stage, Stage::Gone | Stage::Ungated))
    }

    pub fn is_on_by_default(&self, release: Release) -> bool {
        self.past(release)
            .find(|step| step.stage != Stage::Gone)
            .is_some_and(|step| step.is_on)
    }
}

impl Gate {
    /// The gate of this name.
    pub fn named(name: &str) -> Option<Gate> {
        let found = RECORDS.binary_search_by_key(&name, |record| record.name);
        found.ok().map(|position| RECORDS[position].gate)
    }

    /// Its name in `--feature-gates`.
    pub fn name(self) -> &'static str {
        self.record().name
    }

    pub(crate) fn record(self) -> &'static Record {
        &RECORDS[self as usize]
    }
}
