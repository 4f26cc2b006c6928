//! The tool with which a client that has neither tasks nor forms goes on with an unfinished call.

use std::sync::LazyLock;

use duta_engine::Streamed;
use duta_types::{
    Error, ErrorKind, Json, Part, Request, SubscribeToTaskRequest, Task, TaskState, TaskStatusExt,
};
use serde::Deserialize;
use serde_json::json;

use super::content::ToolResult;
use super::follow::Follower;
use super::question::follow_up;
use super::{Visit, unexpected};
use crate::dispatch::Answer;
use crate::reply::Reply;

pub(super) const NAME: &str = "duta_task";

pub(super) static DESCRIPTION: LazyLock<Json> = LazyLock::new(|| {
    json!({
        "name": NAME,
        "title": "Go on with a task",
        "description": "Gets the result of a call that has not finished, answers its question, or \
                        cancels it. Use it only when another tool's reply gives a task_id.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "task_id": { "type": "string" },
                "action": { "type": "string", "enum": ["get", "answer", "cancel"] },
                "text": { "type": "string", "description": "An answer in words" },
                "data": { "type": "object", "description": "An answer to a question with a schema" },
            },
            "required": ["task_id", "action"],
            "additionalProperties": false,
        },
        "annotations": { "readOnlyHint": false },
    })
    .into()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    task_id: String,
    action: Action,
    text: Option<String>,
    data: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Get,
    Answer,
    Cancel,
}

/// The last words of a reply whose task has not ended.
pub(super) fn how_to_go_on(task: &Task) -> String {
    let call = |action: &str| format!(r#"{{"task_id": "{}", "action": "{action}""#, task.id);
    let (get, answer) = (call("get") + "}", call("answer") + r#", "text": "YOUR ANSWER"}"#);
    let next = match task.status.state {
        TaskState::InputRequired if super::payment::required(task).is_some() => format!(
            "The task waits for a payment. Call `{NAME}` with {}, and the payment in \
             _meta[\"x402/payment\"]. Calling its tool again would start another task.",
            call("answer") + r#", "text": "paid"}"#
        ),
        TaskState::InputRequired => format!(
            "The task waits for an answer. Call `{NAME}` with {answer}. If a schema is given above, \
             send an object as \"data\" in place of \"text\"."
        ),
        TaskState::AuthRequired if task.status.awaits_approval() => {
            format!(
                "The task waits for a person's approval. Call `{NAME}` with {get} for its result."
            )
        }
        TaskState::AuthRequired => format!(
            "The task waits for an authorisation. Once that is given, call `{NAME}` with {get}, or \
             with {answer} if it asks for a message."
        ),
        _ => format!(
            "The task is still running, so do not start it again. Call `{NAME}` with {get} to wait \
             for its result."
        ),
    };
    next + " The action \"cancel\" ends it."
}

impl Visit<'_> {
    pub(super) async fn go_on(
        &self,
        arguments: &Json,
        payment: Option<&Json>,
    ) -> Result<Reply, Error> {
        let wrong = |why: &str| {
            let example = r#"{"task_id": "…", "action": "answer", "text": "yes"}"#;
            let lesson = format!("Nothing was done: {why}. Call it like this: {example}");
            Error::new(ErrorKind::InvalidParams, lesson)
        };
        let Arguments { task_id, action, text, data } =
            arguments.to().map_err(|error| wrong(&format!("{:.200}", error.to_string())))?;
        if task_id.is_empty() {
            return Err(wrong("`task_id` is empty"));
        }
        match action {
            Action::Get => self.wait_for(&task_id).await,
            Action::Answer => {
                let parts: Vec<_> =
                    text.map(Part::text).into_iter().chain(data.map(Part::data)).collect();
                if parts.is_empty() {
                    return Err(wrong("an answer needs `text` or `data`"));
                }
                let mut answer = follow_up(&task_id, parts);
                super::payment::attach(&mut answer.message, payment);
                self.send(answer, false).await
            }
            Action::Cancel => Ok(match self.cancel(&task_id).await? {
                task if task.status.state == TaskState::Canceled => {
                    self.responder.reply(ToolResult::text("The task is canceled."))
                }
                task if !task.status.state.is_terminal() => {
                    let text = "The task is paid for and has begun, so it cannot be canceled. The \
                                action \"get\" shows how it goes on.";
                    self.responder.reply(ToolResult::text(text).into_error())
                }
                _ => {
                    let text = "The task had already ended. The action \"get\" shows its result.";
                    self.responder.reply(ToolResult::text(text).into_error())
                }
            }),
        }
    }

    async fn wait_for(&self, id: &str) -> Result<Reply, Error> {
        let mut request = SubscribeToTaskRequest::default();
        request.id = id.to_owned();
        match self.dispatch(Request::SubscribeToTask(request)).await {
            Ok(Answer::Stream(Streamed::Task(events))) => {
                Follower::new(self, events).reply(self).await
            }
            Ok(_) => Err(unexpected()),
            // It has ended.
            Err(error) if error.kind() == ErrorKind::UnsupportedOperation => {
                Ok(self.ending().reply(&self.get(id).await?))
            }
            Err(error) => Err(error),
        }
    }
}
