//! A waiting task's question as a form, and a filled form as the task's next message.

use std::collections::BTreeMap;

use duta_types::mcp::ROUND;
use duta_types::{Json, JsonExt, Message, Part, Role, SendMessageRequest, Task, TaskState};
use rmcp::model::{ElicitationAction, ElicitationSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::random_id;
use super::response::McpErrorReply;

const SCHEMA: &str = "application/schema+json";
/// The one field of the form for a question that has no schema which a form can show.
const ANSWER: &str = "answer";

pub(super) struct TaskQuestion<'a> {
    task: &'a Task,
    /// How many messages the task has had, which tells this question from its others.
    round: usize,
    /// The question's key among the `inputRequests`.
    key: String,
}

/// The client's response to a question.
pub(super) enum FormResponse {
    Answer(Box<SendMessageRequest>),
    Declined,
    Missing,
}

impl<'a> TaskQuestion<'a> {
    pub(super) fn of(task: &'a Task) -> Option<Self> {
        let round = task.history.iter().filter(|message| message.role == Role::User).count();
        let question = || Self { task, round, key: format!("question-{round}") };
        // A request for payment cannot be answered with a form.
        let asks = task.status.state == TaskState::InputRequired;
        (asks && super::payment::required(task).is_none()).then(question)
    }

    /// Uses the schema's `$anchor`, if it has one, as the question's key. That is safe only beside
    /// a `requestState`, since the tasks extension tells one round from another by the key alone.
    pub(super) fn named(self) -> Self {
        let schema = self.schema().and_then(|schema| schema.to_tree().ok()).unwrap_or_default();
        Self { key: schema["$anchor"].as_str().map_or(self.key, str::to_owned), ..self }
    }

    /// The `requestState`. It needs no signature: the task's id cannot be guessed, and the engine
    /// checks the task's owner and expiry, and accepts one answer in each round.
    pub(super) fn state(&self) -> String {
        format!("{}.{}", self.task.id, self.round)
    }

    /// The id of the task that a `requestState` belongs to.
    pub(super) fn task_in(state: &str) -> &str {
        state.split('.').next().unwrap_or_default()
    }

    /// The `inputRequests`.
    pub(super) fn requests(&self) -> Value {
        let form = self.form();
        let shown = self.parts();
        let texts: Vec<_> = match form {
            Some(_) => shown.filter_map(bare_question).collect(),
            None => shown
                .filter_map(|it| it.as_text().or(it.as_data().map(Json::as_str)))
                .map(str::to_owned)
                .collect(),
        };
        let message =
            if texts.is_empty() { "More input is needed.".into() } else { texts.join("\n") };
        let schema = form.map_or_else(
            || json!({ "type": "object", "properties": { ANSWER: { "type": "string" } }, "required": [ANSWER] }),
            |form| json!(form),
        );
        let params = json!({ "mode": "form", "message": message, "requestedSchema": schema });
        json!({ &self.key: { "method": "elicitation/create", "params": params } })
    }

    /// Finds the response to this question among `inputResponses`.
    pub(super) fn read(
        &self,
        responses: Option<&BTreeMap<String, Json>>,
    ) -> Result<FormResponse, McpErrorReply> {
        #[derive(Deserialize)]
        struct Elicited {
            action: ElicitationAction,
            content: Option<Json>,
        }
        let key = &self.key;
        let Some(response) = responses.and_then(|all| all.get(key)) else {
            return Ok(FormResponse::Missing);
        };
        let wrong = |why: &str| McpErrorReply::params(format!("`inputResponses.{key}` {why}"));
        let Elicited { action, content } =
            response.to().map_err(|_| wrong("needs an `action`: accept, decline or cancel"))?;
        if action != ElicitationAction::Accept {
            return Ok(FormResponse::Declined);
        }
        let content = Some(content.unwrap_or_else(|| json!({}).into())).filter(Json::is_object);
        let content = content.ok_or_else(|| wrong("needs an object as its `content`"))?;
        let part = if self.form().is_some() {
            Part::data(content)
        } else {
            let fields = content.to_tree().unwrap_or_default();
            let text = fields[ANSWER].as_str().ok_or_else(|| wrong("needs `content.answer`"))?;
            // If a form could not show the schema, the user was shown the schema and may have
            // answered in JSON.
            let data = self.schema().and_then(|_| Json::parse(text).ok());
            data.map_or_else(|| Part::text(text), Part::data)
        };
        let mut request = follow_up(&self.task.id, vec![part]);
        request.metadata.insert(ROUND.to_owned(), json!(self.round).into());
        Ok(FormResponse::Answer(request.into()))
    }

    fn parts(&self) -> impl Iterator<Item = &'a Part> {
        self.task.status.message.iter().flat_map(|message| &message.parts)
    }

    fn schema(&self) -> Option<&'a Json> {
        self.parts().find(|part| part.media_type == SCHEMA)?.as_data()
    }

    /// The question's schema, if it has only the flat fields that MCP allows in a form.
    fn form(&self) -> Option<ElicitationSchema> {
        self.schema()?.to().ok()
    }
}

pub(super) fn follow_up(task: &str, parts: Vec<Part>) -> SendMessageRequest {
    let mut message = Message::user(parts);
    message.message_id = random_id();
    message.task_id = task.to_owned();
    message.into()
}

/// A part's question without its advice on how to answer over A2A, if the part's metadata has that.
/// Otherwise it is the part's whole text.
fn bare_question(part: &Part) -> Option<String> {
    let marked = part.metadata.get("question").and_then(|question| question.to().ok());
    marked.or_else(|| part.as_text().map(str::to_owned))
}
