//! The engine's background work on tasks: recovery, expiry, and the upgrade from format 1.

use async_trait::async_trait;
use duta_types::Timestamp;

use super::error::StoreError;
use super::task::{Fence, StoredTask};
use crate::{Scopes, TaskId};

/// Finds the tasks that need work which no caller has asked for.
#[async_trait]
pub trait TaskUpkeep: Send + Sync {
    /// The tasks whose heads say that a turn is running, except those of other live replicas.
    async fn unattended(&self) -> Result<Vec<(TaskId, Fence)>, StoreError>;

    /// Up to `limit` tasks that have waited, with no turn running, since before `cutoff`.
    async fn overdue(&self, cutoff: Cutoff, limit: usize) -> Result<Vec<TaskId>, StoreError>;

    /// Deletes a small batch of the tasks that ended before `cutoff`, and of the idempotency keys
    /// and documents that expired before `now`. A task is kept while one of its webhooks is due.
    /// Returns whether there may be more to delete.
    async fn purge(&self, cutoff: Cutoff, now: Timestamp) -> Result<bool, StoreError>;

    /// The tasks from format 1 whose [scopes are not known](Scopes::UNLISTED), by falling key from
    /// below `before`. The list ends at `limit` tasks, or once their logs reach `budget` bytes.
    /// Scopes do not apply to anonymous callers or to callers with every scope, so their tasks are
    /// left out.
    async fn unscoped(
        &self,
        before: u64,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<StoredTask>, StoreError>;

    /// Changes the scopes of tasks, in one commit.
    async fn rescope(&self, changes: Vec<ScopeChange>) -> Result<(), StoreError>;
}

/// A moment in the past, which may differ for anonymous owners.
#[derive(Clone, Copy, Debug)]
pub struct Cutoff {
    /// The moment for owners that are signed in or local.
    pub named: Timestamp,
    /// The moment for anonymous owners.
    pub anonymous: Timestamp,
}

/// A change of the scopes that a task needs, and of nothing else.
#[derive(Clone, Debug)]
pub struct ScopeChange {
    /// The task's key.
    pub key: u64,
    /// The change is skipped unless the task still needs exactly these scopes.
    pub from: Scopes,
    /// The scopes that the task is to need.
    pub to: Scopes,
}
