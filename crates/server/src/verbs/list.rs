//! Lists, and their pages.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pintle_registry::{Object, Revision, Snapshot, Table};
use pintle_value::{Status, format_str, json, value};

use super::list_options::{Freshness, ListOptions};
use crate::call::Call;
use crate::reply::{Item, ListMeta, Renderer, Response};
use crate::routes::Served;

pub(super) async fn list(call: &Call, renderer: Renderer) -> Result<Response, Status> {
    let (metadata, objects) = select(
        &renderer.served,
        &ListOptions::read(call, &renderer.served)?,
    )
    .await?;
    renderer
        .reply_list(
            call,
            metadata,
            objects.into_iter().map(Item::from).collect(),
        )
        .await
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
    Ok((
        metadata.continued(
            Token {
                revision: Some(snapshot.revision()),
                start,
                remaining,
            }
            .encode(),
            remaining,
        ),
        objects,
    ))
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
            table.snapshot_at(*revision).map_err(|_| {
                let mut status = Status::expired(
                    "the continue token is too old for a consistent list: start again without it, or go on with the token in this \
                     reply, which shows the remaining objects as they are at present",
                );
                status.continue_token = Token { revision: None, start: start.clone(), remaining: None }.encode();
                status
            })
        }
        (None, Freshness::NotOlderThan(revision)) if options.is_exact => table
            .reach(revision)
            .await
            .and_then(|()| table.snapshot_at(revision)),
        (_, freshness) => freshness.reach(table).await.map(|()| table.snapshot()),
    }
}

/// Whether a key has no empty or dot segment, apart from a leading slash.
fn is_clean(key: &str) -> bool {
    key.strip_prefix('/')
        .unwrap_or(key)
        .split('/')
        .all(|segment| !matches!(segment, "" | "." | ".."))
}

/// Where a list goes on. It is spelt as upstream's is, so that either server can take the other's.
struct Token {
    /// `None` for the latest.
    revision: Option<Revision>,
    /// The first key to consider, without the request's namespace.
    start: String,
    remaining: Option<usize>,
}

impl Token {
    const VERSION: &str = "meta.k8s.io/v1";

    fn encode(&self) -> String {
        let mut token = value!({"v": Token::VERSION, "rv": self.revision.map_or(-1, |revision| revision as i64), "start": &self.start});
        token.set_or_remove("left", self.remaining);
        URL_SAFE_NO_PAD.encode(json::to_vec(&token))
    }

    fn decode(text: &str) -> Result<Token, Status> {
        let token = URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|bytes| json::parse(&bytes).ok())
            .unwrap_or_default();
        match (
            token["v"].text(),
            token["rv"].as_i64(),
            token["start"].text(),
        ) {
            (Token::VERSION, Some(revision), start) if revision != 0 && is_clean(start) => {
                Ok(Token {
                    revision: revision.try_into().ok(),
                    start: start.trim_start_matches('/').into(),
                    remaining: token["left"]
                        .as_i64()
                        .and_then(|count| count.try_into().ok()),
                })
            }
            _ => Err(Status::bad_request(
                "invalid continue token: it is not one that a list gave",
            )),
        }
    }
}
