//! The options of a delete.

use pintle_api::Type;
use pintle_api::meta_v1::DeleteOptions;
use pintle_pipeline::{Draft, check_delete_options};
use pintle_request::Query;
use pintle_resource::Media;
use pintle_value::{Map, Status, Value, value};

use super::media::media_of;
use crate::call::Call;

/// Reads and checks a delete's options, from its body or else from its query.
pub(super) async fn delete_options(call: &Call) -> Result<Value, Status> {
    let (body, query) = (call.body().await?, &call.info.query);
    let refuse = |problem: String| {
        Status::bad_request(format_args!("the delete options are malformed: {problem}"))
    };
    let mut options = if body.is_empty() {
        from_query(query).map_err(refuse)?
    } else {
        Draft::parse(media_of(call, &Media::ALL)?, DeleteOptions::SCHEMA, &body)
            .map_err(refuse)?
            .tree
    };
    pintle_schema::normalize(DeleteOptions::SCHEMA, &mut options)
        .map_err(|error| refuse(error.to_string()))?;
    if !matches!(options.kind(), "" | "DeleteOptions") {
        return Err(refuse(format!("the body is a {}", options.kind())));
    }
    check_delete_options(&options)?;
    options.set("apiVersion", "meta.k8s.io/v1");
    options.set("kind", "DeleteOptions");
    if !body.is_empty() {
        call.notes.received(&options);
    }
    Ok(options)
}

fn from_query(query: &Query) -> Result<Value, String> {
    let stated: Map = ["uid", "resourceVersion"]
        .into_iter()
        .filter_map(|name| Some((name, query.get(name)?)))
        .collect();
    let seconds = query.get("gracePeriodSeconds").map(str::parse::<i64>);
    let seconds = seconds
        .transpose()
        .map_err(|_| "gracePeriodSeconds must be a number")?;
    Ok(value!({
        "gracePeriodSeconds": seconds,
        "orphanDependents": query.flag("orphanDependents"),
        "preconditions": (!stated.is_empty()).then_some(stated),
        "propagationPolicy": query.get("propagationPolicy"),
        "dryRun": query.all("dryRun").collect::<Value>(),
    }))
}
