//! From a request's selectors to the store's selection.

use std::sync::Arc;

use pintle_resource::Resource;
use pintle_store::{ComputedField, FieldSet, Object, Selectable, Selection};
use pintle_value::selector::{FieldSelector, LabelSelector, Operator};
use pintle_value::{Status, Str};

use crate::Table;

/// The field by which watches are indexed: each kubelet watches its own pods by it.
pub(crate) const INDEXED_FIELD: &str = "spec.nodeName";

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Name,
    Namespace,
    At(usize),
}

struct Test {
    field: Field,
    equal: bool,
    value: Str,
}

impl Table {
    /// What a list or watch of `version`, one of this table's rows, chooses. `namespace` is `""` for
    /// all. A field that cannot be selected on is a 400.
    pub fn selection(
        &self,
        version: &Arc<Resource>,
        namespace: &str,
        labels: &LabelSelector,
        fields: &FieldSelector,
    ) -> Result<Selection, Status> {
        let indexed = version
            .rules
            .field_position(INDEXED_FIELD)
            .filter(|_| !version.is_stored_as_written())
            .map(Field::At);
        let (mut selection, mut tests) = (Selection::namespace(namespace), Vec::new());
        for requirement in fields.requirements() {
            let field = match requirement.field.as_str() {
                "metadata.name" => Field::Name,
                "metadata.namespace" if version.rules.selects_namespace() => Field::Namespace,
                name => match version.rules.field_position(name) {
                    Some(position) => Field::At(position),
                    None if version.dialect.has_go_types
                        && version.rules.selectable_fields().is_empty()
                        && version.rules.selects_namespace() =>
                    {
                        return Err(Status::bad_request(format_args!(
                            r#"{name:?} is not a known field selector: only "metadata.name", "metadata.namespace""#
                        )));
                    }
                    None => {
                        return Err(Status::bad_request(format_args!(
                            "field label not supported: {name}"
                        )));
                    }
                },
            };
            let slot = match field {
                Field::Name => Some(&mut selection.name),
                Field::Namespace if !requirement.value.is_empty() => Some(&mut selection.namespace),
                _ if Some(field) == indexed => Some(&mut selection.field),
                _ => None,
            };
            match (slot, field) {
                (Some(slot @ None), _) if requirement.equal => {
                    *slot = Some(requirement.value.to_string())
                }
                (_, Field::At(position))
                    if requirement.equal && !version.is_stored_as_written() =>
                {
                    selection
                        .fields
                        .push((position, requirement.value.to_string()))
                }
                _ => tests.push(Test {
                    field,
                    equal: requirement.equal,
                    value: requirement.value.clone(),
                }),
            }
        }
        let is_computed =
            |test: &Test| version.is_stored_as_written() && matches!(test.field, Field::At(_));
        let mut custom = tests
            .iter()
            .any(is_computed)
            .then(|| self.field_set(version));
        let anchor = tests
            .iter()
            .position(|test| is_computed(test) && test.equal);
        if let Some((anchor, set)) = anchor.zip(custom.clone())
            && let Test {
                field: Field::At(position),
                value,
                ..
            } = tests.remove(anchor)
        {
            let value = value.to_string();
            selection.computed = Some(ComputedField {
                set,
                position,
                value,
            });
            custom = custom.filter(|_| tests.iter().any(is_computed));
        }
        let mut other_labels = Vec::new();
        for requirement in labels.requirements() {
            match (requirement.operator, &requirement.values[..]) {
                (Operator::Equals | Operator::In, [value]) => selection
                    .labels
                    .push((requirement.key.to_string(), value.to_string())),
                _ => other_labels.push(requirement.clone()),
            }
        }
        let labels = if selection.labels.is_empty() {
            labels.clone()
        } else {
            LabelSelector::new(other_labels)
        };
        if !tests.is_empty() || !labels.is_empty() {
            let filter = Filter {
                labels,
                tests,
                custom,
            };
            selection.predicate = Some(Arc::new(move |object, selectable| {
                filter.holds(object, selectable)
            }));
        }
        Ok(selection)
    }

    /// All who select one version share its set, so that an object is decoded once for them.
    fn field_set(&self, version: &Arc<Resource>) -> Arc<FieldSet> {
        let mut sets = self.0.field_sets.lock();
        if let Some((_, set)) = sets.iter().find(|(row, _)| Arc::ptr_eq(row, version)) {
            return set.clone();
        }
        let (codec, row) = (self.0.codec.clone(), version.clone());
        let set = FieldSet::new(Arc::new(move |object| {
            let converted = codec
                .decode(object)
                .and_then(|stored| row.rules.convert(stored, &row.api_version));
            let values = converted.map(|converted| row.rules.field_values(&converted));
            Selectable::new([], values.unwrap_or_default())
        }));
        sets.retain(|(row, _)| row.api_version != version.api_version);
        sets.push((version.clone(), set.clone()));
        set
    }
}

struct Filter {
    labels: LabelSelector,
    tests: Vec<Test>,
    /// For a custom resource, how to get the fields that the store does not keep.
    custom: Option<Arc<FieldSet>>,
}

impl Filter {
    fn holds(&self, object: &Object, selectable: &Selectable) -> bool {
        if !self.labels.matches(|key| selectable.label(key)) {
            return false;
        }
        let custom = self.custom.as_ref().map(|set| set.of(object));
        self.tests.iter().all(|test| {
            let found = match (test.field, &custom) {
                (Field::Name, _) => object.name(),
                (Field::Namespace, _) => object.namespace(),
                (Field::At(position), Some(values)) => values.field(position),
                (Field::At(position), None) => selectable.field(position),
            };
            (found == test.value) == test.equal
        })
    }
}
