//! A call that has passed its rules, and waits for its caller's credential before it can begin.

use duta_engine::{Incoming, Plan, state_key};
use duta_types::{ExactJson, Json};
use serde::{Deserialize, Serialize};

use super::Skills;
use super::choose::{CallInput, ChosenCall};
use crate::definition::SkillDefinition;

/// The memo of such a call's task. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct DeferredInput {
    skill: String,
    /// The caller's own fields, as JSON text, so that the memo is never too deep to store.
    input: String,
    /// A digest of the skill's policy and of its whole input, as they were when the call passed.
    passed: String,
}

impl DeferredInput {
    /// The memo for a call of `skill` with this whole `input`, if that call may have to wait.
    pub(super) fn memo(skill: &SkillDefinition, input: &ExactJson) -> Option<Json> {
        skill.caller_check.as_ref().filter(|check| check.may_defer())?;
        let (id, passed) = (skill.id().to_owned(), digest(skill, input));
        Json::of(&Self { skill: id, input: skill.callers_input(input), passed }).ok()
    }
}

impl Skills {
    /// Makes the call that waited, whatever the message says. It is not approved or charged a second
    /// time, unless its rules or the fields that are set have changed meanwhile.
    pub(super) fn plan_deferred(&self, incoming: &Incoming<'_>, deferred: &DeferredInput) -> Plan {
        let (Ok(skill), Ok(input)) =
            (self.index(&deferred.skill), ExactJson::parse(&deferred.input))
        else {
            return self.plan_without_skill(&deferred.skill, false);
        };
        let input = CallInput::Fields(input);
        let choice = ChosenCall { skill, input, files: Vec::new(), can_follow_up: true };
        self.check(incoming, choice, |skill, input| digest(skill, input) == deferred.passed)
    }
}

fn digest(skill: &SkillDefinition, input: &ExactJson) -> String {
    state_key(&[&format!("{:?}", skill.policy()), &input.render(&input.value)])
}
