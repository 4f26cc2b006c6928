//! What a model reads of a call: Duta's own account first, and then the agent's words, quoted.

use duta_client::{ClientError, ClientErrorKind};
use duta_types::{ErrorKind, Message, Task, TaskExt, TaskState, TaskStatusExt};
use rmcp::model::{CallToolResult, ContentBlock};

use super::agent::ToolAgent;
use super::outcome::{AgentReply, DeliveryState, ToolCallError};
use super::tools::{ArgumentError, ToolKind};
use super::{ids, quote};

const RESULT_BYTES: usize = 32_000;
const STATUS_BYTES: usize = 8_000;
const ERROR_BYTES: usize = 2_000;
const PROGRESS_BYTES: usize = 200;

const SIGN_IN: &str = "Only the user can give this agent a credential, with --api-key-for or \
    --bearer-for on `duta mcp`. Never put one in a message.";

pub(super) fn of(agent: &ToolAgent, outcome: Result<AgentReply, ToolCallError>) -> CallToolResult {
    let mut reply = ReplyText { agent, text: String::new() };
    let failed = match &outcome {
        Ok(AgentReply::Message(message)) => {
            reply.message(message);
            false
        }
        Ok(AgentReply::Task(task)) => {
            reply.task(task);
            matches!(task.status.state, TaskState::Failed | TaskState::Rejected)
        }
        Err(call_error) => {
            reply.call_error(call_error);
            true
        }
    };
    let content = vec![ContentBlock::text(reply.text)];
    if failed { CallToolResult::error(content) } else { CallToolResult::success(content) }
}

pub(super) fn wrong_arguments(error: &ArgumentError) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("Nothing was sent: {error}."))])
}

pub(super) fn progress(agent: &ToolAgent, task: &Task) -> String {
    let mut reply = ReplyText { agent, text: format!("Waiting for the agent at {agent}.") };
    reply.id("task_id", &task.id);
    let said = task.status.message.as_ref().map(Message::text).unwrap_or_default();
    reply.quote("Its status", &said, PROGRESS_BYTES);
    reply.text
}

struct ReplyText<'a> {
    agent: &'a ToolAgent,
    text: String,
}

impl ReplyText<'_> {
    fn message(&mut self, message: &Message) {
        self.text = format!("The agent at {} replied with a message.", self.agent);
        self.id("task_id", &message.task_id);
        self.id("context_id", &message.context_id);
        self.quote("Its message", &quote::parts(&message.parts, "\n"), RESULT_BYTES);
    }

    fn task(&mut self, task: &Task) {
        let [_, answer, get, cancel] = ToolKind::ALL.map(|kind| kind.name(self.agent));
        let standing = match task.status.state {
            TaskState::Completed => "completed the task.".to_owned(),
            TaskState::Failed => "failed at the task.".to_owned(),
            TaskState::Rejected => "rejected the task.".to_owned(),
            TaskState::Canceled => "canceled the task.".to_owned(),
            TaskState::InputRequired => format!(
                "needs more input. To answer, call {answer} with this task_id. To give up, call \
                 {cancel}."
            ),
            _ if task.status.connect_link().is_some() => format!(
                "waits for your user to connect an account at its link. After that, call {get} \
                 with this task_id."
            ),
            _ if task.status.awaits_approval() => {
                format!("waits for a person's approval. Later, call {get} with this task_id.")
            }
            TaskState::AuthRequired => format!(
                "waits for a sign-in or an approval. {SIGN_IN} After a sign-in, call {answer} with \
                 this task_id. After an approval, call {get}."
            ),
            _ => format!(
                "is still working. Do not send the message again. To wait for the result, call \
                 {get} with this task_id. To stop the task, call {cancel}."
            ),
        };
        self.text = format!("The agent at {} {standing}", self.agent);
        self.id("task_id", &task.id);
        self.id("context_id", &task.context_id);

        // An artifact's text parts are chunks of one text.
        let artifacts = task.artifacts.iter().map(|artifact| quote::parts(&artifact.parts, ""));
        let result = artifacts.collect::<Vec<_>>().join("\n\n");
        let said = task.answer_in_history().or(task.status.message.as_ref());
        let said = said.map(|message| quote::parts(&message.parts, "\n")).unwrap_or_default();
        if said != result {
            let cap = if result.is_empty() { RESULT_BYTES } else { STATUS_BYTES };
            self.quote("Its message", &said, cap);
        }
        self.quote("Its output", &result, RESULT_BYTES);
    }

    fn call_error(&mut self, ToolCallError { delivery, error, task_id }: &ToolCallError) {
        let (agent, get) = (self.agent, ToolKind::Get.name(self.agent));
        self.text = match delivery {
            DeliveryState::Unsent => {
                format!("Nothing was sent: the agent at {agent} cannot be called now.")
            }
            DeliveryState::Failed => format!("The call to the agent at {agent} failed."),
            DeliveryState::Unknown if task_id.is_empty() => format!(
                "The outcome is unknown: the agent at {agent} may have acted on the message. It \
                 was not sent again. Ask the user before you repeat it, since it may run twice."
            ),
            DeliveryState::Unknown => format!(
                "The outcome is unknown: the agent at {agent} may have acted on the message. It \
                 was not sent again. Before you repeat it, call {get} with this task_id."
            ),
            DeliveryState::Lost => format!(
                "The outcome is unknown: the task of the agent at {agent} could not be followed, \
                 and may be going on. Do not send the message again. Call {get} with this task_id."
            ),
        };
        if let Some(hint) = error.as_ref().map_or(Some("No answer came in time."), hint) {
            self.text.extend([" ", hint]);
        }
        self.id("task_id", task_id);
        if let Some(error) = error {
            self.quote("The error, which may quote the agent", &error.to_string(), ERROR_BYTES);
        }
    }

    fn id(&mut self, name: &str, id: &str) {
        match ids::seal(&self.agent.address, id) {
            Some(sealed) => self.text += &format!("\n{name}: {sealed}"),
            None if id.is_empty() => {}
            None => self.text += &format!("\nThe agent's {name} is too long to be used."),
        }
    }

    fn quote(&mut self, what: &str, text: &str, cap: usize) {
        if !text.is_empty() {
            self.text.extend(["\n\n", &quote::block(what, text, cap, &self.agent.secrets)]);
        }
    }
}

fn hint(error: &ClientError) -> Option<&'static str> {
    use ClientErrorKind::*;
    Some(match error.kind() {
        Protocol(ErrorKind::Unauthenticated | ErrorKind::PermissionDenied) => SIGN_IN,
        Protocol(ErrorKind::LimitExceeded) => "The agent is at a limit. Try again later.",
        UntrustedOrigin => "If the user trusts that origin, `duta mcp` takes --trust-origin.",
        AddressRefused => "If the user trusts that address, `duta mcp` takes --egress-allow.",
        _ => return None,
    })
}
