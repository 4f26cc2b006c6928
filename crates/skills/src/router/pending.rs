//! The call that a waiting task remembers. A change here is a change of the stored format.

use duta_types::{ExactJson, Json, Part};
use serde::{Deserialize, Serialize};

use super::choose::CallInput;
use crate::definition::SkillDefinition;

#[derive(Serialize, Deserialize)]
pub(super) struct PendingCall {
    pub(super) skill: String,
    /// The fields so far, as JSON text, so that the memo is never too deep to store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fields: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parts: Option<String>,
    /// The skill's method, path and server, if it had them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    target: Option<String>,
    /// Whether the task waits for a sign-in, and not for more input.
    pub(super) sign_in: bool,
}

impl PendingCall {
    pub(super) fn memo(skill: &SkillDefinition, input: CallInput, sign_in: bool) -> Json {
        let (fields, parts) = match input {
            CallInput::Fields(fields) => (Some(fields.render(&fields.value)), None),
            CallInput::Parts(parts) => (None, serde_json::to_string(&parts).ok()),
        };
        let target = skill.target();
        let pending = Self { skill: skill.id().to_owned(), fields, parts, target, sign_in };
        Json::of(&pending).expect("strings always serialise")
    }

    /// Whether `skill` is still the operation that the call was begun for.
    pub(super) fn is_for(&self, skill: &SkillDefinition) -> bool {
        self.target.as_ref().zip(skill.target()).is_none_or(|(then, now)| *then == now)
    }

    /// What was given so far, if it still suits `skill`, which may have changed since.
    pub(super) fn input(&self, skill: &SkillDefinition) -> Option<CallInput> {
        match skill.schema() {
            Some(_) => ExactJson::parse(self.fields.as_ref()?).ok().map(CallInput::Fields),
            None => {
                serde_json::from_str::<Vec<Part>>(self.parts.as_ref()?).ok().map(CallInput::Parts)
            }
        }
    }
}
