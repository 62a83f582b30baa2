//! Fills each aggregating ClusterRole, such as `admin`, with the rules of those that it selects.

use std::collections::HashSet;

use pintle_pipeline::Writer;
use pintle_registry::{Registry, Table};
use pintle_value::selector::LabelSelector;
use pintle_value::{Status, Value};

/// How many roles may select each other in a chain for one call to settle them: `admin` has `edit`, which has `view`.
const PASSES: usize = 3;

pub(super) async fn aggregate(server: &Writer) -> Result<(), Status> {
    let (writer, roles) = (
        server.as_controller("clusterrole-aggregation-controller"),
        outdated(server.registry())?,
    );
    let table = server
        .registry()
        .table(pintle_auth::RBAC_GROUP, "clusterroles")?;
    let edits = Vec::from_iter(roles.iter().map(|role| {
        writer.edit(&table, role.metadata(), "", |object| {
            object.copy_field("rules", role);
            Ok(())
        })
    }));
    futures_util::future::join_all(edits)
        .await
        .into_iter()
        .collect()
}

/// The roles that lack some rules or have too many, each as it should be.
pub(super) fn outdated(registry: &Registry) -> Result<Vec<Value>, Status> {
    let table = registry.table(pintle_auth::RBAC_GROUP, "clusterroles")?;
    let stored = concerned(&table)?;
    let mut roles = stored.clone();
    for at in (0..PASSES)
        .flat_map(|_| 0..stored.len())
        .filter(|at| !stored[*at]["aggregationRule"].is_null())
    {
        let rules = selected_rules(&roles[at], &roles);
        roles[at].set("rules", rules);
    }
    // Only another set of rules is a reason to write, so that roles which select each other come to rest.
    let spelt = |role: &Value| {
        role["rules"]
            .items()
            .iter()
            .map(Value::to_string)
            .collect::<HashSet<_>>()
    };
    let changed = roles
        .iter()
        .zip(&stored)
        .filter(|(role, old)| !role.is_same(old) && spelt(role) != spelt(old));
    Ok(changed.map(|(role, _)| role.clone()).collect())
}

/// The roles that aggregate, and those that they select. Most do neither, and are not decoded.
fn concerned(table: &Table) -> Result<Vec<Value>, Status> {
    let snapshot = table.snapshot();
    let rules: Vec<Value> = snapshot
        .iter()
        .map(|role| table.decode_field(role, &["aggregationRule"]))
        .collect::<Result<_, _>>()?;
    let all_selectors: Vec<_> = rules.iter().flat_map(selectors).collect();
    let kept = snapshot.iter().zip(&rules).filter(|(role, rule)| {
        let attributes = table.collection().selectable(role);
        let selects = |selector: &LabelSelector| selector.matches(|key| attributes.label(key));
        !rule.is_null() || all_selectors.iter().any(selects)
    });
    kept.map(|(role, _)| table.decode(role)).collect()
}

fn selectors(rule: &Value) -> impl Iterator<Item = LabelSelector> {
    let stated = rule["clusterRoleSelectors"].items().iter();
    stated.filter_map(|selector| LabelSelector::from_value(selector).ok())
}

fn selected_rules(aggregate: &Value, roles: &[Value]) -> Value {
    let selected = selectors(&aggregate["aggregationRule"]).flat_map(|selector| {
        roles.iter().filter(move |role| {
            role.name() != aggregate.name() && selector.matches_labels(&role.metadata()["labels"])
        })
    });
    let mut seen = HashSet::new();
    selected
        .flat_map(|role| role["rules"].items())
        .filter(|rule| seen.insert(rule.to_string()))
        .collect()
}
