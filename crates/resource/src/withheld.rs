//! The fields that a server withholds: those that its release lacks, and those whose gate is off.
//!
//! The facts mark both. A write loses them, unless the stored object already uses them: what was
//! written under another release or with other gates must survive an update.

use std::collections::HashMap;

use pintle_release::{Features, Gate};
use pintle_schema::{Field, Schema, Shape, Struct};
use pintle_value::{FieldId, Value};

/// The ways from a built-in type to its withheld fields, so that nothing else of an object is looked at.
pub struct Withheld {
    /// For each struct, the fields worth a look. The type itself comes first.
    nodes: Vec<Vec<Edge>>,
}

struct Edge {
    name: &'static str,
    id: FieldId,
    target: Target,
}

#[derive(Clone, Copy)]
enum Target {
    Dropped(Reason),
    /// A struct or a list of them, by its position among the nodes.
    Into(usize),
    /// A map of structs.
    IntoEach(usize),
}

/// Fields with the same reason stay or go together.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Gate(Gate),
    /// The release lacks the field of this name.
    Release(&'static str),
}

impl Withheld {
    /// The fields that the release lacks.
    pub fn unreleased(schema: &'static Schema, features: Features) -> Self {
        Self::plan(schema, &|field| unreleased(field, features))
    }

    /// Those, and the fields of gates that are off.
    pub fn all(schema: &'static Schema, features: Features) -> Self {
        Self::plan(schema, &|field| {
            let mut gates = field.gates.split(',').filter_map(Gate::named);
            gates
                .find(|gate| !features.has(*gate))
                .map(Reason::Gate)
                .or_else(|| unreleased(field, features))
        })
    }

    fn plan(schema: &'static Schema, reason_of: &dyn Fn(&'static Field) -> Option<Reason>) -> Self {
        let mut structs: Vec<&'static Struct> = schema.as_struct().into_iter().collect();
        let mut positions = HashMap::new();
        let mut nodes: Vec<Vec<Edge>> = Vec::new();
        while let Some(declared) = structs.get(nodes.len()).copied() {
            let edges = declared.fields.iter().filter_map(|field| {
                let mut position_of = |inner: &'static Schema| {
                    let inner = inner.items().unwrap_or(inner).as_struct()?;
                    // A choice stands for its first field, which is a schema or a list of them.
                    let inner = if inner.is_choice {
                        inner.field("schema")?.schema.as_struct()?
                    } else {
                        inner
                    };
                    Some(*positions.entry(inner.name).or_insert_with(|| {
                        structs.push(inner);
                        structs.len() - 1
                    }))
                };
                let target = match (reason_of(field), &field.schema.shape) {
                    (Some(reason), _) => Target::Dropped(reason),
                    (_, Shape::Dict(dict)) => Target::IntoEach(position_of(&dict.values)?),
                    _ => Target::Into(position_of(&field.schema)?),
                };
                Some(Edge {
                    name: field.name.as_str(),
                    id: declared.find(&field.name)?.id,
                    target,
                })
            });
            let edges = edges.collect();
            nodes.push(edges);
        }
        prune(&mut nodes);
        Self { nodes }
    }

    /// Removes the withheld fields that `old` does not use, and returns their paths.
    pub fn remove(&self, object: &mut Value, old: &Value) -> Vec<String> {
        let (mut unwanted, mut in_use, mut paths) = (Vec::new(), Vec::new(), Vec::new());
        self.find(0, object, &mut unwanted);
        if !unwanted.is_empty() {
            self.find(0, old, &mut in_use);
            unwanted.retain(|reason| !in_use.contains(reason));
        }
        if !unwanted.is_empty() {
            self.remove_under(0, object, "", &unwanted, &mut paths);
        }
        paths
    }

    fn find(&self, node: usize, value: &Value, reasons: &mut Vec<Reason>) {
        if let Value::Array(items) = value {
            return items.iter().for_each(|item| self.find(node, item, reasons));
        }
        for edge in self.nodes.get(node).into_iter().flatten() {
            match (edge.target, value.field_by(edge.name, edge.id)) {
                (_, Value::Null) => {}
                (Target::Dropped(reason), _) if reasons.contains(&reason) => {}
                (Target::Dropped(reason), _) => reasons.push(reason),
                (Target::Into(next), child) => self.find(next, child, reasons),
                (Target::IntoEach(next), map) => map
                    .fields()
                    .iter()
                    .for_each(|(_, entry)| self.find(next, entry, reasons)),
            }
        }
    }

    fn remove_under(
        &self,
        node: usize,
        value: &mut Value,
        path: &str,
        unwanted: &[Reason],
        paths: &mut Vec<String>,
    ) {
        if let Some(items) = value.as_array_mut() {
            for (position, item) in items.iter_mut().enumerate() {
                self.remove_under(node, item, &format!("{path}[{position}]"), unwanted, paths);
            }
            return;
        }
        for edge in &self.nodes[node] {
            let Some(child) = value.get_mut(edge.name) else {
                continue;
            };
            let path = format!(
                "{path}{}{}",
                if path.is_empty() { "" } else { "." },
                edge.name
            );
            match (edge.target, child) {
                (Target::Dropped(reason), _) if unwanted.contains(&reason) => {
                    value.remove(edge.name);
                    paths.push(path);
                }
                (Target::Into(next), child) => {
                    self.remove_under(next, child, &path, unwanted, paths)
                }
                (Target::IntoEach(next), Value::Object(map)) => {
                    for (key, entry) in map.iter_mut() {
                        self.remove_under(next, entry, &format!("{path}.{key}"), unwanted, paths);
                    }
                }
                _ => {}
            }
        }
    }
}

fn unreleased(field: &'static Field, features: Features) -> Option<Reason> {
    (!features.release().is_in(&field.releases)).then_some(Reason::Release(field.name.as_str()))
}

/// Keeps only the edges that lead to a withheld field.
fn prune(nodes: &mut [Vec<Edge>]) {
    let is_worthwhile = |edge: &Edge, leads: &[bool]| match edge.target {
        Target::Dropped(_) => true,
        Target::Into(next) | Target::IntoEach(next) => leads[next],
    };
    let mut leads = vec![false; nodes.len()];
    loop {
        let found: Vec<bool> = nodes
            .iter()
            .map(|edges| edges.iter().any(|edge| is_worthwhile(edge, &leads)))
            .collect();
        if found == leads {
            break;
        }
        leads = found;
    }
    for edges in nodes {
        edges.retain(|edge| is_worthwhile(edge, &leads));
        edges.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use pintle_release::Release;
    use pintle_value::{NULL, value};

    use super::*;

    fn features(minor: u8) -> Features {
        Features::of(Release::from_minor(minor).unwrap())
    }

    #[test]
    fn every_mark_names_a_gate() {
        let structs = pintle_api::types()
            .iter()
            .filter_map(|declared| declared.schema.as_struct());
        for field in structs
            .flat_map(|declared| declared.fields.iter())
            .filter(|field| !field.gates.is_empty())
        {
            assert!(
                field
                    .gates
                    .split(',')
                    .all(|name| Gate::named(name).is_some()),
                "{}",
                field.gates
            );
        }
    }

    #[test]
    fn fields_go_unless_the_stored_object_uses_them() {
        let schema = pintle_api::schema_of("v1", "Pod").unwrap();
        let pod = value!({"spec": {"hostnameOverride": "a", "containers": [{}, {"restartPolicyRules": [{}]}]}});
        let removed = |withheld: Withheld, old| withheld.remove(&mut pod.clone(), old);
        let both = [
            "spec.containers[1].restartPolicyRules",
            "spec.hostnameOverride",
        ];
        assert_eq!(
            removed(Withheld::unreleased(schema, features(33)), &NULL),
            both
        );
        assert_eq!(
            removed(Withheld::unreleased(schema, features(34)), &NULL),
            [""; 0]
        );
        assert_eq!(removed(Withheld::all(schema, features(34)), &NULL), both);
        assert_eq!(removed(Withheld::all(schema, features(35)), &NULL), [""; 0]);
        let old = value!({"spec": {"initContainers": [{"restartPolicyRules": [{}]}]}});
        assert_eq!(
            removed(Withheld::unreleased(schema, features(28)), &old),
            both[1..]
        );
    }

    #[test]
    fn types_that_hold_themselves_are_followed() {
        let schema = pintle_api::schema_of("apiextensions.k8s.io/v1", "JSONSchemaProps").unwrap();
        let mut node = value!({"properties": {"a": {"items": {"x-kubernetes-validations": [{"optionalOldSelf": true}]}}}});
        assert_eq!(
            Withheld::unreleased(schema, features(28)).remove(&mut node, &NULL),
            ["properties.a.items.x-kubernetes-validations[0].optionalOldSelf"]
        );
    }
}
