//! The program's allocator.

use std::time::Duration;

use pintle_store::Store;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc keeps what is freed for a second, in case it is wanted again.
const PURGE_DELAY: Duration = Duration::from_millis(1200);
/// A block that has pages of its own. It is never touched, and so costs no memory.
const LARGE_BLOCK: usize = 16 << 20;

/// Gives memory back to the system after a mass delete. mimalloc does that only when it next frees
/// a page, which an idle server never has it do. Runs until it is dropped.
pub(crate) async fn return_freed(store: Store) {
    loop {
        store.shrunk().await;
        // The reply to the delete may still hold the objects, and one round takes only some arenas.
        for _ in 0..8 {
            tokio::time::sleep(PURGE_DELAY).await;
            drop(std::hint::black_box(Vec::<u8>::with_capacity(LARGE_BLOCK)));
        }
    }
}
