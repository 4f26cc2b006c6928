//! What the engine needs from a database: a trait for each job, and [`Store`] as their sum.
//!
//! For each task a store keeps a head, whose fields it indexes and counts by, and a log of segments.
//! It never looks inside segments, notes or audit records, which only the engine can read. The
//! audit records that come with a change are committed with that change, or not at all.

mod admin_queries;
mod audit;
mod cluster;
mod documents;
mod error;
mod idempotency;
mod task;
mod task_log;
mod upkeep;
mod usage;
mod webhooks;

use async_trait::async_trait;

pub use admin_queries::{
    AdminQueries, SearchCursor, SearchPage, StoreCounts, TaskSearch, TaskSummary,
};
pub use audit::{AuditPosition, AuditTable};
pub use cluster::{Cluster, LossCounts, MAX_REPLICAS, ReplicaLease, ReplicaSignal};
pub use documents::{DocumentQuery, DocumentTable, StoredDocument};
pub use error::{CommitError, StoreError};
pub use idempotency::{FORMAT_1_MARKER, IdempotencyKey, IdempotencyTable};
pub use task::{Fence, Segment, StoredTask, TaskHead};
pub use task_log::{Bounded, QuotaCharge, TaskLog, TaskPage, TaskQuery, TaskWrite};
pub use upkeep::{Cutoff, ScopeChange, TaskUpkeep};
pub use usage::{DiskSpace, Eviction, StoreUsage, UsageTable};
pub use webhooks::{DeliveryProgress, Webhook, WebhookRegistration, WebhookState, WebhookTable};

pub use crate::log::{SegmentPart, is_readable, split_artifacts};

/// A database that does all the jobs that the engine needs.
#[async_trait]
pub trait Store:
    TaskLog
    + TaskUpkeep
    + UsageTable
    + IdempotencyTable
    + WebhookTable
    + DocumentTable
    + AuditTable
    + AdminQueries
    + 'static
{
    /// Returns false from a failed commit until writing works again.
    fn is_healthy(&self) -> bool;

    /// Whether what it holds outlasts this process.
    fn is_durable(&self) -> bool {
        true
    }

    /// The other replicas, if this kind of store can be shared.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }

    /// Finishes the queued commits and releases the database. Later commits fail.
    async fn close(&self);
}
