//! Decides which of its sources' skills an agent publishes, to whom, and in what form.
//!
//! This is the only place that does so, whatever the kind of source, and whether the settings came
//! from `duta.toml` or from Rust.

mod access;
mod agent;
mod error;
mod filter;
mod known;
mod known_store;
mod mismatch;
mod patterns;
mod publisher;
mod report;
mod selection;
mod selector;
mod settings;
mod sources;
mod tables;
mod transform;

pub use access::{Access, plain_policy, policy_for};
pub use agent::{Publication, PublishHooks, SourceAgent, SourceSummary};
pub use error::PublishError;
pub use publisher::Publisher;
pub use report::{PublishReport, SkillReport, Verdict};
pub use selection::Selection;
pub use selector::{Selector, SelectorError};
pub use settings::{AgentSettings, CardSettings, SkillSettings};
pub use sources::LoadedSources;
pub use transform::{TableKind, Transform, TransformError};
