//! `id`, `set`, `hide` and `fields`, and the links in a result.

mod api;
mod inputs;
mod results;
mod tools;

use duta::testing::TestAgent;
use duta::types::{Task, TaskState};
use duta::{Publisher, SkillSettings};
use serde_json::Value;

fn settings() -> SkillSettings {
    SkillSettings::new()
}

/// The agent, as its caller `ada` meets it.
async fn as_ada(publisher: Publisher) -> TestAgent {
    TestAgent::start(publisher.publish().await.unwrap()).await.signed_in("ada", &[])
}

async fn load_error(publisher: Publisher) -> String {
    publisher.publish().await.unwrap_err().to_string()
}

/// All that is stored of a task and that its caller can read.
fn stored(task: &Task) -> String {
    serde_json::to_string(task).unwrap()
}

fn data(task: &Task) -> Value {
    assert_eq!(task.status.state, TaskState::Completed, "{}", stored(task));
    let mut parts = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
    parts.find_map(|part| part.as_data()).unwrap().to().unwrap()
}

fn next_page(task: &Task) -> String {
    task.artifacts[0].parts[0].metadata["nextPage"].to_string()
}
