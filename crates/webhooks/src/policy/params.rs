//! Finds the parameter objects of a binding.

use pintle_value::selector::LabelSelector;
use pintle_value::{Status, Value};

use crate::plugins::Plugins;

/// The policy runs once for each of these. Without parameters that is once, with null.
pub(super) async fn collect(
    plugins: &Plugins,
    kind: &Value,
    reference: &Value,
    request_namespace: &str,
) -> Result<Vec<Value>, Status> {
    if kind.is_null() {
        return Ok(vec![Value::Null]);
    }
    let found = plugins.directory.find_kind(kind.api_version(), kind.kind());
    let (row, table) = found.ok_or_else(|| {
        Status::bad_request(format_args!(
            "failed to find resource referenced by paramKind: {} {}",
            kind.api_version(),
            kind.kind()
        ))
    })?;
    let namespace = match (row.is_namespaced, reference["namespace"].as_str()) {
        _ if reference.is_null() => return Ok(vec![Value::Null]),
        (true, None) if request_namespace.is_empty() => {
            return Err(Status::bad_request(
                "a namespaced paramRef needs a namespace to match cluster-scoped resources",
            ));
        }
        (true, named) => named.unwrap_or(request_namespace),
        (false, None) => "",
        (false, Some(_)) => {
            return Err(Status::bad_request(
                "paramRef.namespace must not be provided for a cluster-scoped paramKind",
            ));
        }
    };
    let stored: Vec<_> = match reference["name"].as_str() {
        Some(name) => table.stored(namespace, name).into_iter().collect(),
        None => {
            let selector =
                LabelSelector::from_value(&reference["selector"]).map_err(Status::bad_request)?;
            table
                .snapshot()
                .in_namespace(namespace)
                .filter(|object| {
                    selector.matches(|key| table.collection().selectable(object).label(key))
                })
                .cloned()
                .collect()
        }
    };
    if stored.is_empty() && reference["parameterNotFoundAction"] != "Allow" {
        return Err(Status::bad_request(
            "no params found for policy binding with `Deny` parameterNotFoundAction",
        ));
    }
    let mut params = Vec::new();
    for object in stored {
        params.push(
            plugins
                .directory
                .convert(table.decode_and_keep(&object)?.clone(), &row)
                .await?,
        );
    }
    Ok(params)
}
