//! Whether a pod and a node suit each other, whatever else is on the node.

use pintle_value::Value;

pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(crate) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn meets(requirement: &Value, found: Option<&str>) -> bool {
    let is_listed =
        || found.is_some_and(|found| requirement["values"].texts().any(|it| it == found));
    let numbers = || {
        found?
            .parse::<i64>()
            .ok()
            .zip(requirement["values"][0].text().parse::<i64>().ok())
    };
    match requirement["operator"].text() {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => found.is_some(),
        "DoesNotExist" => found.is_none(),
        "Gt" => numbers().is_some_and(|(found, bound)| found > bound),
        "Lt" => numbers().is_some_and(|(found, bound)| found < bound),
        _ => false,
    }
}

/// An empty term matches nothing.
pub(crate) fn matches_term(term: &Value, node: &Value) -> bool {
    let (labels, fields) = (
        term["matchExpressions"].items(),
        term["matchFields"].items(),
    );
    !(labels.is_empty() && fields.is_empty())
        && labels
            .iter()
            .all(|it| meets(it, node.label(it["key"].text())))
        && fields.iter().all(|it| meets(it, Some(node.name())))
}

/// Whether a NodeSelector, if there is one, selects a node.
pub(crate) fn matches_terms(selector: &Value, node: &Value) -> bool {
    selector.is_null()
        || selector["nodeSelectorTerms"]
            .items()
            .iter()
            .any(|term| matches_term(term, node))
}

/// Whether a pod's node selector and required node affinity allow a node.
pub(crate) fn suits(spec: &Value, node: &Value) -> bool {
    let mut selector = spec["nodeSelector"].fields().iter();
    selector.all(|(key, value)| node.label(key) == Some(value.text()))
        && matches_terms(&spec["affinity"]["nodeAffinity"][REQUIRED], node)
}

pub(crate) fn toleration_for<'a>(spec: &'a Value, taint: &Value) -> Option<&'a Value> {
    spec["tolerations"].items().iter().find(|toleration| {
        let agrees = |field: &str| toleration[field].is_zero() || toleration[field] == taint[field];
        agrees("effect")
            && agrees("key")
            && (toleration["operator"] == "Exists"
                || toleration["value"].text() == taint["value"].text())
    })
}

/// The node's taints with one of these effects that the pod does not tolerate.
pub(crate) fn untolerated<'a>(
    spec: &'a Value,
    node: &'a Value,
    effects: &'a [&str],
) -> impl Iterator<Item = &'a Value> {
    let taints = node["spec"]["taints"].items().iter();
    taints.filter(move |taint| {
        effects.contains(&taint["effect"].text()) && toleration_for(spec, taint).is_none()
    })
}

pub(crate) fn is_tolerated(spec: &Value, node: &Value, effects: &[&str]) -> bool {
    untolerated(spec, node, effects).next().is_none()
}

#[cfg(test)]
mod tests {
    use pintle_value::value;

    use super::*;

    #[test]
    fn terms() {
        let node = value!({"metadata": {"name": "n", "labels": {"cores": "8"}}});
        for (operator, key, values, expected) in [
            ("In", "cores", value!(["4", "8"]), true),
            ("NotIn", "absent", value!(["4"]), true),
            ("Exists", "absent", value!([]), false),
            ("DoesNotExist", "absent", value!([]), true),
            ("Gt", "cores", value!(["7"]), true),
            ("Lt", "cores", value!(["8"]), false),
            ("Gt", "absent", value!(["7"]), false),
        ] {
            let term = value!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
            assert_eq!(matches_term(&term, &node), expected, "{term}");
        }
        assert!(!matches_term(&value!({}), &node));
    }
}
