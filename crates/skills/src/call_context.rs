//! What the router hands to a skill for one call.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::Turn;
use duta_types::Json;
use serde_json::{Value, json};

use crate::definition::SkillOrigin;
use crate::directory::Directory;
use crate::shaping::{PresetFields, ResultFilter};

/// What a handler gets beside its input.
pub struct CallContext {
    /// The turn that the call runs in.
    pub turn: Turn,
    /// The skill as callers know it.
    pub skill: Arc<PublishedSkill>,
    /// All that is shown or stored of a reply must pass through this.
    pub filter: ResultFilter,
    /// The text that goes at the end of the result.
    pub footer: String,
    /// What the published policy says, which may differ from what the source itself said.
    pub is_read_only: bool,
    /// How many pages the caller wants gathered.
    pub pages: u32,
    /// The agent's skills. A result may suggest only these.
    pub published: Arc<SkillIndex>,
    /// For a call that may have to wait for a credential: the memo with which any later message to
    /// its task makes this same call.
    pub deferred: Option<Json>,
    /// For the built-in skills, which tell of the others.
    pub(crate) directory: Arc<Directory>,
}

/// How a skill is called, which its settings may have changed from what its source said.
pub struct PublishedSkill {
    /// The id that callers know.
    pub id: String,
    /// The fields that callers must leave out.
    pub presets: Option<Arc<PresetFields>>,
}

/// An agent's skills, by what each was made from.
pub type SkillIndex = HashMap<SkillOrigin, Arc<PublishedSkill>>;

impl PublishedSkill {
    /// The call that a caller sends for the skill's handler to get `input`.
    pub fn call(&self, mut input: Value) -> Value {
        self.presets.iter().for_each(|presets| presets.remove_from(&mut input));
        json!({ "skill": self.id, "input": input })
    }
}
