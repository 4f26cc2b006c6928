//! Decides which of its sources' skills an agent publishes, to whom, and in what form.
//!
//! This is the only place that does so, whatever the kind of source, and whether the settings came
//! from `duta.toml` or from Rust.
//!
//! | File | Job |
//! | --- | --- |
//! | `settings.rs`, `access.rs` | What the operator says of an agent and its skills |
//! | `selection.rs` | Applies those settings to the sources' catalogs. It does no I/O |
//! | `transform.rs` | The changes that apply to any skill |
//! | `agent.rs` | Serves the result, and makes it again when a catalog or the settings change |
//! | `publisher.rs` | The builder that Rust programs use |

mod access;
mod agent;
mod error;
mod publisher;
mod selection;
mod settings;
mod transform;

pub use access::{Access, policy_for};
pub use agent::{LoadedSources, Publication, PublishHooks, SourceAgent};
pub use error::PublishError;
pub use publisher::Publisher;
pub use selection::{PublishReport, Selection};
pub use settings::{AgentSettings, CardSettings, SkillSettings};
pub use transform::Transform;
