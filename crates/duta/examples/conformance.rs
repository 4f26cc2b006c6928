//! The agent that the official A2A test kit is run against. It does what a message's id says.
//!
//! `conformance PORT [FLAG]...`, where the flags are `0.3` for that version's suite, `keys`,
//! `no-webhooks` and `required-extension`. See `docs/internals/conformance.md`.

use std::time::Duration;

use duta::types::{AgentExtension, Artifact, Json, Part};
use duta::{Agent, ApiKey, Auth, Failure, Incoming, Outcome, Plan, Policy, Profile, Server, Turn};
use serde_json::json;

struct Subject {
    /// The 0.3 suite goes on to cancel and continue the task of an ordinary message.
    keeps_tasks_open: bool,
    requires_extension: bool,
}

impl Agent for Subject {
    fn profile(&self) -> Profile {
        let mut profile = Profile::new("Test subject", "Does what a message's id says.");
        if self.requires_extension {
            let mut extension = AgentExtension::new("urn:a2a:tck:required-extension");
            extension.required = true;
            profile.extensions.push(extension);
        }
        profile
    }

    /// Read-only, since the kit uses one id for several messages and expects each to run.
    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        match incoming.message().message_id.starts_with("tck-message-response") {
            true => Plan::reply(["Direct message response"]),
            false => Plan::run(Policy::read_only()),
        }
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        let asks = |name: &str| turn.message().message_id.starts_with(name);
        let file = |part: Part| part.with_filename("output.txt").with_media_type("text/plain");
        let part = match () {
            () if asks("test-resubscribe-message-id") => {
                tokio::time::sleep(Duration::from_secs(4)).await;
                return Ok(Outcome::completed());
            }
            () if self.keeps_tasks_open || asks("tck-input-required") => {
                return Ok(Outcome::input_required(["Go on."]));
            }
            () if asks("tck-artifact-text") => Part::text("Generated text content"),
            () if asks("tck-artifact-file-url") => {
                file(Part::url("https://example.com/output.txt"))
            }
            () if asks("tck-artifact-file") => file(Part::raw("A file.")),
            () if asks("tck-artifact-data") => {
                Part::data(Json::from(json!({ "key": "value", "count": 42 })))
            }
            () if asks("tck-stream-001") => Part::text("Stream hello from TCK"),
            () if asks("tck-stream-003") => Part::text("Stream task lifecycle"),
            () if asks("tck-stream-ordering-001") => Part::text("Ordered output"),
            () => return Ok(Outcome::completed().saying(["Hello from TCK"])),
        };
        turn.artifact(Artifact::new([part])).await;
        Ok(Outcome::completed())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    let port = arguments.first().ok_or("name a port")?;
    let agent =
        Subject { keeps_tasks_open: has("0.3"), requires_extension: has("required-extension") };
    let data = tempfile::tempdir()?;
    let mut server = Server::new(agent)
        .data_dir(data.path())
        .webhooks(!has("no-webhooks"))
        .egress_allow(["127.0.0.1".parse()?]);
    if has("keys") {
        let mut limits = duta::RequestLimits::default();
        limits.per_ip.clear();
        let auth = Auth::default().public(true).api_key(ApiKey::new("kit", "kit"));
        server = server.auth(auth).request_limits(limits);
    }
    Ok(server.listen(format!("127.0.0.1:{port}")).await?)
}
