//! What the mock does in A2A 1.1, where every task is at its second generation.

use duta_types::ErrorKind::{self, *};
use duta_types::Operation;
use serde_json::{Value, json};

use super::Mock;
use super::calls::{Call, MockReply};

const TIME: &str = "2026-01-31T09:30:00Z";

impl Mock {
    pub(super) async fn perform_in_draft(
        &self,
        mut call: Call<'_>,
    ) -> Result<MockReply, ErrorKind> {
        let params = call.params.clone();
        if params["configuration"].get("ifGenerationMatch").is_some() {
            return Err(self.unless("generation.match", TaskGenerationMismatch));
        } else if params.get("currentGeneration").is_some() && self.is("generation.poll") {
            return Err(Internal);
        }
        let resumes = params.get("lastSeenGeneration").is_some();
        if resumes {
            call.operation = Operation::GetTask;
        }
        Ok(match self.perform(call).await? {
            MockReply::One(task) if resumes => {
                let generation = if self.is("generation.resume") { 1 } else { 2 };
                let update = json!({ "taskId": task["id"], "contextId": task["contextId"], "status": task["status"] });
                MockReply::Events(vec![self.stamped(json!({ "statusUpdate": update }), generation)])
            }
            MockReply::One(result) => MockReply::One(self.stamped(result, 2)),
            MockReply::Events(events) => {
                let generations = (1..).step_by(if self.is("generation.events") { 2 } else { 1 });
                MockReply::Events(
                    events
                        .into_iter()
                        .zip(generations)
                        .map(|(it, at)| self.stamped(it, at))
                        .collect(),
                )
            }
        })
    }

    fn stamped(&self, mut result: Value, generation: u8) -> Value {
        let wrapper = ["task", "statusUpdate"].into_iter().find(|it| result.get(it).is_some());
        let inner = match wrapper {
            Some(wrapper) => &mut result[wrapper],
            None => &mut result,
        };
        if !self.is("generation.task") {
            let of_entry = if self.is("generation.timeline") { 9 } else { generation };
            let entry =
                json!({ "status": inner["status"], "generation": of_entry, "timestamp": TIME });
            (inner["generation"], inner["timestamp"]) =
                (json!(generation.to_string()), json!(TIME));
            inner["timeline"] = json!([entry]);
        }
        result
    }
}
