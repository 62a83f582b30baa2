//! Brings the ledgers back in line with the Services, after a crash or a deleted IPAddress.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use pintle_value::Status;

use super::allocator::Allocator;
use super::pool::Item;
use crate::setup::Setup;

/// Longer than any write takes between claiming an item and storing its Service.
const PAUSE: Duration = Duration::from_secs(180);

pub(super) fn install(setup: &mut Setup, allocator: Arc<Allocator>) {
    let first = allocator.clone();
    // With no other server and no request yet, nothing is between those two steps.
    setup.before_ready(async move {
        repair(&first, |_| !first.services.collection().is_shared())
            .await
            .map(drop)
    });
    setup.run(keep_repaired(allocator));
}

async fn keep_repaired(allocator: Arc<Allocator>) {
    // A release that fails changes the Services alone.
    let collections: Vec<_> = allocator
        .ledgers
        .values()
        .map(|ledger| ledger.collection())
        .chain([allocator.services.collection()])
        .collect();
    let mut suspects = BTreeSet::new();
    loop {
        tokio::time::sleep(PAUSE).await;
        let changes: Vec<_> = collections
            .iter()
            .map(|collection| Box::pin(collection.changed(collection.version())))
            .collect();
        match repair(&allocator, |item| suspects.contains(&item)).await {
            Ok(unowned) => suspects = unowned,
            Err(status) => {
                tracing::warn!("cannot check Services' allocations: {status}");
                continue;
            }
        }
        if suspects.is_empty() {
            select_all(changes).await;
        }
    }
}

/// Records what Services have and the ledgers lack, and frees what no Service has if it `has_leaked`.
/// Returns the other items that no Service has.
async fn repair(
    allocator: &Allocator,
    has_leaked: impl Fn(Item) -> bool,
) -> Result<BTreeSet<Item>, Status> {
    let mut suspects = BTreeSet::new();
    for (pool, ledger) in &allocator.ledgers {
        let page = allocator.read(ledger).await?;
        let spans = ledger.spans()?;
        let in_use: BTreeSet<Item> = allocator
            .in_use
            .read()
            .0
            .keys()
            .copied()
            .filter(|item| item.pool == *pool)
            .collect();
        let unowned = page
            .recorded()?
            .into_iter()
            .filter(|item| item.pool == *pool && !in_use.contains(item));
        let (leaked, doubtful): (Vec<Item>, Vec<Item>) =
            unowned.partition(|item| has_leaked(*item));
        let lost: Vec<Item> = in_use
            .iter()
            .copied()
            .filter(|item| {
                !page.has(*item) && spans.iter().any(|span| span.offset_of(*item).is_some())
            })
            .collect();
        for item in leaked.into_iter().chain(lost) {
            tracing::warn!(
                "the allocation record of {item} disagrees with the Services, and is being \
                 corrected"
            );
            allocator.settle(item).await?;
        }
        suspects.extend(doubtful);
    }
    Ok(suspects)
}
