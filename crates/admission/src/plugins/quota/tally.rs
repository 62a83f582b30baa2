//! What a quota's namespace uses, counted from the objects that are there.

use pintle_api::View;
use pintle_api::core_v1::ResourceQuota;
use pintle_registry::Table;
use pintle_value::{Status, Value};

use super::devices;
use super::usage::{Usage, count, covers, is_measured, usage_of};

/// Whether a table's objects can count towards one of a quota's limits.
pub fn is_counted_by(table: &Table, quota: &Value) -> bool {
    let (row, limits) = (table.resource(), quota["spec"]["hard"].fields());
    row.is_namespaced
        && limits
            .keys()
            .any(|limit| is_measured(row.group_resource(), limit))
}

/// The `status.used` of a quota. A limit that none of the tables counts towards has no entry.
pub fn quota_usage(quota: &Value, tables: &[Table]) -> Result<Value, Status> {
    let mut used = Usage::new();
    for table in tables.iter().filter(|table| is_counted_by(table, quota)) {
        let resource = table.resource().group_resource();
        let limits = quota["spec"]["hard"].fields().keys();
        for limit in limits.filter(|limit| is_measured(resource, limit)) {
            used.entry(limit.into()).or_insert(count(0));
        }
        for stored in table.snapshot().in_namespace(quota.namespace()) {
            let object = table.decode(stored)?;
            if !covers(ResourceQuota::new(quota), resource, &object) {
                continue;
            }
            let mut usage = usage_of(resource, &object);
            if resource.resource == "resourceclaims" && resource.group == "resource.k8s.io" {
                let claim = table
                    .resource()
                    .rules
                    .convert(object, "resource.k8s.io/v1")?;
                usage.extend(devices::by_class(&claim));
            }
            for (name, amount) in usage {
                used.entry(name).and_modify(|total| *total += amount);
            }
        }
    }
    let entries = used
        .into_iter()
        .map(|(name, total)| (name, total.to_string()));
    Ok(Value::Object(entries.collect()))
}
