//! What every store must do, and what is particular to each.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod admin_queries;
mod audit;
mod bounded_reads;
mod connecting;
mod copies;
mod documents;
mod expiry;
mod fixture;
mod idempotency_keys;
mod large_tasks;
mod listing;
mod log;
mod memory;
mod outages;
mod replicas;
mod scopes;
mod scratch;
mod sqlite;
mod usage;
mod webhooks;
mod wire;
