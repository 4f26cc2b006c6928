//! `tools/call`: from a tool and its arguments to a message for the agent.

use std::collections::BTreeMap;

use duta_engine::{Streamed, TOOL_CALL};
use duta_types::{
    Error, ErrorKind, Json, Message, Operation, Part, Request, SKILL_ID, SendMessageRequest, Task,
    Version, hops,
};
use serde::Serialize;
use serde_json::json;

use super::catalog::{TEXT, Tool};
use super::content::ToolResult;
use super::follow::{Ending, Follower};
use super::question::{Question, Response};
use super::request::Params;
use super::response::Fault;
use super::{Visit, cancel, payment, random_id, task_tool, unexpected};
use crate::binding::{Exchange, header};
use crate::dispatch::{Answer, dispatch};
use crate::reply::Reply;

impl Visit<'_> {
    pub(super) async fn call(mut self, mut params: Params) -> Result<Reply, Fault> {
        self.exchange.report.lock().operation = Some(Operation::SendStreamingMessage);
        let hops = params.hops();
        let name = params.name.take().ok_or_else(|| Fault::params("`name` must name a tool"))?;
        let arguments = params.arguments.take().unwrap_or_else(|| json!({}).into());
        if !arguments.is_object() {
            return Err(Fault::params("`arguments` must be an object"));
        }
        if name == task_tool::NAME {
            // Whoever needs this tool has had no use of the protocol's own ways.
            (self.client.has_forms, self.client.has_tasks) = (false, false);
            return self.taught(self.go_on(&arguments, params.payment()).await);
        }
        let tool = self.catalog.tool(&name).ok_or_else(|| {
            Fault::params(format!("there is no tool `{name:.100}`; see `tools/list`"))
        })?;
        let refused = |error: Error| error.about_skill(tool.skill.as_deref().map(Into::into));
        self.check_access(&name, tool).map_err(refused)?;
        if let Some(state) = &params.request_state {
            return self.resume(tool, state, &params).await;
        }
        let limit = self.exchange.site.limits.max_delegation_depth;
        self.taught(match message(tool, arguments) {
            Ok(_) if hops.is_some_and(|hops| hops as usize >= limit) => {
                Err(Error::new(ErrorKind::UnsupportedOperation, hops::refusal(limit)))
            }
            Ok(mut message) => {
                message
                    .metadata
                    .extend(hops.map(|hops| (hops::KEY.to_owned(), json!(hops).into())));
                payment::attach(&mut message, params.payment());
                message.context_id = self.client.session.clone().unwrap_or_default();
                // A call that brings a payment is no repeat of the one that was asked for it.
                let payment = params.payment().map_or("", Json::as_str);
                let key = header(self.exchange.head, "idempotency-key");
                let key = key.map(|key| format!("{}\n{payment}", key.trim_matches('"')));
                self.send_once(message.into(), tool.reads_calls, key.as_deref()).await
            }
            Err(error) => Err(error),
        })
    }

    /// The engine would leave a task waiting for a sign-in, where an MCP host signs in on a 401.
    /// Only the plan knows who may call an agent that has no skills.
    fn check_access(&self, name: &str, tool: &Tool) -> Result<(), Error> {
        if tool.skill.is_none() || tool.policy.admits(&self.caller) {
            return Ok(());
        }
        let scopes = tool.policy.required_scopes();
        if self.caller.is_anonymous() {
            let message = format!("`{name}` needs sign-in: send a credential as a bearer token");
            return Err(Error::new(ErrorKind::Unauthenticated, message).needing_scopes(scopes));
        }
        let message = format!("`{name}` needs the scopes {scopes:?}, which your credential lacks");
        Err(Error::new(ErrorKind::PermissionDenied, message).needing_scopes(scopes))
    }

    /// Goes on with a call that was answered with `input_required`.
    async fn resume(&self, tool: &Tool, state: &str, params: &Params) -> Result<Reply, Fault> {
        let stale = || {
            Fault::params("`requestState` is unknown, expired or used; call the tool without it")
        };
        let task = match self.get(Question::task_in(state)).await {
            Err(error) if error.kind() == ErrorKind::TaskNotFound => return Err(stale()),
            task => task?,
        };
        let question = Question::of(&task)
            .filter(|question| question.state() == state && skill_of(&task) == tool.skill)
            .ok_or_else(stale)?
            .named();
        match question.read(params.input_responses.as_ref())? {
            Response::Answer(answer) => Ok(self.send(*answer, false).await?),
            Response::Declined => Ok(self.ending().reply(&self.cancel(&task.id).await?)),
            Response::Missing => Ok(self.ending().reply(&task)),
        }
    }

    /// Sends a message, and follows its turn. An agent that reads calls replies with no task only
    /// to say why it ran nothing.
    pub(super) async fn send(
        &self,
        request: SendMessageRequest,
        is_call: bool,
    ) -> Result<Reply, Error> {
        self.send_once(request, is_call, None).await
    }

    /// The same, where a call with effects that has the same `idempotency_key` is a repeat.
    async fn send_once(
        &self,
        mut request: SendMessageRequest,
        is_call: bool,
        idempotency_key: Option<&str>,
    ) -> Result<Reply, Error> {
        let flight = self.client.session.as_ref().map(|session| {
            let id = self.responder.id.get();
            request.message.message_id.insert_str(0, &cancel::message_prefix(session, id));
            self.exchange.site.tool_calls.enter(&self.caller, session, id)
        });
        let exchange = Exchange { idempotency_key, ..self.exchange };
        let request = Request::SendStreamingMessage(request);
        match dispatch(exchange, self.caller.clone(), request, Version::V1_0).await? {
            Answer::Stream(Streamed::Task(events)) => {
                let follower = Follower::new(self, events).owning(self, flight);
                // Only since 2026-07-28 is closing the connection a way to cancel. A client that
                // sends a key means to ask again if its connection breaks.
                let cancels = self.client.version.is_stateless() && idempotency_key.is_none();
                follower.canceling_on_hang_up(cancels).reply(self).await
            }
            Answer::Stream(Streamed::Message(message)) => {
                let result = ToolResult::of_message(&message.parts, self.client.version);
                Ok(self.responder.reply(if is_call { result.into_error() } else { result }))
            }
            Answer::Whole(_) => Err(unexpected()),
        }
    }

    pub(super) fn ending(&self) -> Ending {
        Ending {
            responder: self.responder.clone(),
            client: self.client.clone(),
            retention: self.exchange.engine.retention(&self.caller),
        }
    }

    /// A model is shown a result and not an error, so what it could mend goes as a result.
    fn taught(&self, outcome: Result<Reply, Error>) -> Result<Reply, Fault> {
        match outcome.inspect_err(|error| self.exchange.refused(error)) {
            Err(error)
                if !error.kind().is_http_refusal() && error.kind() != ErrorKind::Internal =>
            {
                Ok(self.responder.reply(ToolResult::text(error.message()).into_error()))
            }
            outcome => Ok(outcome?),
        }
    }
}

/// The call, in the form that the tool's agent reads.
fn message(tool: &Tool, arguments: Json) -> Result<Message, Error> {
    #[derive(Serialize)]
    struct Call<'a, T> {
        skill: Option<&'a str>,
        input: T,
    }
    fn call(tool: &Tool, input: impl Serialize) -> Result<Part, Error> {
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
        let lesson = r#"Nothing was run. This tool takes one string, like this: {"text": "hello"}"#;
        Error::new(ErrorKind::InvalidParams, lesson)
    })
}

fn skill_of(task: &Task) -> Option<String> {
    task.history.first()?.metadata.get(SKILL_ID)?.to().ok()
}
