//! Serves a call of the [task tool](super::task_tool).

use duta_engine::StreamReply;
use duta_types::{Error, ErrorKind, Json, Part, Request, TaskState};
use serde::Deserialize;

use super::content::ToolResult;
use super::follow::ToolCallFollower;
use super::question::follow_up;
use super::{McpCall, unexpected};
use crate::dispatch::CallOutput;
use crate::reply::Reply;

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

impl McpCall<'_> {
    pub(super) async fn call_task_tool(
        &self,
        arguments: &Json,
        payment: Option<&Json>,
    ) -> Result<Reply, Error> {
        let wrong = |why: &str| {
            let example = r#"{"task_id": "…", "action": "answer", "text": "yes"}"#;
            let hint = format!("Nothing was done: {why}. Call it like this: {example}");
            Error::new(ErrorKind::InvalidParams, hint)
        };
        let Arguments { task_id, action, text, data } =
            arguments.to().map_err(|error| wrong(&format!("{:.200}", error.to_string())))?;
        if task_id.is_empty() {
            return Err(wrong("`task_id` is empty"));
        }
        // Models fill optional fields with empty strings, and some hosts send an object as JSON text.
        let data = data.filter(|data| data.as_str() != r#""""#).map(|data| {
            let spelled = data.to::<String>().ok().and_then(|text| Json::parse(&text).ok());
            spelled.filter(Json::is_object).unwrap_or(data)
        });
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
                self.send(answer).await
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

    pub(super) async fn wait_for(&self, id: &str) -> Result<Reply, Error> {
        match self.dispatch(Request::SubscribeToTask(id.into())).await {
            Ok(CallOutput::Stream(StreamReply::Task(events))) => {
                ToolCallFollower::new(self, events).reply(self).await
            }
            Ok(_) => Err(unexpected()),
            // A subscription is refused in this way when its task has ended.
            Err(error) if error.kind() == ErrorKind::UnsupportedOperation => {
                Ok(self.task_responder().reply(&self.get(id).await?))
            }
            Err(error) => Err(error),
        }
    }
}
