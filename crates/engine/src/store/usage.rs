//! How many bytes the callers have stored, and making room among the anonymous ones.
//!
//! A task counts for its current owner, with its log, its [head](super::TaskHead::size) and its
//! [webhooks](super::Webhook::size).

use async_trait::async_trait;

use super::error::StoreError;
use crate::{Owner, TaskId};

/// The tallies of stored bytes, which each commit keeps exact.
#[async_trait]
pub trait UsageTable: Send + Sync {
    /// What is stored in all, and by each of `owners`. Its cost does not grow with the store.
    async fn usage(&self, owners: Vec<Owner>) -> Result<StoreUsage, StoreError>;

    /// The owners that have stored at least `bytes`, each with how much. It reads every tally.
    async fn owners_above(&self, bytes: u64) -> Result<Vec<(Owner, u64)>, StoreError>;

    /// The first `limit` anonymous tasks in the order of `eviction`, each with its bytes.
    async fn evictable(
        &self,
        eviction: Eviction,
        limit: usize,
    ) -> Result<Vec<(TaskId, u64)>, StoreError>;

    /// Deletes the tasks with these keys, which must have ended, and their webhooks. A task that
    /// another replica has locked may be left.
    async fn evict(&self, keys: Vec<u64>) -> Result<(), StoreError>;
}

/// What a store holds, in bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoreUsage {
    /// The tasks of all owners who are not anonymous.
    pub named: u64,
    /// The tasks of all anonymous owners.
    pub anonymous: u64,
    /// The tasks of each owner that was asked for and has any.
    pub owners: Vec<(Owner, u64)>,
    /// The store's disk, if it has one that this process can see.
    pub disk: Option<DiskSpace>,
}

/// The room on a disk, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DiskSpace {
    /// The size of the disk.
    pub capacity: u64,
    /// What the store could still use, which includes the free space in its own file.
    pub free: u64,
}

/// Which anonymous tasks give way, and in what order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Eviction {
    /// The tasks that have ended, oldest first.
    Finished,
    /// The tasks that wait with no turn running. Those of the address that has stored the most come
    /// first, and among them the oldest.
    Waiting,
}
