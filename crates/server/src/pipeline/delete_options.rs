//! The options of a delete.

use pintle_api::Type;
use pintle_api::meta_v1::DeleteOptions;
use pintle_request::Query;
use pintle_value::{FieldErrors, Map, Status, Value, value};

use super::decode::{media_of, parse};
use super::options::{check_dry_run, refuse_options};
use crate::call::Call;
use crate::reply::Media;

/// Reads and checks a delete's options, from its body or else from its query.
pub(crate) async fn decode_delete_options(call: &Call) -> Result<Value, Status> {
    let (body, query) = (call.body().await?, &call.info.query);
    let refuse = |problem: String| {
        Status::bad_request(format_args!("the delete options are malformed: {problem}"))
    };
    let mut options = if body.is_empty() {
        from_query(query).map_err(refuse)?
    } else {
        parse(
            media_of(call, &Media::ALL)?,
            DeleteOptions::SCHEMA,
            false,
            &body,
        )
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

pub(super) fn check_delete_options(options: &Value) -> Result<(), Status> {
    let (mut errors, policy) = (FieldErrors::new(), &options["propagationPolicy"]);
    if !policy.is_null() && !options["orphanDependents"].is_null() {
        errors.invalid(
            "propagationPolicy",
            policy,
            "orphanDependents and propagationPolicy cannot both be set",
        );
    }
    if !matches!(
        policy.as_str(),
        None | Some("Foreground" | "Background" | "Orphan")
    ) {
        errors.not_supported(
            "propagationPolicy",
            policy,
            &["Foreground", "Background", "Orphan"],
        );
    }
    check_dry_run(&options["dryRun"], &mut errors);
    refuse_options("DeleteOptions", &errors)
}
