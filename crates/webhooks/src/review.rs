//! A request as webhooks and expressions see it.

use std::sync::Arc;

use pintle_admission::{Attributes, Operation};
use pintle_cel::{Evaluation, MATCH_CONDITIONS_BUDGET};
use pintle_resource::Resource;
use pintle_value::{Status, Value, value};

use crate::plugins::Plugins;

/// A request in the version under which it matched.
pub(crate) struct Subject {
    /// The row of `object`, unless that is the options of a connect.
    pub row: Arc<Resource>,
    /// The AdmissionRequest, without its uid and objects.
    pub request: Value,
    /// The same with the resource that was asked for, as match conditions see it.
    pub as_requested: Value,
    pub object: Value,
    pub old: Value,
}

impl Subject {
    pub async fn new(
        plugins: &Plugins,
        attributes: &Attributes<'_>,
        object: &Value,
        matched: &Arc<Resource>,
    ) -> Result<Self, Status> {
        // A Scale, say, is the same in every version of its parent.
        let converts = attributes.exchanged.kind == attributes.resource.kind
            && attributes.operation != Operation::Connect;
        let row = if converts {
            matched
        } else {
            attributes.exchanged
        };
        let [mut object, mut old] = [object, attributes.old_or_null()].map(Value::clone);
        for version in [&mut object, &mut old].into_iter().filter(|version| {
            !version.is_null() && row.api_version != attributes.exchanged.api_version
        }) {
            *version = plugins
                .directory
                .convert(std::mem::take(version), row)
                .await?;
        }
        let kind = |row: &Resource| match attributes.operation {
            Operation::Connect => value!({"group": "", "version": "v1", "kind": (object.kind())}),
            _ => {
                value!({
                    "group": (row.group.as_str()),
                    "version": (row.version.as_str()),
                    "kind": (row.kind.as_str()),
                })
            }
        };
        let resource = |row: &Resource| {
            value!({
                "group": (row.group.as_str()),
                "version": (row.version.as_str()),
                "resource": (row.plural.as_str()),
            })
        };
        let mut request = value!({
            "kind": (kind(row)),
            "resource": (resource(matched)),
            "requestKind": (kind(attributes.exchanged)),
            "requestResource": (resource(attributes.resource)),
            "operation": (attributes.operation.as_str()),
            "userInfo": (attributes.user.to_value()),
            "dryRun": (attributes.dry_run),
            "options": (attributes.options.clone())
        });
        for (field, text) in [
            ("subResource", attributes.subresource),
            ("requestSubResource", attributes.subresource),
            ("name", attributes.name),
            ("namespace", attributes.namespace),
        ] {
            request.set_or_remove(field, text);
        }
        let mut as_requested = request.clone();
        if request["resource"] != request["requestResource"] {
            as_requested.set("resource", request["requestResource"].clone());
        }
        Ok(Self {
            row: row.clone(),
            as_requested,
            request,
            object,
            old,
        })
    }

    /// An evaluation of match conditions, which see the resource that was asked for, and no namespace.
    pub fn for_conditions(&self) -> Evaluation<'_> {
        let evaluation = self.evaluation(MATCH_CONDITIONS_BUDGET);
        evaluation
            .with("request", &self.as_requested)
            .with("namespaceObject", &pintle_value::NULL)
    }

    /// An evaluation with `object`, `oldObject` and `request` bound.
    pub fn evaluation(&self, budget: u64) -> Evaluation<'_> {
        Evaluation::new(budget)
            .with("object", &self.object)
            .with("oldObject", &self.old)
            .with("request", &self.request)
    }
}

/// A mutated object that is in the normal form of `row`, with its defaults and in the version of the request.
pub(crate) async fn restore(
    plugins: &Plugins,
    request: &Attributes<'_>,
    row: &Resource,
    mut object: Value,
) -> Result<Value, Status> {
    row.rules.default(&mut object);
    row.rules.drop_nulls(&mut object);
    if row.api_version != request.exchanged.api_version {
        object = plugins.directory.convert(object, request.exchanged).await?;
    }
    request
        .exchanged
        .rules
        .coerce(&mut object)
        .map_err(Status::internal)?;
    Ok(object)
}
