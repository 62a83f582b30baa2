//! Lists, and their pages.

use std::sync::Arc;

use pintle_registry::{Object, Snapshot, Table};
use pintle_value::{Status, format_str};

use super::continue_token::Token;
use super::list_options::{Freshness, ListOptions};
use crate::call::Call;
use crate::reply::{Item, ListMeta, Renderer, Response};
use crate::routes::Served;

pub(super) async fn list(call: &Call, renderer: Renderer) -> Result<Response, Status> {
    let options = ListOptions::read(call, &renderer.served)?;
    let (metadata, objects) = select(&renderer.served, &options).await?;
    let items = objects.into_iter().map(Item::from).collect();
    renderer.reply_list(call, metadata, items).await
}

/// The objects of one page.
pub(super) async fn select(
    served: &Served,
    options: &ListOptions<'_>,
) -> Result<(ListMeta, Vec<Arc<Object>>), Status> {
    let (metadata, objects) = page(served, options).await?;
    match &options.late_selection {
        Some(late) => Ok((metadata, late.objects(served, objects).await?)),
        None => Ok((metadata, objects)),
    }
}

async fn page(
    served: &Served,
    options: &ListOptions<'_>,
) -> Result<(ListMeta, Vec<Arc<Object>>), Status> {
    let token = Some(options.continue_token)
        .filter(|text| !text.is_empty())
        .map(Token::decode)
        .transpose()?;
    let snapshot = snapshot(served.table()?, options, token.as_ref()).await?;
    let scope = if options.namespace.is_empty() {
        String::new()
    } else {
        format!("{}/", options.namespace)
    };
    let from = token
        .as_ref()
        .map(|token| scope.clone() + &token.start)
        .unwrap_or_default();

    let mut chosen = snapshot.select(&options.selection, &from);
    let objects: Vec<Arc<Object>> = chosen
        .by_ref()
        .take(options.limit.unwrap_or(usize::MAX))
        .cloned()
        .collect();
    let metadata = ListMeta::at(&format_str!("{}", snapshot.revision()));
    let (Some(last), Some(_)) = (objects.last(), chosen.next()) else {
        return Ok((metadata, objects));
    };

    // Counting what is left takes as long as listing it, so only the first page does.
    let remaining = (options.selection.is_unfiltered() && options.late_selection.is_none()).then(
        || match &token {
            Some(Token {
                remaining: Some(before),
                ..
            }) => before.saturating_sub(objects.len()),
            None if options.selection.namespace.is_none() => snapshot.len() - objects.len(),
            _ => 1 + chosen.count(),
        },
    );
    let start = format!(
        "{}\0",
        last.key().strip_prefix(&scope).unwrap_or(last.key())
    );
    let next = Token {
        revision: Some(snapshot.revision()),
        start,
        remaining,
    };
    Ok((metadata.continued(next.encode(), remaining), objects))
}

async fn snapshot(
    table: &Table,
    options: &ListOptions<'_>,
    token: Option<&Token>,
) -> Result<Snapshot, Status> {
    match (token, options.freshness) {
        (Some(_), Freshness::NotOlderThan(_)) => Err(Status::bad_request(
            "specifying resource version is not allowed when using continue",
        )),
        (
            Some(Token {
                revision: Some(revision),
                start,
                ..
            }),
            _,
        ) => {
            table.reach(*revision).await?;
            table.snapshot_at(*revision).map_err(|_| too_old(start))
        }
        (None, Freshness::NotOlderThan(revision)) if options.is_exact => table
            .reach(revision)
            .await
            .and_then(|()| table.snapshot_at(revision)),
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
    };
    status.continue_token = token.encode();
    status
}
