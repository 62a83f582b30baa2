//! The query of a list, a watch or a get.

use std::time::Duration;

use pintle_pipeline::refuse_options;
use pintle_request::{Query, RequestInfo, Verb};
use pintle_value::selector::{FieldSelector, LabelSelector};
use pintle_value::{FieldErrors, Status};

use crate::request::{Freshness, ListOptions};

pub(super) fn freshness(query: &Query) -> Result<Freshness, Status> {
    match query.text("resourceVersion") {
        "" => Ok(Freshness::Latest),
        text => match text.parse() {
            Ok(0) => Ok(Freshness::Any),
            Ok(revision) => Ok(Freshness::NotOlderThan(revision)),
            Err(_) => Err(Status::bad_request(format_args!(
                "invalid resource version: {text:?} is not a number"
            ))),
        },
    }
}

pub(super) fn list_options(info: &RequestInfo, streams_lists: bool) -> Result<ListOptions, Status> {
    let query = &info.query;
    let positive = |name: &str| match query.get(name).map(str::parse::<i64>) {
        Some(Err(_)) => Err(Status::bad_request(format_args!(
            "{name} must be a whole number, not {:?}",
            query.text(name)
        ))),
        number => Ok(number
            .and_then(|number| usize::try_from(number.ok()?).ok())
            .filter(|number| *number > 0)),
    };
    let (limit, timeout) = (positive("limit")?, positive("timeoutSeconds")?);
    let labels = LabelSelector::parse(query.text("labelSelector")).map_err(Status::bad_request)?;
    let mut fields =
        FieldSelector::parse(query.text("fieldSelector")).map_err(Status::bad_request)?;
    if info.names_object {
        fields.require("metadata.name", &info.name);
    }
    let is_watch = info.route == Some(Verb::Watch);
    refuse_options("ListOptions", &faults(query, is_watch, streams_lists))?;
    let matching = query.text("resourceVersionMatch");
    Ok(ListOptions {
        labels,
        fields,
        freshness: freshness(query)?,
        is_exact: matching == "Exact" || matching.is_empty() && limit.is_some(),
        limit,
        continue_token: query.text("continue").into(),
        timeout: timeout.map(|seconds| Duration::from_secs(seconds.min(u32::MAX as usize) as u64)),
        allows_bookmarks: query.flag("allowWatchBookmarks") == Some(true),
        sends_initial_events: query.flag("sendInitialEvents"),
    })
}

/// The parameters that contradict each other.
fn faults(query: &Query, is_watch: bool, streams_lists: bool) -> FieldErrors {
    const MATCH: &str = "resourceVersionMatch";
    let (matching, version, mut errors) = (
        query.text(MATCH),
        query.text("resourceVersion"),
        FieldErrors::new(),
    );
    let streams = query.get("sendInitialEvents").is_some();
    if streams && !(is_watch && streams_lists) {
        errors.forbidden(
            "sendInitialEvents",
            if is_watch {
                "needs the WatchList feature gate"
            } else {
                "is forbidden for list"
            },
        );
    }
    if streams && is_watch && matching != "NotOlderThan" {
        errors.forbidden(
            MATCH,
            "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
        );
    }
    if matching.is_empty() {
        // A watch without a starting point implies NotOlderThan, which a continue token contradicts.
        if is_watch
            && streams_lists
            && !streams
            && matches!(version, "" | "0")
            && !query.text("continue").is_empty()
        {
            errors.forbidden(MATCH, "is forbidden when continue is provided");
        }
        return errors;
    }
    let supported: &[&str] = if is_watch {
        &["NotOlderThan"]
    } else {
        &["Exact", "NotOlderThan"]
    };
    if !supported.contains(&matching) {
        errors.not_supported(MATCH, matching, supported);
    }
    for (is_fault, why) in [
        (
            is_watch && !streams,
            "is forbidden for watch unless sendInitialEvents is provided",
        ),
        (
            !is_watch && version.is_empty(),
            "is forbidden unless resourceVersion is provided",
        ),
        (
            !is_watch && version == "0" && matching == "Exact",
            "may not be Exact for resourceVersion 0",
        ),
        (
            !query.text("continue").is_empty(),
            "is forbidden when continue is provided",
        ),
    ] {
        if is_fault {
            errors.forbidden(MATCH, why);
        }
    }
    errors
}
