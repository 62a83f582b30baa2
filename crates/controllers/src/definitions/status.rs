//! Gives CRDs their names and conditions.

use std::sync::Arc;

use pintle_crd::{condition, settled_status};
use pintle_directory::CatchUp;
use pintle_pipeline::Writer;
use pintle_value::{Status, Str, Value};

use super::in_force::InForce;
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};

/// A key is a group: its CRDs get their names one at a time, so that no two get the same.
pub(super) struct Statuses {
    in_force: Arc<InForce>,
    writer: Writer,
}

impl Statuses {
    pub fn new(in_force: Arc<InForce>, writer: Writer) -> Statuses {
        Statuses { in_force, writer }
    }
}

/// Whether a CRD's status is right. Its rivals are looked at only if it wants a name that it does not hold.
fn is_settled(crd: &Value, rivals: impl FnOnce() -> Vec<Value>) -> bool {
    let status = &crd["status"];
    let holds_all = condition(status, "NamesAccepted")["status"] == "True"
        && status["acceptedNames"] == crd["spec"]["names"];
    settled_status(crd, &if holds_all { Vec::new() } else { rivals() }) == *status
}

impl Controller for Statuses {
    type Key = Str;

    fn sources(&self) -> Vec<Source<Str>> {
        vec![Source::Table(self.in_force.table.clone())]
    }

    /// Other servers may write the table too. Whatever has changed is added as it is taken in.
    fn observe(&self, _: Wake<'_>, _: &Queue<Str>) {
        self.in_force.catch_up();
    }

    async fn reconcile(&self, group: &Str, _: &Queue<Str>) -> Result<(), Status> {
        let mut outcome = Ok(());
        for crd in self.in_force.outlines(group) {
            let rivals = || {
                let others = self
                    .in_force
                    .outlines(group)
                    .into_iter()
                    .filter(|other| other.name() != crd.name());
                others
                    .map(|other| other["status"]["acceptedNames"].clone())
                    .collect::<Vec<_>>()
            };
            if !is_settled(&crd, rivals) {
                let taken = rivals();
                let settle = |crd: &mut Value| {
                    crd.set("status", settled_status(crd, &taken));
                    Ok(())
                };
                let written = self
                    .writer
                    .edit(&self.in_force.table, crd.metadata(), "status", settle)
                    .await;
                outcome = outcome.and(unless_gone(written));
            }
        }
        outcome
    }

    fn describe(&self, group: &Str) -> String {
        format!("update the status of a CRD of {group}")
    }
}
