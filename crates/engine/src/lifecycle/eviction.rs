//! Keeps anonymous callers within `max_anonymous_stored`, by deleting their tasks.
//!
//! The oldest finished tasks go first. If that is not enough, the address that has stored the most
//! loses its oldest waiting tasks. To refuse instead would let one address lock out all the others
//! until its tasks expire.

use super::Engine;
use crate::TaskId;
use crate::log::TaskNotes;
use crate::store::{Eviction, StoreError, TaskHead};

/// How many tasks one search finds. A search costs more than a deletion, so it serves several.
const CANDIDATES: usize = 2048;
/// One commit deletes at most this many tasks, and stops at this many bytes.
const BATCH: usize = 256;
const BATCH_BYTES: u64 = 2 << 20;

const REASON: &str = "The task was dropped to make room (limits.max_anonymous_stored).";

impl Engine {
    pub(super) fn start_evicting(&self) {
        self.run_when_woken(&self.0.disk.anonymous_excess, async |engine| {
            let made = match engine.has_anonymous_excess() {
                true => engine.make_anonymous_room().await,
                false => Ok(true),
            };
            engine.set_eviction_stuck(!matches!(made, Ok(true)));
            engine.0.upkeep.report("making room for anonymous callers", made.map(drop));
        });
    }

    /// Returns whether anonymous callers are within their bound.
    async fn make_anonymous_room(&self) -> Result<bool, StoreError> {
        let limit = self.limits().max_anonymous_stored as u64;
        if self.anonymous_bytes().await? <= limit {
            return Ok(true);
        }
        // It frees more than it must, so that the next call does not start it again. It frees more
        // still of waiting tasks, or each new result would be the first to go.
        let goal = limit - limit / 16;
        Ok(self.evict_down_to(goal, Eviction::Finished).await? <= goal
            || self.evict_down_to(limit - limit / 4, Eviction::Waiting).await? <= limit)
    }

    /// Returns how many bytes anonymous callers still have.
    async fn evict_down_to(&self, goal: u64, eviction: Eviction) -> Result<u64, StoreError> {
        let mut stored = self.anonymous_bytes().await?;
        while stored > goal {
            let candidates = self.0.store.evictable(eviction, CANDIDATES).await?;
            let (mut rest, excess, mut freed) = (&candidates[..], stored - goal, 0);
            // Tasks that come meanwhile need a new search, or other addresses would pay for them.
            while freed < excess && stored > goal && !rest.is_empty() {
                let wanted = BATCH_BYTES.min(excess - freed).min(stored - goal);
                freed += self.evict(next_batch(&mut rest, wanted), eviction).await?;
                // Another replica may be evicting too, so the store is asked each time.
                stored = self.anonymous_bytes().await?;
            }
            if freed == 0 {
                break;
            }
        }
        Ok(stored)
    }

    /// Deletes the tasks of `batch` that can give way, and returns their bytes.
    async fn evict(&self, batch: &[(TaskId, u64)], eviction: Eviction) -> Result<u64, StoreError> {
        let mut ids = Vec::from_iter(batch.iter().map(|(id, _)| *id));
        if eviction == Eviction::Waiting {
            // They are ended first, so that their agents and their readers let go of them.
            ids = self.stop_waiting(&ids, |_, head| reason_to_drop(head)).await;
        }
        if !ids.is_empty() {
            self.0.store.evict(ids.iter().map(|id| id.key).collect()).await?;
            self.0.disk.outdated.notify_one();
        }
        Ok(batch.iter().filter(|(id, _)| ids.contains(id)).map(|(_, bytes)| bytes).sum())
    }

    async fn anonymous_bytes(&self) -> Result<u64, StoreError> {
        Ok(self.0.store.usage(Vec::new()).await?.anonymous)
    }
}

/// Takes tasks from the front of `rest` until they have `bytes`.
fn next_batch<'a>(rest: &mut &'a [(TaskId, u64)], bytes: u64) -> &'a [(TaskId, u64)] {
    let mut sum = 0;
    let fitting = rest.iter().take(BATCH).take_while(|(_, size)| {
        let has_room = sum < bytes;
        sum += size;
        has_room
    });
    let (batch, later) = rest.split_at(fitting.count());
    *rest = later;
    batch
}

/// A task stays if somebody has signed in to it since it was listed, or has paid for it.
fn reason_to_drop(head: &TaskHead) -> Option<String> {
    let is_paid = TaskNotes::decode(&head.notes).is_ok_and(|notes| notes.uncancelable);
    (head.owner.is_anonymous() && !is_paid).then(|| REASON.to_owned())
}
