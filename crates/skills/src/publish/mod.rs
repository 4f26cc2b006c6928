//! Decides which of its sources' skills an agent publishes, to whom, and in what form.
//!
//! This is the only place that does so, whatever the kind of source, and whether the settings came
//! from `duta.toml` or from Rust.

mod access;
mod agent;
mod error;
mod publisher;
mod selection;
mod settings;
mod transform;

pub use access::{Access, plain_policy, policy_for};
pub use agent::{LoadedSources, Publication, PublishHooks, SourceAgent};
pub use error::PublishError;
pub use publisher::Publisher;
pub use selection::{PublishReport, Selection};
pub use settings::{AgentSettings, CardSettings, SkillSettings};
pub use transform::Transform;
