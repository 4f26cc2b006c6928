//! The task lifecycle, between an [`Agent`] above and a [`Store`] below.
//!
//! # Concurrency
//!
//! - A task has one writer at a time: whoever holds its cell's lock. While a turn runs, that is the
//!   turn's driver, which outlives its sender, so no write depends on a connection staying open.
//! - Writers on different replicas race, and the fence on each write lets one of them win.
//! - A writer has one commit in flight. What the agent emits meanwhile goes into the next one.
//! - Nothing is shown before it is committed: replies and streams are fed from commits alone.
//! - Readers hold a position in the log and nothing else, so a slow one delays nobody.
//! - A task that nobody is running or watching exists only in the store.

mod agent;
mod audit;
mod books;
mod caller;
mod id;
mod lifecycle;
mod limits;
mod log;
#[doc(hidden)]
pub mod oversight;
mod scopes;
pub mod store;
pub mod telemetry;
mod webhook;

pub use agent::{
    Agent, AnyAgent, ArtifactWriter, Failure, Hints, Incoming, Outcome, Plan, Policy, Profile,
    Released, Replaceable, SkillProfile, Turn,
};
#[doc(hidden)]
pub use agent::{CONTEXT_ALIAS_PREFIX, Deferred, Protection, Withheld, state_key};
pub use audit::{AuditPage, Refusal};
#[doc(hidden)]
pub use books::Books;
pub use caller::{ANONYMOUS, Caller, Owner};
pub use id::TaskId;
#[doc(hidden)]
pub use id::new_context_id;
pub use lifecycle::{Approval, Call, Delivery, Engine, Gauges, Streamed, Subscription, Until};
#[doc(hidden)]
pub use lifecycle::{ERASED, ErasedTask};
pub use limits::{Size, Span, TaskLimits};
pub use scopes::Scopes;
pub use store::Store;
pub use webhook::Courier;

/// Marks, in its metadata, a message that was made of a call to an MCP tool.
pub const TOOL_CALL: &str = "duta/toolCall";
/// In the metadata of the task that answers a message: the message had come before, and this is
/// the task of its first copy.
pub const REPEAT: &str = "duta/repeat";
/// In a follow-up request's metadata: it is refused unless its task has had just this many messages.
pub const ROUND: &str = "duta/round";
