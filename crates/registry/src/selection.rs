//! From a request's selectors to the store's selection.

use std::sync::Arc;

use pintle_kinds::Resource;
use pintle_store::{Attributes, Object, Selection};
use pintle_value::selector::{FieldSelector, LabelSelector, Operator};
use pintle_value::{Status, Str};

use crate::Table;
use crate::codec::Codec;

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
            match slot {
                Some(slot @ None) if requirement.equal => {
                    *slot = Some(requirement.value.to_string())
                }
                _ => tests.push(Test {
                    field,
                    equal: requirement.equal,
                    value: requirement.value.clone(),
                }),
            }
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
            let reads_object = version.is_stored_as_written()
                && tests.iter().any(|test| matches!(test.field, Field::At(_)));
            let custom = reads_object.then(|| (self.0.codec.clone(), version.clone()));
            let filter = Filter {
                labels,
                tests,
                custom,
            };
            selection.predicate = Some(Arc::new(move |object, attributes| {
                filter.holds(object, attributes)
            }));
        }
        Ok(selection)
    }
}

struct Filter {
    labels: LabelSelector,
    tests: Vec<Test>,
    /// For a custom resource, how to get the fields that the store does not keep.
    custom: Option<(Arc<Codec>, Arc<Resource>)>,
}

impl Filter {
    fn holds(&self, object: &Object, attributes: &Attributes) -> bool {
        if !self.labels.matches(|key| attributes.label(key)) {
            return false;
        }
        let custom = self.custom.as_ref().map(|(codec, version)| {
            let converted = codec
                .decode(object)
                .and_then(|stored| version.rules.convert(stored, &version.api_version));
            converted
                .map(|converted| version.rules.field_values(&converted))
                .unwrap_or_default()
        });
        self.tests.iter().all(|test| {
            let found = match (test.field, &custom) {
                (Field::Name, _) => object.name(),
                (Field::Namespace, _) => object.namespace(),
                (Field::At(position), Some(values)) => values.get(position).map_or("", Str::as_str),
                (Field::At(position), None) => attributes.field(position),
            };
            (found == test.value) == test.equal
        })
    }
}
