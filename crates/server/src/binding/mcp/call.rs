//! `tools/call`: turns a tool's name and arguments into a message for the agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use duta_engine::StreamReply;
use duta_engine::ext::*;
use duta_types::listing::DESCRIBE;
use duta_types::mcp::TOOL_CALL;
use duta_types::{
    Error, ErrorExt, ErrorKind, ErrorKindExt, Json, Message, Operation, Part, Request, SKILL_ID,
    SendMessageRequest, Task, Version, hops,
};
use serde::Serialize;
use serde_json::json;

use super::connect::LinkElicitation;
use super::content::{DataUse, ToolResult};
use super::follow::{TaskResponder, ToolCallFollower};
use super::question::{FormResponse, TaskQuestion};
use super::request::McpParams;
use super::response::McpErrorReply;
use super::skill_tools::{SkillTool, unwrapped, with_wrapped_examples};
use super::tool::{PublishedTool, TEXT};
use super::{McpCall, cancel, payment, random_id, task_tool, unexpected};
use crate::binding::{Exchange, header};
use crate::dispatch::{CallOutput, dispatch};
use crate::reply::Reply;

/// A tool whose agent reads calls, and the way in which it was called.
struct CalledTool<'a> {
    tool: &'a PublishedTool,
    through: Option<SkillTool>,
}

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
        let catalog = Arc::clone(&self.catalog);
        let through = SkillTool::named(&name).filter(|_| catalog.has_search());
        let (tool, arguments) = match through.map(|it| it.open(&catalog, &arguments)) {
            Some(Ok(opened)) => opened,
            Some(Err(error)) => return self.error_as_result(Err(error)),
            None => {
                let tool = catalog.tool(&name).ok_or_else(|| {
                    let why = match catalog.has_search() {
                        true => format!(", or ask `{DESCRIBE}` whether it is withheld"),
                        false => String::new(),
                    };
                    McpErrorReply::params(format!(
                        "there is no tool `{name:.100}`; see `tools/list`{why}"
                    ))
                })?;
                (tool, unwrapped(tool, &arguments).unwrap_or(arguments))
            }
        };
        // `duta_read` and `duta_write` have no output schema, whatever the skill has.
        let data = Some(tool.data_use(self.client.version));
        self.client.results.data =
            data.filter(|data| through.is_none() || *data != DataUse::Always).unwrap_or_default();
        self.check_access(tool)
            .map_err(|it| it.with_refused_skill(tool.skill().map(Into::into)))?;
        if let Some(Err(error)) = through.map(|through| through.check(tool)) {
            return self.error_as_result(Err(error));
        }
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
                let called = tool.profile.reads_calls().then_some(CalledTool { tool, through });
                self.send_once(message.into(), called, key.as_deref()).await
            }
            Err(error) => Err(error),
        })
    }

    /// Refuses a caller who lacks the sign-in or the scopes. The engine would leave a task waiting
    /// for a sign-in, but an MCP host signs in only after a 401. An agent with no skills is not
    /// checked here, since only its plan knows who may call it.
    fn check_access(&self, tool: &PublishedTool) -> Result<(), Error> {
        if tool.skill().is_none() || tool.policy().admits(&self.caller) {
            return Ok(());
        }
        let (name, scopes) = (&tool.name, tool.policy().required_scopes());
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
        if LinkElicitation::task_in(state).is_some() && skill_of(&task).as_deref() == tool.skill() {
            return Ok(self.after_link(task, params).await?);
        }
        let question = TaskQuestion::of(&task)
            .filter(|question| {
                question.state() == state && skill_of(&task).as_deref() == tool.skill()
            })
            .ok_or_else(stale)?
            .named();
        match question.read(params.input_responses.as_ref())? {
            FormResponse::Answer(answer) => Ok(self.send(*answer).await?),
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

    /// Sends a message, and follows its turn.
    pub(super) async fn send(&self, request: SendMessageRequest) -> Result<Reply, Error> {
        self.send_once(request, None, None).await
    }

    /// Does what [`Self::send`] does. A call with effects is a repeat if its `idempotency_key` has
    /// been seen before. With `called`, a direct reply is an error result, since an agent that reads
    /// calls replies directly only to say why it ran nothing.
    async fn send_once(
        &self,
        mut request: SendMessageRequest,
        called: Option<CalledTool<'_>>,
        idempotency_key: Option<&str>,
    ) -> Result<Reply, Error> {
        let in_flight = self.client.session.as_ref().map(|session| {
            let id = self.responder.id.get();
            request.message.message_id.insert_str(0, &cancel::message_prefix(session, id));
            self.exchange.state.shared.tool_calls.enter(&self.caller, session, id)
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
                let result = ToolResult::of_message(&message.parts, self.client.results);
                Ok(self.responder.reply(match called {
                    Some(called) => result.reworded(|hint| called.reword(hint)).into_error(),
                    None => result,
                }))
            }
            CallOutput::Whole(_) | CallOutput::Encoded(_) => Err(unexpected()),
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

impl CalledTool<'_> {
    /// Puts the agent's reason for running nothing in the terms that the caller was shown.
    fn reword(&self, hint: &str) -> String {
        let tool = self.tool;
        if self.through.is_some() {
            return with_wrapped_examples(hint, tool);
        }
        let hint =
            hint.replace(&format!("`{}`", tool.profile.card.id), &format!("`{}`", tool.name));
        tool.mapping().map(|mapping| mapping.with_listed_names(&hint)).unwrap_or(hint)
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
        let call = Json::of(&Call { skill: tool.skill(), input });
        call.map(Part::data).map_err(|error| Error::field("arguments", error.to_string()))
    }
    let reads_calls = tool.profile.reads_calls();
    let part = match tool.mapping() {
        Some(mapping) => {
            let repeated =
                |why| Error::new(ErrorKind::InvalidParams, format!("Nothing was run: {why}."));
            let fields = mapping.restore(arguments).map_err(repeated)?;
            match reads_calls {
                true => call(tool, fields)?,
                false => Part::data(fields).with_media_type(tool.profile.media_type()),
            }
        }
        None if reads_calls => call(tool, text(&arguments)?)?,
        None => Part::text(text(&arguments)?),
    };
    let mut message = Message::user([part]);
    message.message_id = random_id();
    if let Some(skill) = tool.skill() {
        message.set_skill(skill);
    }
    if reads_calls {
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

pub(super) fn skill_of(task: &Task) -> Option<String> {
    task.history.first()?.metadata.get(SKILL_ID)?.to().ok()
}
