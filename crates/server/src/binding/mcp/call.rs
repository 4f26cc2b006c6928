//! `tools/call`: turns a tool's name and arguments into a message for the agent.

use std::collections::BTreeMap;

use duta_engine::StreamReply;
use duta_types::mcp::TOOL_CALL;
use duta_types::{
    Error, ErrorExt, ErrorKind, ErrorKindExt, Json, Message, Operation, Part, Request, SKILL_ID,
    SendMessageRequest, Task, Version, hops,
};
use serde::Serialize;
use serde_json::json;

use super::catalog::{PublishedTool, TEXT};
use super::connect::LinkElicitation;
use super::content::ToolResult;
use super::follow::{TaskResponder, ToolCallFollower};
use super::question::{FormResponse, TaskQuestion};
use super::request::McpParams;
use super::response::McpErrorReply;
use super::{McpCall, cancel, payment, random_id, task_tool, unexpected};
use crate::binding::{Exchange, header};
use crate::dispatch::{CallOutput, dispatch};
use crate::reply::Reply;

impl McpCall<'_> {
    pub(super) async fn call(mut self, mut params: McpParams) -> Result<Reply, McpErrorReply> {
        self.exchange.report.lock().operation = Some(Operation::SendStreamingMessage);
        let hops = params.hops();
        let name =
            params.name.take().ok_or_else(|| McpErrorReply::params("`name` must name a tool"))?;
        let arguments = params.arguments.take().unwrap_or_else(|| json!({}).into());
        if !arguments.is_object() {
            return Err(McpErrorReply::params("`arguments` must be an object"));
        }
        if name == task_tool::NAME {
            // A client that calls this tool is not using MCP's own forms or tasks, so it is not
            // offered them.
            self.client.has_urls = false;
            (self.client.has_forms, self.client.has_tasks) = (false, false);
            return self.error_as_result(self.call_task_tool(&arguments, params.payment()).await);
        }
        let tool = self.catalog.tool(&name).ok_or_else(|| {
            McpErrorReply::params(format!("there is no tool `{name:.100}`; see `tools/list`"))
        })?;
        let refused =
            |error: Error| error.with_refused_skill(tool.skill.as_deref().map(Into::into));
        self.check_access(&name, tool).map_err(refused)?;
        if let Some(state) = &params.request_state {
            return self.resume(tool, state, &params).await;
        }
        let limit = self.exchange.state.limits.max_delegation_depth;
        self.error_as_result(match message(tool, arguments) {
            Ok(_) if hops.is_some_and(|hops| hops as usize >= limit) => {
                Err(Error::new(ErrorKind::UnsupportedOperation, hops::limit_reached(limit)))
            }
            Ok(mut message) => {
                let counted = hops.map(|hops| (hops::KEY.to_owned(), json!(hops).into()));
                message.metadata.extend(counted);
                payment::attach(&mut message, params.payment());
                message.context_id = self.client.session.clone().unwrap_or_default();
                // The payment is part of the key, so that a call which brings a payment is not
                // taken for a repeat of the call that was asked to pay.
                let payment = params.payment().map_or("", Json::as_str);
                let key = header(self.exchange.head, "idempotency-key");
                let key = key.map(|key| format!("{}\n{payment}", key.trim_matches('"')));
                self.send_once(message.into(), tool.reads_calls, key.as_deref()).await
            }
            Err(error) => Err(error),
        })
    }

    /// Refuses a caller who lacks the sign-in or the scopes. The engine would leave a task waiting
    /// for a sign-in, but an MCP host signs in only after a 401. An agent with no skills is not
    /// checked here, since only its plan knows who may call it.
    fn check_access(&self, name: &str, tool: &PublishedTool) -> Result<(), Error> {
        if tool.skill.is_none() || tool.policy.admits(&self.caller) {
            return Ok(());
        }
        let scopes = tool.policy.required_scopes();
        let error = if self.caller.is_anonymous() {
            let message = format!("`{name}` needs sign-in: send a credential as a bearer token");
            Error::new(ErrorKind::Unauthenticated, message)
        } else {
            let message =
                format!("`{name}` needs the scopes {scopes:?}, which your credential lacks");
            Error::new(ErrorKind::PermissionDenied, message)
        };
        Err(error.with_required_scopes(scopes))
    }

    /// Continues a call that was answered with `input_required`.
    async fn resume(
        &self,
        tool: &PublishedTool,
        state: &str,
        params: &McpParams,
    ) -> Result<Reply, McpErrorReply> {
        let stale = || {
            McpErrorReply::params(
                "`requestState` is unknown, expired or used; call the tool without it",
            )
        };
        let task = match self.get(TaskQuestion::task_in(state)).await {
            Err(error) if error.kind() == ErrorKind::TaskNotFound => return Err(stale()),
            task => task?,
        };
        if LinkElicitation::task_in(state).is_some() && skill_of(&task) == tool.skill {
            return Ok(self.after_link(task, params).await?);
        }
        let question = TaskQuestion::of(&task)
            .filter(|question| question.state() == state && skill_of(&task) == tool.skill)
            .ok_or_else(stale)?
            .named();
        match question.read(params.input_responses.as_ref())? {
            FormResponse::Answer(answer) => Ok(self.send(*answer, false).await?),
            FormResponse::Declined => {
                Ok(self.task_responder().reply(&self.cancel(&task.id).await?))
            }
            FormResponse::Missing => Ok(self.task_responder().reply(&task)),
        }
    }

    /// Continues a call whose user was asked to open a link. The task may have gone on already.
    async fn after_link(&self, task: Task, params: &McpParams) -> Result<Reply, Error> {
        let responses = params.input_responses.as_ref();
        let task = match LinkElicitation::of(&task).map(|link| link.answer(responses)) {
            Some(Some(answer)) if answer.is_refusal() => self.cancel(&task.id).await?,
            Some(None) => task,
            _ => return self.wait_for(&task.id).await,
        };
        Ok(self.task_responder().reply(&task))
    }

    /// Sends a message, and follows its turn. With `is_call`, a direct reply is an error result,
    /// since an agent that reads calls replies directly only to say why it ran nothing.
    pub(super) async fn send(
        &self,
        request: SendMessageRequest,
        is_call: bool,
    ) -> Result<Reply, Error> {
        self.send_once(request, is_call, None).await
    }

    /// Does what [`Self::send`] does. A call with effects is a repeat if its `idempotency_key` has
    /// been seen before.
    async fn send_once(
        &self,
        mut request: SendMessageRequest,
        is_call: bool,
        idempotency_key: Option<&str>,
    ) -> Result<Reply, Error> {
        let in_flight = self.client.session.as_ref().map(|session| {
            let id = self.responder.id.get();
            request.message.message_id.insert_str(0, &cancel::message_prefix(session, id));
            self.exchange.state.tool_calls.enter(&self.caller, session, id)
        });
        let exchange = Exchange { idempotency_key, ..self.exchange };
        let request = Request::SendStreamingMessage(request);
        match dispatch(exchange, self.caller.clone(), request, Version::V1_0).await? {
            CallOutput::Stream(StreamReply::Task(events)) => {
                // Closing the connection cancels a call only since MCP 2026-07-28. A client that
                // sends an idempotency key means to ask again if its connection breaks, so its call
                // is not canceled.
                let cancels = self.client.version.is_stateless() && idempotency_key.is_none();
                ToolCallFollower::new(self, events)
                    .owning(self, in_flight, cancels)
                    .reply(self)
                    .await
            }
            CallOutput::Stream(StreamReply::Message(message)) => {
                let result = ToolResult::of_message(&message.parts, self.client.version);
                Ok(self.responder.reply(if is_call { result.into_error() } else { result }))
            }
            CallOutput::Whole(_) => Err(unexpected()),
        }
    }

    pub(super) fn task_responder(&self) -> TaskResponder {
        TaskResponder {
            responder: self.responder.clone(),
            client: self.client.clone(),
            retention: self.exchange.engine.retention(&self.caller),
        }
    }

    /// Turns an error that the calling model could correct into a tool result, since hosts show
    /// their model results but not errors.
    fn error_as_result(&self, outcome: Result<Reply, Error>) -> Result<Reply, McpErrorReply> {
        match outcome.inspect_err(|error| self.exchange.refused(error)) {
            Err(error) if !error.kind().is_http_error() && error.kind() != ErrorKind::Internal => {
                Ok(self.responder.reply(ToolResult::text(error.message()).into_error()))
            }
            outcome => Ok(outcome?),
        }
    }
}

/// The call, in the form that the tool's agent reads.
fn message(tool: &PublishedTool, arguments: Json) -> Result<Message, Error> {
    #[derive(Serialize)]
    struct Call<'a, T> {
        skill: Option<&'a str>,
        input: T,
    }
    fn call(tool: &PublishedTool, input: impl Serialize) -> Result<Part, Error> {
        let call = Json::of(&Call { skill: tool.skill.as_deref(), input });
        call.map(Part::data).map_err(|error| Error::field("arguments", error.to_string()))
    }
    let part = match (&tool.input_type, tool.reads_calls) {
        (Some(_), true) => call(tool, arguments)?,
        (Some(media_type), false) => Part::data(arguments).with_media_type(media_type),
        (None, true) => call(tool, text(&arguments)?)?,
        (None, false) => Part::text(text(&arguments)?),
    };
    let mut message = Message::user([part]);
    message.message_id = random_id();
    if let Some(skill) = &tool.skill {
        message.set_skill(skill);
    }
    if tool.reads_calls {
        message.metadata.insert(TOOL_CALL.to_owned(), json!(true).into());
    }
    Ok(message)
}

fn text(arguments: &Json) -> Result<String, Error> {
    let fields = arguments.to::<BTreeMap<String, String>>().ok().filter(|it| it.len() == 1);
    fields.and_then(|mut fields| fields.remove(TEXT)).ok_or_else(|| {
        let hint = r#"Nothing was run. This tool takes one string, like this: {"text": "hello"}"#;
        Error::new(ErrorKind::InvalidParams, hint)
    })
}

fn skill_of(task: &Task) -> Option<String> {
    task.history.first()?.metadata.get(SKILL_ID)?.to().ok()
}
