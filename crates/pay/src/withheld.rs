//! The result of an inner agent's turn, kept from its caller until the sale or purchase allows it.

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{
    AnyAgent, CapturedOutput, CapturedTurn, DeferredCall, Failure, Outcome, Plan, Policy, Turn,
};
use duta_types::{Artifact, Json, Metadata, Part, TaskState};
use serde::{Deserialize, Serialize};

/// All that a turn of the inner agent would have shown. It is part of the stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WithheldResult {
    pub(crate) state: TaskState,
    pub(crate) artifacts: Vec<Artifact>,
    /// The parts of the status message.
    pub(crate) parts: Vec<Part>,
    /// The metadata of the status message.
    pub(crate) metadata: Metadata,
    pub(crate) memo: Option<Json>,
    /// The turn failed, and may have had its effects all the same.
    pub(crate) is_in_doubt: bool,
    /// The turn failed, and surely had no effect.
    #[serde(default)]
    pub(crate) had_no_effect: bool,
    /// The turn failed only because its result does not fit in the task.
    #[serde(skip)]
    pub(crate) is_too_large: bool,
    stays_here: bool,
}

impl WithheldResult {
    /// Has `agent` act on `call`. An error means that `turn` has been stopped.
    pub(crate) async fn run(
        turn: &Turn,
        agent: &AnyAgent,
        call: &DeferredCall,
    ) -> Result<Self, Failure> {
        Ok(match turn.run_captured(agent, call).await? {
            CapturedTurn::Returned(output) => {
                let CapturedOutput { state, artifacts, parts, metadata, memo, stays_here } = output;
                Self { state, artifacts, parts, metadata, memo, stays_here, ..Self::default() }
            }
            CapturedTurn::Failed { reason, had_no_effect } => {
                Self { had_no_effect, ..Self::failure(reason) }
            }
            CapturedTurn::InDoubt(reason) => Self::doubt(reason),
            CapturedTurn::TooLarge(reason) => Self { is_too_large: true, ..Self::doubt(reason) },
        })
    }

    /// A failed task in the engine's own form, with the reason as both its artifact and its message.
    pub(crate) fn failure(reason: impl Into<String>) -> Self {
        let reason = Part::text(reason.into());
        let artifacts = vec![Artifact::new([reason.clone()]).with_name("error")];
        Self { state: TaskState::Failed, artifacts, parts: vec![reason], ..Self::default() }
    }

    /// A failed task whose work may have had its effects.
    pub(crate) fn doubt(reason: impl Into<String>) -> Self {
        Self { is_in_doubt: true, ..Self::failure(reason) }
    }

    /// A rejected task.
    pub(crate) fn refusal(reason: impl Into<String>) -> Self {
        Self { state: TaskState::Rejected, ..Self::failure(reason) }
    }

    /// A task that waits for input.
    pub(crate) fn asking(parts: Vec<Part>, memo: Option<Json>) -> Self {
        Self { state: TaskState::InputRequired, parts, memo, ..Self::default() }
    }

    /// The text of the status message.
    pub(crate) fn text(&self) -> String {
        Vec::from_iter(self.parts.iter().filter_map(Part::as_text)).join("\n")
    }

    /// Shows the result, and drops the bookmark in the commit that ends the turn. Each artifact gets a
    /// fixed id, so that this can be done again after a crash.
    pub(crate) async fn reveal(self, turn: &Turn) -> Outcome {
        for (index, mut artifact) in self.artifacts.into_iter().enumerate() {
            if artifact.artifact_id.is_empty() {
                artifact.artifact_id = format!("{:.16}-result-{index}", turn.task_id());
            }
            turn.artifact(artifact).await;
        }
        turn.set_bookmark(serde_json::Value::Null.into()).await;
        let mut outcome = Outcome::entering(self.state)
            .saying(self.parts)
            .with_metadata(self.metadata)
            .without_effect(self.had_no_effect);
        if let Some(memo) = self.memo {
            outcome = outcome.remembering(memo);
        }
        if self.stays_here { outcome.continuing_here() } else { outcome }
    }
}

/// The plan for a later turn of a sale or a purchase. It is public, since the call has already passed
/// its rules and only the task's owner gets this far.
pub(crate) fn continuation(skill: Arc<str>) -> Plan {
    Plan::run(Policy::effects().public(true)).for_skill(skill).continuing()
}
