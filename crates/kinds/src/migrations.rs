//! StorageVersionMigrations, which the controller manager carries out.

use pintle_api::storagemigration_v1beta1::StorageVersionMigration;
use pintle_resource::meta::validate_conditions;

use crate::prelude::*;

pub(crate) fn rows() -> Vec<Row> {
    let migrations = Kind::<StorageVersionMigration>::cluster("storageversionmigrations")
        .needs_version()
        .validate(|migration, errors| {
            errors.check_required(migration.spec().resource().resource(), names::dns1035_label);
            errors.check_filled(migration.spec().resource().group(), names::dns_subdomain);
        })
        .validate_update(|new, old, errors| errors.immutable(new.spec(), old.spec()))
        .status_keeping(&["spec", "metadata"])
        .validate_update(validate_progress)
        .column("Name", |migration| migration.metadata().name().into())
        .column("Resource", |migration| {
            let resource = migration.spec().resource();
            pintle_value::GroupResource::new(&resource.group(), &resource.resource())
                .to_string()
                .into()
        })
        .column("Status", |migration| {
            let phases = phases(migration)
                .filter(|phase| matches!(*phase, "Running" | "Failed" | "Succeeded"));
            phases.last().unwrap_or("Unknown").into()
        });
    vec![migrations.row()]
}

fn phases(migration: StorageVersionMigration<'_>) -> impl Iterator<Item = &str> {
    let holding = migration
        .status()
        .conditions()
        .iter()
        .filter(|condition| condition.status() == "True");
    holding.map(|condition| condition.r#type().get())
}

fn validate_progress(
    new: StorageVersionMigration<'_>,
    old: StorageVersionMigration<'_>,
    errors: &mut FieldErrors,
) {
    let (version, conditions) = (new.status().resource_version(), new.status().conditions());
    errors.refuse_if(
        version.starts_with('0') || !version.bytes().all(|byte| byte.is_ascii_digit()),
        version,
        "must be a resource version",
    );
    if old.status().resource_version().is_set() {
        errors.immutable(version, old.status().resource_version());
    }
    validate_conditions(conditions, errors);
    let ends =
        |migration| ["Succeeded", "Failed"].map(|end| phases(migration).any(|phase| phase == end));
    let is_undone = ends(old)
        .into_iter()
        .zip(ends(new))
        .any(|(was, is)| was && !is);
    errors.refuse_if(
        ends(new) == [true, true] || is_undone,
        conditions,
        "a migration succeeds or fails, and then stays so",
    );
}
