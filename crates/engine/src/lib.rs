//! The task lifecycle, between an [`Agent`] above and a [`Store`] below.
//!
//! # Concurrency
//!
//! - A task has one writer at a time in a process: whoever holds the task's write lock. While a turn
//!   runs, that is the turn's driver. The driver outlives the request, so no write depends on a
//!   connection staying open.
//! - Writers on different replicas race, and the fence on each write lets one of them win.
//! - A writer has one commit in flight. What the agent emits meanwhile goes into the next commit.
//! - Nothing is shown before it is committed: replies and streams are fed from commits alone.
//! - A reader holds a position in the log and nothing else, so a slow reader delays nobody.
//! - A task that nobody is running or watching exists only in the store, apart from a bounded
//!   cache of long ones.
#![allow(async_fn_in_trait, reason = "each extension trait has one implementation")]

pub mod admin;
mod agent;
mod audit;
mod call;
mod caller;
mod documents;
pub mod ext;
mod id;
mod lifecycle;
mod limits;
mod log;
pub mod metrics;
pub mod overload;
mod scopes;
pub mod store;
pub mod telemetry;
mod webhook;

pub use agent::{
    Agent, AnyAgent, ArtifactWriter, BuiltInSkills, CallPreview, CapturedOutput, CapturedTurn,
    DeferredCall, Failure, Hints, Incoming, Listing, Mistake, NewSkills, Outcome, Plan, Policy,
    Profile, Protection, Released, ReplaceableAgent, SkillProfile, StartContext, StartHook, Turn,
};
pub use audit::{AuditPage, RefusedCall};
pub use call::{AgentCall, SavedCall};
pub use caller::{ANONYMOUS, Caller, Owner, caller_name};
pub use documents::DocumentStore;
pub use id::{CONTEXT_ALIAS_PREFIX, TaskId, new_context_id, state_key};
pub use lifecycle::{
    Approval, ERASED, Engine, EngineSettings, ErasedTask, Gauges, REPEAT, StorageMetrics,
    StreamEnd, StreamReply, Subscription, SubscriptionEvent, TaskRead,
};
pub use limits::{HumanDuration, HumanSize, TaskLimits};
pub use scopes::Scopes;
pub use store::Store;
pub use webhook::WebhookClient;
