//! Lists, and their pages.

use std::sync::Arc;

use pintle_directory::Item;
use pintle_registry::{Object, Selection, Snapshot, Table};
use pintle_tasks::offload_if;
use pintle_value::time::Time;
use pintle_value::{Status, format_str};

use super::continue_token::Token;
use super::late_selection::selections;
use crate::reply::{ListMeta, Response};
use crate::request::{Freshness, ListOptions, Target};

/// Selecting among more objects or bytes than this can take milliseconds.
const COSTLY_OBJECTS: usize = 2000;
const COSTLY_BYTES: usize = 4 << 20;

/// A list's metadata, and its objects.
type Page = (ListMeta, Vec<Arc<Object>>);

pub(crate) async fn list(target: Target<'_>, options: ListOptions) -> Result<Response, Status> {
    let (metadata, objects) = select(&target, &options).await?;
    let items = objects.into_iter().map(Item::from).collect();
    target
        .renderer
        .reply_list(metadata, items, options.freshness.reuse())
        .await
}

/// The objects of one page.
pub(super) async fn select(target: &Target<'_>, options: &ListOptions) -> Result<Page, Status> {
    let (served, table) = (target.served, target.served.table()?);
    let (selection, late) = selections(target, options)?;
    let token = Some(options.continue_token.as_str())
        .filter(|text| !text.is_empty())
        .map(Token::decode)
        .transpose()?;
    table.collection().prepare_to_select(&selection).await;
    let snapshot = snapshot(table, options, token.as_ref(), &selection).await?;
    // kube-apiserver's cache sends all at once, and clients rely on that. It holds no Events.
    let expires = served
        .resource
        .storage
        .as_ref()
        .is_some_and(|storage| storage.expires);
    let is_whole = options.freshness == Freshness::Any && token.is_none() && !expires;
    let paging = Paging {
        namespace: target.namespace(),
        limit: options.limit.filter(|_| !is_whole),
        counts_rest: selection.is_unfiltered() && late.is_none(),
        token,
    };
    let is_costly = is_costly(table, &snapshot, &selection, paging.limit);
    let (metadata, objects) = offload_if(is_costly, || page(&snapshot, &selection, paging)).await?;
    match late {
        Some(late) => Ok((metadata, late.objects(served, objects).await?)),
        None => Ok((metadata, objects)),
    }
}

/// Whether finding the objects of a selection can hold a thread for long.
pub(super) fn is_costly(
    table: &Table,
    snapshot: &Snapshot,
    selection: &Selection,
    limit: Option<usize>,
) -> bool {
    if selection.name.is_some() && selection.namespace.is_some() {
        return false;
    }
    let usage = table.collection().usage();
    if selection.is_unfiltered() {
        usage.objects.min(limit.unwrap_or(usize::MAX)) > 20 * COSTLY_OBJECTS
    } else if let Some(tested) = snapshot.looks_up(selection, COSTLY_OBJECTS) {
        tested * (usage.bytes / usage.objects.max(1)) > COSTLY_BYTES
    } else {
        usage.objects > COSTLY_OBJECTS || usage.bytes > COSTLY_BYTES
    }
}

struct Paging<'a> {
    /// The namespace in the path, which continue tokens are relative to.
    namespace: &'a str,
    limit: Option<usize>,
    counts_rest: bool,
    token: Option<Token>,
}

fn page(snapshot: &Snapshot, selection: &Selection, paging: Paging<'_>) -> Page {
    let Paging {
        namespace, token, ..
    } = paging;
    let scope = if namespace.is_empty() {
        String::new()
    } else {
        format!("{namespace}/")
    };
    let from = token
        .as_ref()
        .map(|token| scope.clone() + &token.start)
        .unwrap_or_default();

    let mut chosen = snapshot.select(selection, &from);
    let objects: Vec<Arc<Object>> = chosen
        .by_ref()
        .take(paging.limit.unwrap_or(usize::MAX))
        .cloned()
        .collect();
    let metadata = ListMeta::at(&format_str!("{}", snapshot.revision()));
    let (Some(last), Some(_)) = (objects.last(), chosen.next()) else {
        return (metadata, objects);
    };

    // Counting what is left takes as long as listing it, so only the first page does.
    let remaining = paging.counts_rest.then(|| match &token {
        Some(Token {
            remaining: Some(before),
            ..
        }) => before.saturating_sub(objects.len()),
        None if selection.namespace.is_none() => snapshot.len() - objects.len(),
        _ => 1 + chosen.count(),
    });
    let start = format!(
        "{}\0",
        last.key().strip_prefix(&scope).unwrap_or(last.key())
    );
    let next = Token {
        revision: Some(snapshot.revision()),
        start,
        remaining,
        began: token
            .and_then(|token| token.began)
            .or(Some(Time::now().unix())),
    };
    (metadata.continued(next.encode(), remaining), objects)
}

async fn snapshot(
    table: &Table,
    options: &ListOptions,
    token: Option<&Token>,
    selection: &Selection,
) -> Result<Snapshot, Status> {
    let namespace = selection.namespace.as_deref().unwrap_or_default();
    match (token, options.freshness) {
        (Some(_), Freshness::NotOlderThan(_)) => Err(Status::bad_request(
            "specifying resource version is not allowed when using continue",
        )),
        (
            Some(
                token @ Token {
                    revision: Some(revision),
                    start,
                    ..
                },
            ),
            _,
        ) => {
            if table
                .collection()
                .page_life()
                .is_some_and(|life| token.has_outlived(life))
            {
                table.collection().move_past(*revision).await;
                return Err(too_old(start));
            }
            table.reach(*revision).await?;
            match table.collection().snapshot_at(*revision, namespace).await {
                Err(pintle_store::Error::Expired { .. }) => Err(too_old(start)),
                past => past.map_err(|error| table.status(error, "")),
            }
        }
        (None, Freshness::NotOlderThan(revision)) if options.is_exact => {
            table.reach(revision).await?;
            table.snapshot_at(revision, namespace).await
        }
        (_, freshness) => freshness.reach(table).await.map(|()| table.snapshot()),
    }
}

fn too_old(start: &str) -> Status {
    let mut status = Status::expired(
        "the continue token is too old for a consistent list: start again without it, or go on \
         with the token in this reply, which shows the remaining objects as they are at present",
    );
    let token = Token {
        revision: None,
        start: start.into(),
        remaining: None,
        began: None,
    };
    status.continue_token = token.encode();
    status
}
