//! Skills, and the one path that each takes from its source to a caller.
//!
//! 1. A [`Source`] yields a [`SkillCatalog`] of skills, and a new one whenever they change.
//! 2. [`publish`] decides which of those skills the agent offers and to whom, and applies each
//!    [`Transform`](publish::Transform). It treats every kind of source alike.
//! 3. [`Skills`], the router, reads a call out of a message, checks it, and runs one [`Skill`]. It has
//!    no model inside. Where it cannot be sure what was meant, it says how to ask and does not guess.
//!
//! The adapters for OpenAPI, MCP and commands are in `duta-sources`, so this crate builds none of them.

mod built_in;
mod call_context;
mod continue_url;
mod definition;
mod directory;
mod files;
mod function;
mod key_value;
pub mod publish;
mod question;
pub mod redaction;
pub mod result;
mod router;
mod schema;
mod shaping;
mod skill;
mod source;
mod structured_input;
mod wording;

pub use call_context::{CallContext, PublishedSkill, SkillIndex};
pub use continue_url::{ContinueUrl, LinkError};
pub use definition::{
    HandlerFn, HttpRoute, JobCanceler, SkillDefinition, SkillHandler, SkillOrigin,
};
pub use files::UploadFields;
pub use question::{Question, QuestionAnswer, QuestionHandler};
#[cfg(feature = "fuzz")]
pub use router::fuzz::fuzz;
pub use router::{
    FIELDS, ForeignCall, MAX_PAGES, PAGES, Skills, advertise_pages, read_foreign_call,
};
pub use schema::Schema;
pub use shaping::{
    Filtered, InternalAddress, MissingField, PresetFields, ResultFilter, ShapingError,
    UnreadableReply,
};
pub use skill::Skill;
pub use source::{
    CallerCheck, CredentialRenewal, LoadContext, LoadedSource, SkillCatalog, SkillFilter, Source,
    SourceError, SourceLimits, source_name,
};
pub use wording::{did_you_mean, nearest, summary};
