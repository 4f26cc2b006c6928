//! Describes `duta_task`, the tool with which a client that supports neither tasks nor forms
//! continues an unfinished call.

use std::sync::LazyLock;

use duta_types::{Json, Task, TaskState, TaskStatusExt};
use serde_json::json;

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
        },
        "annotations": { "readOnlyHint": false },
    })
    .into()
});

/// The closing text of a reply whose task has not ended, which says how to continue the task.
pub(super) fn next_step_hint(task: &Task) -> String {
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
        TaskState::AuthRequired if task.status.connect_link().is_some() => format!(
            "Show the link to your user. Then call `{NAME}` with {get} to wait for the result, or \
             with {} for a new link.",
            call("answer") + r#", "text": "again"}"#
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
