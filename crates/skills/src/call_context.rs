//! What the router hands to a skill for one call.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::Turn;

/// What a handler gets beside its input.
pub struct CallContext {
    /// The turn that the call runs in.
    pub turn: Turn,
    /// The text that goes at the end of the result.
    pub footer: String,
    /// What the published policy says, which may differ from what the source itself said.
    pub is_read_only: bool,
    /// How many pages the caller wants gathered.
    pub pages: u32,
    /// The agent's skills. A result may suggest only these.
    pub published: Arc<SkillIndex>,
}

/// The position of each of an agent's skills, by its id.
pub type SkillIndex = HashMap<Arc<str>, usize>;
