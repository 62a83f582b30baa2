//! Brings the ledgers back in line with the Services, after a crash or a deleted IPAddress.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_value::Status;

use super::allocator::Allocator;
use super::ledger::Ledger;
use super::pool::Item;
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake};
use crate::setup::Setup;

/// Longer than any write takes between claiming an item and storing its Service.
const PAUSE: Duration = Duration::from_secs(180);

struct Repair {
    allocator: Arc<Allocator>,
    /// The items that no Service had a [`PAUSE`] ago, or when this server started alone on its store.
    suspects: Mutex<BTreeSet<Item>>,
}

pub(super) async fn install(setup: &mut Setup, allocator: Arc<Allocator>) -> Result<(), Status> {
    let mut suspects = BTreeSet::new();
    // With no other server and no request yet, nothing is between those two steps.
    if !allocator.services.collection().is_shared() {
        for ledger in allocator.ledgers.values() {
            suspects.extend(allocator.read(ledger).await?.recorded()?);
        }
        suspects.retain(|item| !allocator.in_use.read().0.contains_key(item));
    }
    let queue = Queue::default();
    setup.before_ready(queue.add_and_wait(()));
    setup.run(
        Arc::new(Repair {
            allocator,
            suspects: suspects.into(),
        }),
        queue,
    );
    Ok(())
}

impl Controller for Repair {
    type Key = ();

    /// A release that fails changes the Services alone.
    fn sources(&self) -> Vec<Source<()>> {
        let addresses = self
            .allocator
            .ledgers
            .values()
            .filter_map(|ledger| match ledger {
                Ledger::Addresses { addresses, .. } => Some(addresses),
                Ledger::Bitmap { .. } => None,
            });
        addresses
            .chain([&self.allocator.services])
            .cloned()
            .map(Source::Table)
            .collect()
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<()>) {
        queue.add_after((), PAUSE);
    }

    async fn reconcile(&self, (): &(), queue: &Queue<()>) -> Result<(), Status> {
        let earlier = self.suspects.lock().clone();
        let suspects = repair(&self.allocator, |item| earlier.contains(&item)).await?;
        // A bitmap is no table, and another server can leave a bit in it without a word.
        if !suspects.is_empty() || self.allocator.services.collection().is_shared() {
            queue.add_after((), PAUSE);
        }
        *self.suspects.lock() = suspects;
        Ok(())
    }

    fn describe(&self, (): &()) -> String {
        "check Services' allocations".into()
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
