//! The agent that MCP's conformance suite is run against. Its skills have the names that the suite calls.
//!
//! `mcp_conformance PORT`. See `docs/internals/conformance.md`.

use std::time::Duration;

use duta::types::{Json, Part};
use duta::{Agent, Failure, Outcome, Policy, Profile, Server, SkillProfile, Turn};
use serde_json::{Value, json};

const SKILLS: [&str; 17] = [
    "greet",
    "slow_compute",
    "failing_job",
    "confirm_delete",
    "test_simple_text",
    "test_image_content",
    "test_audio_content",
    "test_embedded_resource",
    "test_multiple_content_types",
    "test_error_handling",
    "test_tool_with_progress",
    "test_streaming_elicitation",
    "test_logging_tool",
    "test_input_required_result_elicitation",
    "test_input_required_result_request_state",
    "test_input_required_result_multi_round",
    "test_input_required_result_tampered_state",
];

struct Subject;

impl Agent for Subject {
    fn profile(&self) -> Profile {
        let profile = Profile::new("Test subject", "Does what a skill's name says.");
        SKILLS.into_iter().fold(profile, |profile, id| {
            let mut skill = SkillProfile::new(id, id.replace('_', " "), Policy::effects());
            skill.input_schema = Some(json!({ "type": "object" }).into());
            profile.with_skill(skill)
        })
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        let named = turn.message().metadata.get("skill_id");
        let memo = turn.memo().or(named).ok_or("name a skill")?;
        let step: String = memo.to().map_err(|error| error.to_string())?;
        let data = turn.message().parts.iter().find_map(Part::as_data);
        let answer: Value = data.and_then(|data| data.to().ok()).unwrap_or_default();
        let file = |bytes: &'static [u8], media_type| Part::raw(bytes).with_media_type(media_type);
        let image = || file(b"\x89PNG\r\n\x1a\n", "image/png");

        Ok(match step.trim_start_matches("test_").trim_start_matches("input_required_result_") {
            "image_content" => Outcome::result([image()]),
            "audio_content" => Outcome::result([file(b"RIFF\x04\0\0\0WAVE", "audio/wav")]),
            "embedded_resource" => Outcome::result([file(b"A note.", "text/plain")]),
            "multiple_content_types" => {
                Outcome::result(["Three kinds:".into(), image(), file(b"{}", "application/json")])
            }
            "slow_compute" | "failing_job" | "confirm_delete" => {
                let seconds = answer["seconds"].as_u64().unwrap_or(2);
                tokio::select! {
                    () = tokio::time::sleep(Duration::from_secs(seconds)) => {}
                    () = turn.stopped() => {}
                }
                match &*step {
                    "failing_job" => return Err("This job always fails.".into()),
                    "confirm_delete" => ask("confirm", "confirm", "boolean", "confirmed"),
                    _ => Outcome::result(["Computed."]),
                }
            }
            "error_handling" => return Err("This skill always fails.".into()),
            "tool_with_progress" => {
                for note in ["Begun", "Halfway", "Nearly there"] {
                    turn.progress(note).await;
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Outcome::result(["Done."])
            }
            "elicitation" | "streaming_elicitation" => ask("user_name", "name", "string", "greet"),
            "request_state" | "tampered_state" => ask("confirm", "ok", "boolean", "confirmed"),
            "multi_round" => ask("step1", "name", "string", "second"),
            "second" => ask("step2", "color", "string", "confirmed"),
            "greet" => {
                Outcome::result([format!("Hello, {}!", answer["name"].as_str().unwrap_or("you"))])
            }
            "confirmed" => Outcome::result([format!("state-ok: {answer}")]),
            _ => Outcome::result(["Some text."]),
        })
    }
}

/// Asks for one field, and goes on at the step `next`.
fn ask(form: &str, field: &str, kind: &str, next: &str) -> Outcome {
    let schema = json!({
        "$anchor": form, "type": "object", "properties": { field: { "type": kind } }, "required": [field],
    });
    let schema = Part::data(schema).with_media_type("application/schema+json");
    Outcome::input_required([Part::text(format!("Give `{field}`.")), schema])
        .remembering(Json::from(json!(next)))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::args().nth(1).ok_or("name a port")?;
    let data = tempfile::tempdir()?;
    Ok(Server::new(Subject).data_dir(data.path()).listen(format!("127.0.0.1:{port}")).await?)
}
