//! Coordinated leader election: gives each Lease to the best of the LeaseCandidates that answer.
//!
//! Every server runs it. They come to the same result, and each write is conditional on what it was decided from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_pipeline::Writer;
use pintle_registry::{Revision, Table};
use pintle_value::time::Time;
use pintle_value::{Status, Str, Value, value};

use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};
use crate::setup::Setup;

const GROUP: &str = "coordination.k8s.io";
const OLDEST: &str = "OldestEmulationVersion";
/// How long candidates have to answer a ping, a new holder has to renew, and a Lease goes unexamined.
const ROUND_SECONDS: i64 = 5;
/// A candidate that has not been renewed for this long is deleted. It is pinged after half of it.
const CANDIDACY_SECONDS: i64 = 1800;

/// Does nothing unless LeaseCandidates are served.
pub fn install(setup: &mut Setup) -> Result<(), Status> {
    let registry = setup.registry();
    if let Some(candidates) = registry.find(GROUP, "leasecandidates") {
        let elections = Elections {
            candidates,
            leases: registry.table(GROUP, "leases")?,
            writer: setup.writer.clone(),
            contested: Mutex::default(),
        };
        setup.run(Arc::new(elections), Queue::default());
    }
    Ok(())
}

/// The namespace and the name of a Lease.
type Office = (Str, Str);

struct Elections {
    candidates: Table,
    leases: Table,
    writer: Writer,
    /// The Leases that have candidates, each with the revision at which it was last seen.
    contested: Mutex<BTreeMap<Office, Option<Revision>>>,
}

fn time(object: &Value, field: &str) -> Option<Time> {
    Time::parse(object["spec"][field].text()).ok()
}

/// Whether a time in the spec is less than `seconds` ago.
fn is_within(object: &Value, field: &str, seconds: i64) -> bool {
    time(object, field).is_some_and(|then| then.add_seconds(seconds) > Time::now())
}

fn version(candidate: &Value, field: &str) -> Option<Vec<u64>> {
    let core = candidate["spec"][field].text().split(['-', '+']).next()?;
    core.split('.').map(|number| number.parse().ok()).collect()
}

/// The strategy of the candidates with the newest binary, if they agree.
fn strategy(candidates: &[Value]) -> Result<&str, Status> {
    let newest = candidates
        .iter()
        .map(|it| version(it, "binaryVersion"))
        .max();
    let deciding = candidates
        .iter()
        .filter(|it| Some(version(it, "binaryVersion")) == newest);
    let mut strategies = BTreeSet::from_iter(deciding.map(|it| it["spec"]["strategy"].text()));
    let only = strategies.pop_first().filter(|_| strategies.is_empty());
    only.ok_or_else(|| {
        Status::internal("no candidate answers, or the newest disagree on the strategy")
    })
}

/// The name of the winner, unless the strategy is a third party's.
fn winner(candidates: &[Value]) -> Result<Option<&str>, Status> {
    let rank = |it: &Value| {
        let created = Time::parse(it.metadata()["creationTimestamp"].text()).ok();
        Some((
            version(it, "emulationVersion")?,
            version(it, "binaryVersion")?,
            created,
        ))
    };
    let best = candidates
        .iter()
        .filter_map(|it| Some((rank(it)?, it.name())))
        .min();
    let is_ours = strategy(candidates)? == OLDEST;
    Ok(best.map(|(_, name)| name).filter(|_| is_ours))
}

fn is_vacant(lease: &Value) -> bool {
    let seconds = lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or(0);
    lease["spec"]["holderIdentity"].is_zero() || !is_within(lease, "renewTime", seconds)
}

impl Elections {
    /// Asks the candidates to show that they are there. Returns whether all have, or have had their time.
    async fn poll(&self, candidates: &[Value]) -> Result<bool, Status> {
        let mut is_over = true;
        for candidate in candidates {
            let has_answered = time(candidate, "renewTime") >= time(candidate, "pingTime");
            if is_within(candidate, "pingTime", ROUND_SECONDS) {
                is_over &= has_answered;
            } else if has_answered && !is_within(candidate, "renewTime", ROUND_SECONDS) {
                is_over = false;
                let ping = |candidate: &mut Value| {
                    candidate
                        .at("spec")
                        .set("pingTime", Time::now().to_rfc3339_micro());
                    Ok(())
                };
                unless_gone(
                    self.writer
                        .edit(&self.candidates, candidate.metadata(), "", ping)
                        .await,
                )?;
            }
        }
        Ok(is_over)
    }

    async fn appoint(&self, (namespace, name): &Office, present: &[Value]) -> Result<(), Status> {
        let (strategy, winner) = (strategy(present)?, winner(present)?);
        let term = |spec: &mut Value| {
            spec.set_or_remove("holderIdentity", winner);
            spec.set("leaseDurationSeconds", ROUND_SECONDS);
            spec.set("renewTime", Time::now().to_rfc3339_micro());
        };
        let Some(lease) = self.leases.get(namespace, name)? else {
            let mut lease = value!({"metadata": {"namespace": namespace, "name": name}, "spec": {"strategy": strategy}});
            term(lease.at("spec"));
            return self.writer.create(&self.leases, lease).await.map(drop);
        };
        let hand_over = |lease: &mut Value| {
            let is_vacant = is_vacant(lease);
            let spec = lease.at("spec");
            spec.set("strategy", strategy);
            match winner.filter(|winner| spec["holderIdentity"] != *winner) {
                Some(_) if is_vacant => {
                    spec.remove("preferredHolder");
                    spec.remove("acquireTime");
                    term(spec);
                }
                // The holder sees this, and steps down.
                Some(winner) => spec.set("preferredHolder", winner),
                None => {}
            }
            Ok(())
        };
        self.writer
            .edit(&self.leases, lease.metadata(), "", hand_over)
            .await
    }
}

impl Controller for Elections {
    type Key = Office;

    fn sources(&self) -> Vec<Source<Office>> {
        vec![
            Source::Table(self.candidates.clone()),
            Source::Table(self.leases.clone()),
        ]
    }

    fn observe(&self, wake: Wake<'_>, queue: &Queue<Office>) {
        let mut contested = self.contested.lock();
        if !matches!(wake, Wake::Table(table) if table.resource().plural == "leases") {
            let candidates = self.candidates.consult_all("").unwrap_or_default();
            let office =
                |it: &Value| (it.namespace().into(), it["spec"]["leaseName"].text().into());
            // No revision is this, so each is examined.
            *contested = candidates
                .iter()
                .map(|it| (office(it), Some(Revision::MAX)))
                .collect();
        }
        for (office, seen) in contested.iter_mut() {
            let revision = self
                .leases
                .stored(&office.0, &office.1)
                .map(|lease| lease.revision());
            if std::mem::replace(seen, revision) != revision {
                queue.add(office.clone());
            }
        }
    }

    async fn reconcile(&self, office: &Office, queue: &Queue<Office>) -> Result<(), Status> {
        let mut candidates = self.candidates.consult_all(&office.0)?;
        candidates.retain(|it| it["spec"]["leaseName"] == office.1.as_str());
        if candidates.is_empty() {
            return Ok(());
        }
        queue.add_after(
            office.clone(),
            Duration::from_secs(ROUND_SECONDS.unsigned_abs()),
        );
        let expired = Vec::from_iter(
            candidates.extract_if(.., |it| !is_within(it, "renewTime", CANDIDACY_SECONDS)),
        );
        // One that was made with an old time gets as long as any to be renewed.
        let is_abandoned = |it: &&Value| {
            let made = Time::parse(it.metadata()["creationTimestamp"].text());
            time(it, "renewTime").is_some()
                && made.is_ok_and(|made| made.add_seconds(CANDIDACY_SECONDS) < Time::now())
        };
        for candidate in expired.iter().filter(is_abandoned) {
            let unrenewed =
                value!({"preconditions": {"resourceVersion": candidate.resource_version()}});
            unless_gone(
                self.writer
                    .delete(&self.candidates, candidate.metadata(), unrenewed)
                    .await,
            )?;
        }
        let lease = self.leases.get(&office.0, &office.1)?.unwrap_or_default();
        let is_due = !candidates.is_empty()
            && (is_vacant(&lease)
                || candidates
                    .iter()
                    .any(|it| !is_within(it, "renewTime", CANDIDACY_SECONDS / 2))
                || winner(&candidates)?
                    .is_some_and(|winner| lease["spec"]["holderIdentity"] != winner));
        if !is_due || !self.poll(&candidates).await? {
            return Ok(());
        }
        candidates.retain(|it| is_within(it, "renewTime", ROUND_SECONDS));
        if candidates.is_empty() {
            Ok(())
        } else {
            self.appoint(office, &candidates).await
        }
    }

    fn describe(&self, (namespace, name): &Office) -> String {
        format!("elect a holder of the Lease {namespace}/{name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(name: &str, binary: &str, emulation: &str, strategy: &str) -> Value {
        value!({"metadata": {"name": name}, "spec": {"binaryVersion": binary, "emulationVersion": emulation, "strategy": strategy}})
    }

    #[test]
    fn the_oldest_wins_if_the_newest_say_so() {
        let mut candidates = vec![
            candidate("new", "1.34.0", "1.34.0", OLDEST),
            candidate("emulating", "1.34.0", "1.9.0", OLDEST),
            candidate("old", "1.33.2", "1.33.0", "example.com/other"),
        ];
        assert_eq!(winner(&candidates).unwrap(), Some("emulating"));
        candidates.push(candidate("rival", "1.34.0", "1.34.0", "example.com/other"));
        assert!(winner(&candidates).is_err());
        candidates.push(candidate("newest", "1.35.0", "1.35.0", "example.com/other"));
        assert_eq!(winner(&candidates).unwrap(), None);
    }
}
