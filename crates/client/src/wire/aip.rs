//! Calls an AIP agent as its leader, and shows its tasks as those of A2A.
//!
//! Each command names its session, and A2A's requests do not. So a task's id here is its session's id
//! and its own, with a slash between.

use duta_types::aip::{self, Command, CommandKind, DataItem, Outgoing, State, TaskResult};
use duta_types::jsonrpc::ResponseEnvelope;
use duta_types::{
    AgentCard, AgentInterface, Binding, Message, Request, Response, SendMessageResponse, Task,
    TaskState, TaskStatus, Version, decode_reply as decode,
};
use http::Method;
use http::header::{CONTENT_TYPE, HeaderValue};
use serde::Serialize;
use url::Url;

use super::{TIMEOUT, Transport};
use crate::channel::ResponseHead;
use crate::{ClientError, fresh_id};

#[derive(Serialize)]
struct RpcRequest {
    jsonrpc: &'static str,
    id: String,
    method: &'static str,
    params: RpcParams,
}

#[derive(Serialize)]
struct RpcParams {
    command: Outgoing<Command>,
}

/// Stands in for the card of the AIP agent at `url`, which has none of its own to read.
pub(crate) fn card(url: &Url) -> AgentCard {
    let mut card = AgentCard::default();
    "AIP agent".clone_into(&mut card.name);
    "Takes a task in plain words or as data.".clone_into(&mut card.description);
    card.supported_interfaces =
        vec![AgentInterface::new(url.as_str(), Binding::JsonRpc, Version::V1_0)];
    card
}

/// The id of the task that `message` starts.
pub(crate) fn new_task_id(message: &Message) -> String {
    format!("{}/{}", message.context_id, message.message_id)
}

impl Transport {
    pub(super) async fn call_aip(
        &self,
        leader: &str,
        request: Request,
    ) -> Result<Response, ClientError> {
        match request {
            Request::SendMessage(send) => {
                let (kind, task) = match send.message.task_id.is_empty() {
                    true => (CommandKind::Start, new_task_id(&send.message)),
                    false => (CommandKind::Continue, send.message.task_id),
                };
                let Message { message_id, parts, metadata, .. } = send.message;
                let command = Command {
                    id: message_id,
                    data_items: Some(DataItem::all(parts)),
                    command_params: Some(metadata),
                    ..command(leader, kind, &task)
                };
                self.rpc(command, task)
                    .await
                    .map(|task| Response::Sent(SendMessageResponse::Task(task)))
            }
            Request::GetTask(get) => {
                self.command(leader, CommandKind::Get, get.id).await.map(Response::Task)
            }
            Request::CancelTask(cancel) => {
                self.command(leader, CommandKind::Cancel, cancel.id).await.map(Response::Task)
            }
            other => Err(ClientError::from(other.operation().unsupported()).unsent()),
        }
    }

    /// Sends a command that has no content.
    pub(crate) async fn command(
        &self,
        leader: &str,
        kind: CommandKind,
        task: String,
    ) -> Result<Task, ClientError> {
        self.rpc(command(leader, kind, &task), task).await
    }

    async fn rpc(&self, command: Command, task: String) -> Result<Task, ClientError> {
        // A partner may do all of its work before it answers a message.
        let timeout = command.data_items.is_none().then_some(TIMEOUT);
        let params = RpcParams { command: Outgoing::command(command) };
        let body = serde_json::to_vec(&RpcRequest {
            jsonrpc: "2.0",
            id: fresh_id(),
            method: "rpc",
            params,
        });
        let mut request = duta_net::Request::new(Method::POST, self.url.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .body(body.expect("the model always serialises"));
        request.timeout = timeout;
        let response = self.channel.send(request).await?;
        let (head, body) = (ResponseHead::of(&response), self.channel.read(response).await?);
        if !head.status.is_success() {
            return Err(head.error_by(&body, |body, status| {
                Some(aip::read_error(body.get("error")?, status))
            }));
        }
        let invalid =
            |why| ClientError::invalid_reply(format!("it is no AIP task: {why}")).unanswered();
        match decode(&body).map_err(invalid)? {
            ResponseEnvelope { error: Some(error), .. } => Err(aip::read_error(&error, 200).into()),
            ResponseEnvelope { result, .. } => {
                let result = result.map_or("null", |result| result.get());
                Ok(as_task(task, decode(result.as_bytes()).map_err(invalid)?))
            }
        }
    }
}

fn command(leader: &str, kind: CommandKind, task: &str) -> Command {
    let (session, task) = task.rsplit_once('/').unwrap_or(("", task));
    Command {
        id: fresh_id(),
        sender_id: leader.to_owned(),
        command: kind,
        task_id: Some(task.to_owned()),
        session_id: Some(session.to_owned()).filter(|id| !id.is_empty()),
        group_id: None,
        data_items: None,
        command_params: None,
    }
}

fn as_task(id: String, TaskResult { status, products, .. }: TaskResult) -> Task {
    let state = match status.state {
        State::Accepted => TaskState::Submitted,
        State::Working => TaskState::Working,
        State::AwaitingInput => TaskState::InputRequired,
        State::AwaitingCompletion | State::Completed => TaskState::Completed,
        State::Canceled => TaskState::Canceled,
        State::Failed => TaskState::Failed,
        State::Rejected => TaskState::Rejected,
    };
    // A partner may withdraw a product, and an artifact cannot be taken back. So the products of a
    // task that has not ended are no artifacts, and those that go with a question are part of it.
    let (mut said, mut products) =
        (status.data_items.unwrap_or_default(), products.unwrap_or_default());
    if state == TaskState::InputRequired {
        said.extend(products.drain(..).flat_map(|product| product.data_items));
    }
    products.retain(|_| state.is_terminal());
    let message = Some(said).filter(|items| !items.is_empty()).map(|items| {
        let mut message = Message::agent(items);
        // The id tells one question from the next.
        message.message_id.clone_from(&status.state_changed_at);
        message
    });
    let session = id.rsplit_once('/').unwrap_or_default().0.to_owned();
    let mut task = Task::new(id, session);
    task.status = TaskStatus::new(state, message, status.state_changed_at.parse().ok());
    task.artifacts = products.into_iter().map(Into::into).collect();
    task
}
