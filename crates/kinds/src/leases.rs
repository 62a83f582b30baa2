//! `coordination.k8s.io`.

use pintle_api::coordination_v1::Lease;
use pintle_api::coordination_v1beta1::{LeaseCandidate, LeaseCandidateSpec};

use crate::formats::semver::{precedence, semantic_version};
use crate::prelude::*;

pub(crate) fn rows() -> Vec<Row> {
    let leases = Kind::<Lease>::namespaced("leases")
        .any_finalizers()
        .creates_on_update()
        .needs_version()
        .validate(|lease, errors| {
            errors.optional_within(lease.spec().lease_duration_seconds(), 1..=i64::MAX);
            errors.non_negative([lease.spec().lease_transitions()]);
            let strategy = lease.spec().strategy();
            strategy
                .present()
                .into_iter()
                .for_each(|strategy| validate_strategy(strategy, errors));
            if strategy.is_empty() && !lease.spec().preferred_holder().is_empty() {
                errors.forbidden(
                    lease.spec().preferred_holder(),
                    "may only be specified if `strategy` is defined",
                );
            }
        })
        .column("Holder", |lease| {
            lease.spec().holder_identity().get().into()
        })
        .age();
    let candidates = Kind::<LeaseCandidate>::namespaced("leasecandidates")
        .any_finalizers()
        .creates_on_update()
        .needs_version()
        .named(names::config_key)
        .validate(|candidate, errors| validate_candidate(candidate.spec(), errors))
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().lease_name(), old.spec().lease_name())
        })
        .selectable("spec.leaseName", |candidate| {
            candidate.spec().lease_name().get().into()
        })
        .column("LeaseName", |candidate| {
            candidate.spec().lease_name().into()
        })
        .column("BinaryVersion", |candidate| {
            candidate.spec().binary_version().into()
        })
        .column("EmulationVersion", |candidate| {
            candidate.spec().emulation_version().get().into()
        })
        .age();
    vec![leases.row(), candidates.row()]
}

const OLDEST_VERSION: &str = "OldestEmulationVersion";

/// Kubernetes' own strategy, or another's under a domain.
fn validate_strategy(strategy: Text<'_>, errors: &mut FieldErrors) {
    // Clients know these faults by a path that has `strategy` twice.
    let at = strategy.field_path().child("strategy");
    if strategy.contains('/') {
        errors.check_at(at, &strategy, names::qualified_name)
    } else {
        errors.one_of_at(at, &strategy, &[OLDEST_VERSION])
    }
}

fn validate_candidate(spec: LeaseCandidateSpec<'_>, errors: &mut FieldErrors) {
    let (binary, emulated) = (spec.binary_version(), spec.emulation_version());
    errors.require(spec.lease_name());
    errors.check_required(binary, semantic_version);
    errors.check_filled(emulated, semantic_version);
    let valid = |version: Text<'_>| {
        if semantic_version(&version).is_ok() {
            version.to_string()
        } else {
            "0.0.0".into()
        }
    };
    let is_older = precedence(&valid(binary)) < precedence(&valid(emulated));
    errors.refuse_if(
        !binary.is_empty() && is_older,
        binary,
        "must be greater than or equal to `emulationVersion`",
    );
    if errors.require(spec.strategy()) {
        validate_strategy(spec.strategy(), errors);
    }
    if spec.strategy() == OLDEST_VERSION && valid(emulated) == "0.0.0" {
        errors.required(
            emulated,
            "must be specified when `strategy` is 'OldestEmulationVersion'",
        );
    }
}
