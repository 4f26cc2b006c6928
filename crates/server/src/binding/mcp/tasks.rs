//! The tasks extension. An MCP task is the stored task, under the same id.

use std::time::Duration;

use duta_engine::TaskId;
use duta_types::{
    BySerde, ErrorKind, Message, ObjectWriter, Request, Task, TaskState, Timestamp, WriteJson,
};
use http::StatusCode;
use rmcp::model::{ErrorCode, TASKS_EXTENSION_ID, Task as Summary, TaskStatus};
use serde_json::{Value, json};

use super::call::skill_of;
use super::connect::LinkElicitation;
use super::content::{ResultForm, ToolResult};
use super::question::{FormResponse, TaskQuestion};
use super::request::McpParams;
use super::response::{COMPLETE, McpErrorReply, ResultWithMeta};
use super::{McpCall, task_tool};
use crate::reply::Reply;

/// Each poll counts against its caller's rate limits. This interval uses a quarter of the default
/// limit for an address.
const POLL_INTERVAL_MS: u64 = 2_000;

struct Detailed<'a> {
    summary: Summary,
    input_requests: Option<Value>,
    result: Option<ResultWithMeta<'a, ToolResult>>,
}

impl WriteJson for Detailed<'_> {
    fn write_json(&self, out: &mut Vec<u8>) {
        ObjectWriter::extend(out, &BySerde(&self.summary), |object| {
            self.input_requests.iter().for_each(|it| object.add("inputRequests", it));
            self.result.iter().for_each(|result| object.add("result", result));
        });
    }
}

impl McpCall<'_> {
    pub(super) async fn task(
        &self,
        method: &str,
        params: McpParams,
    ) -> Result<Reply, McpErrorReply> {
        if !self.client.has_tasks {
            let message = format!("`{method}` needs the extension {TASKS_EXTENSION_ID}");
            let required = json!({ "extensions": { TASKS_EXTENSION_ID: {} } });
            return Err(McpErrorReply::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, message)
                .with_data(json!({ "requiredCapabilities": required }))
                .with_status(StatusCode::BAD_REQUEST));
        }
        let id = params.task_id.as_deref();
        let id = id.ok_or_else(|| McpErrorReply::params("`taskId` is missing"))?;
        match method {
            "tasks/get" => return Ok(self.responder.reply(self.detail(&self.get(id).await?))),
            "tasks/update" => self.update(&self.get(id).await?, &params).await?,
            _ => drop(self.cancel(id).await?),
        }
        Ok(self.responder.reply(json!({})))
    }

    /// A failed task is reported as `completed` with an error as its result, since MCP's `failed`
    /// is for faults of the protocol. A task whose question this client cannot show is reported in
    /// the same way.
    fn detail<'a>(&'a self, task: &'a Task) -> Detailed<'a> {
        let summary = working(task, self.exchange.engine.retention(&self.caller));
        let mut detail = Detailed { summary, input_requests: None, result: None };
        let state = task.status.state;
        if let Some(question) = TaskQuestion::of(task).filter(|_| self.client.has_forms) {
            detail.summary.status = TaskStatus::InputRequired;
            detail.input_requests = Some(question.requests());
        } else if let Some(link) = LinkElicitation::of(task).filter(|_| self.client.has_urls) {
            detail.summary.status = TaskStatus::InputRequired;
            detail.input_requests = Some(link.requests());
        } else if state == TaskState::Canceled {
            detail.summary.status = TaskStatus::Cancelled;
        } else if state.is_terminal() || state == TaskState::InputRequired {
            let tool = skill_of(task).and_then(|skill| self.catalog.tool(&skill));
            let data = tool.map(|tool| tool.data_use(self.client.version)).unwrap_or_default();
            let result = ToolResult::of_task(task, ResultForm { data, ..self.client.results });
            detail.summary.status = TaskStatus::Completed;
            detail.result = Some(self.responder.with_meta(COMPLETE, Some(task), result));
        }
        detail
    }

    /// A response to anything but the open question is ignored, as the extension says.
    async fn update(&self, task: &Task, params: &McpParams) -> Result<(), McpErrorReply> {
        let answer =
            LinkElicitation::of(task).and_then(|it| it.answer(params.input_responses.as_ref()));
        if answer.is_some_and(|answer| answer.is_refusal()) {
            self.cancel(&task.id).await?;
        }
        let Some(question) = TaskQuestion::of(task) else { return Ok(()) };
        match question.read(params.input_responses.as_ref())? {
            FormResponse::Answer(mut answer) => {
                answer.configuration.return_immediately = true;
                if let Err(error) = self.dispatch(Request::SendMessage(*answer)).await
                    && error.kind() != ErrorKind::UnsupportedOperation
                {
                    return Err(error.into());
                }
            }
            FormResponse::Declined => drop(self.cancel(&task.id).await?),
            FormResponse::Missing => {}
        }
        Ok(())
    }
}

/// The summary of `task`, with the status `working`.
pub(super) fn working(task: &Task, retention: Duration) -> Summary {
    let updated = task.status.timestamp.unwrap_or_else(Timestamp::now);
    let created = TaskId::time_of(&task.id).map_or(updated, |created| created.min(updated));
    let ttl = u64::try_from(retention.as_millis()).unwrap_or(u64::MAX);
    let mut summary =
        Summary::new(&task.id, TaskStatus::Working, created.to_string(), updated.to_string())
            .with_ttl_ms(ttl)
            .with_poll_interval_ms(POLL_INTERVAL_MS);
    let status_text = task.status.message.as_ref().map(Message::text);
    summary.status_message = match task.status.state {
        // MCP has no such state, and the task may need a message to leave it.
        TaskState::AuthRequired => {
            Some(status_text.unwrap_or_default() + "\n" + &task_tool::next_step_hint(task))
        }
        _ => status_text,
    };
    summary
}
