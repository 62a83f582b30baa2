//! The query of a list, a watch or a get.

use std::time::Duration;

use pintle_registry::{Revision, Selection, Table};
use pintle_request::Query;
use pintle_value::selector::{FieldSelector, LabelSelector};
use pintle_value::{FieldErrors, Status};

use super::late_selection::LateSelection;
use crate::call::Call;
use crate::pipeline::refuse_options;
use crate::routes::Served;

/// How recent a read has to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freshness {
    /// It shows every acknowledged write.
    Latest,
    /// Whatever this server has will do.
    Any,
    NotOlderThan(Revision),
}

impl Freshness {
    pub fn read(query: &Query) -> Result<Freshness, Status> {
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

    /// Waits until the table is this recent.
    pub async fn reach(self, table: &Table) -> Result<(), Status> {
        match self {
            Freshness::Latest => table.sync().await,
            Freshness::Any => Ok(()),
            Freshness::NotOlderThan(revision) => table.reach(revision).await,
        }
    }
}

/// What a list or a watch asks for.
pub(super) struct ListOptions<'a> {
    pub selection: Selection,
    pub late_selection: Option<LateSelection>,
    /// The namespace in the path, which continue tokens are relative to.
    pub namespace: &'a str,
    pub freshness: Freshness,
    /// Whether a list is to be at exactly its resourceVersion.
    pub is_exact: bool,
    pub limit: Option<usize>,
    pub continue_token: &'a str,
    pub timeout: Option<Duration>,
    pub allows_bookmarks: bool,
    pub sends_initial_events: Option<bool>,
}

impl<'a> ListOptions<'a> {
    pub fn read(call: &'a Call, served: &Served) -> Result<ListOptions<'a>, Status> {
        let (query, namespace) = (&call.info.query, super::namespace(call, served));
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
        let labels =
            LabelSelector::parse(query.text("labelSelector")).map_err(Status::bad_request)?;
        let mut fields =
            FieldSelector::parse(query.text("fieldSelector")).map_err(Status::bad_request)?;
        if call.info.names_object {
            fields.require("metadata.name", &call.info.name);
        }
        let is_watch = call.info.verb == "watch";
        let streams_lists = crate::builtin::streams_lists(&call.core.catalog);
        refuse_options("ListOptions", &faults(query, is_watch, streams_lists))?;
        let matching = query.text("resourceVersionMatch");
        Ok(ListOptions {
            late_selection: LateSelection::take(served, &mut fields),
            selection: served
                .table()?
                .selection(&served.resource, namespace, &labels, &fields)?,
            namespace,
            freshness: Freshness::read(query)?,
            is_exact: matching == "Exact" || matching.is_empty() && limit.is_some(),
            limit,
            continue_token: query.text("continue"),
            timeout: timeout
                .map(|seconds| Duration::from_secs(seconds.min(u32::MAX as usize) as u64)),
            allows_bookmarks: query.flag("allowWatchBookmarks") == Some(true),
            sends_initial_events: query.flag("sendInitialEvents"),
        })
    }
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
