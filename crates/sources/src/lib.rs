//! The skill router, and the sources of skills.
//!
//! [`Skills`] is an agent with no model inside: it reads a call out of a message, checks it, and runs
//! one [`Skill`]. Where it cannot be sure what was meant, it says how to ask, and does not guess.

pub mod echo;
pub mod exec;
mod files;
mod function;
mod link;
pub mod mcp;
pub mod openapi;
mod question;
mod result;
mod router;
mod schema;
mod skill;
pub mod upstream;
mod wording;

pub use link::LinkError;
pub use router::Skills;
#[cfg(feature = "fuzz")]
pub use router::fuzz::fuzz;
pub use skill::Skill;
pub use wording::nearest;
