//! `coordination.k8s.io`.

use pintle_api::coordination_v1::Lease;

use crate::prelude::*;

pub(crate) fn rows() -> Vec<Row> {
    let leases = Kind::<Lease>::namespaced("leases")
        .any_finalizers()
        .creates_on_update()
        .needs_version()
        .validate(|lease, errors| {
            errors.optional_within(lease.spec().lease_duration_seconds(), 1..=i64::MAX);
            errors.non_negative([lease.spec().lease_transitions()]);
        })
        .column("Holder", |lease| {
            lease.spec().holder_identity().get().into()
        })
        .age();
    vec![leases.row()]
}
