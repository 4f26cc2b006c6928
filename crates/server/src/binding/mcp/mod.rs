//! MCP over streamable HTTP: an agent's skills as tools.
//!
//! Nothing is kept between requests but the tasks themselves. Only `rmcp`'s types are used. Its
//! service would round numbers, and would read a body before its caller is authenticated.

mod call;
mod cancel;
mod catalog;
mod connect;
mod content;
mod file;
mod follow;
mod payment;
mod question;
mod request;
mod response;
mod skill_tools;
mod task_tool;
mod task_tool_call;
mod tasks;
mod tool;
mod version;

use std::sync::Arc;

use duta_engine::{Caller, new_context_id};
use duta_types::{BySerde, Error, ErrorKind, Request, Response, Task, Version};
use http::header::ORIGIN;
use http::{HeaderValue, StatusCode};
use rmcp::model::TASKS_EXTENSION_ID;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

pub(crate) use cancel::InFlightCalls;
pub(crate) use catalog::Catalog;

use super::{Exchange, RequestBody, Upload};
use crate::compression;
use crate::dispatch::{CallOutput, dispatch, unexpected};
use crate::reply::{self, Reply};
use connect::{LinkAnswer, LinkElicitation};
use request::{ClientFeatures, McpEnvelope, McpParams, OPENS_URLS, SESSION_HEADER};
use response::{McpErrorReply, Responder};
use version::VERSIONS;

/// How long a client may keep the list of tools, and so how late it may learn of a change.
const LIST_TTL_MS: u64 = 30_000;

/// An admitted request, and all that it takes to answer it.
struct McpCall<'a> {
    exchange: Exchange<'a>,
    caller: Caller,
    agent: &'a Arc<str>,
    catalog: Arc<Catalog>,
    client: ClientFeatures,
    responder: Responder,
}

pub(crate) async fn serve(exchange: Exchange<'_>, upload: Upload<impl RequestBody>) -> Reply {
    let refuse = |error: McpErrorReply, id: Option<&RawValue>| {
        exchange.refused(&error.cause());
        error.reply(id)
    };
    let (caller, body) = match exchange.receive(upload).await {
        Ok(received) => received,
        Err(error) => return refuse(error.into(), None),
    };
    let envelope = match check_origin(exchange, &caller).and_then(|()| McpEnvelope::read(&body)) {
        Ok(envelope) => envelope,
        Err(error) => return refuse(error, None),
    };
    answer(exchange, caller, &envelope).await.unwrap_or_else(|error| refuse(error, envelope.id))
}

/// Checks `Origin`, as MCP requires of every server. On a server with no `auth`, admission has
/// already checked it.
fn check_origin(exchange: Exchange<'_>, caller: &Caller) -> Result<(), McpErrorReply> {
    let is_local = !caller.is_anonymous() && !caller.is_signed_in();
    let mut origins = exchange.head.headers.get_all(ORIGIN).iter();
    if is_local || origins.all(|origin| exchange.state.cors.allows(origin)) {
        return Ok(());
    }
    let message = "a web page may call only if its origin is listed in `cors.origins`";
    Err(Error::new(ErrorKind::PermissionDenied, message).into())
}

async fn answer(
    exchange: Exchange<'_>,
    caller: Caller,
    envelope: &McpEnvelope<'_>,
) -> Result<Reply, McpErrorReply> {
    let (agent, catalog) = exchange.state.tools(exchange.agent)?;
    exchange.report.lock().agent = Some(agent.clone());
    if let Some((id, result)) = envelope.response() {
        take_link_answer(exchange, caller, &id, result).await?;
        return Ok(reply::json(StatusCode::ACCEPTED, ""));
    }
    let (method, params) = envelope.call()?;
    exchange.report.lock().set_mcp_request(&method, params.trace());
    let Some(id) = envelope.id else {
        if let ("notifications/cancelled", Some(session), Some(id)) =
            (&*method, request::session(exchange.head), &params.request_id)
        {
            cancel::cancel(exchange, agent, caller, &session, id.as_str()).await?;
        }
        return Ok(reply::json(StatusCode::ACCEPTED, ""));
    };
    let mut client = ClientFeatures::of(exchange.head, &method, &params)?;
    let responder = Responder::new(id, client.version, Arc::clone(&catalog));
    client.results.reads_on = catalog.reads_on();
    let call = McpCall { exchange, caller, agent, catalog, client, responder };
    match (&*method, call.client.version.is_stateless()) {
        ("initialize", false) => Ok(call.initialize(&params)),
        ("ping", false) => Ok(call.responder.reply(json!({}))),
        ("server/discover", true) => Ok(call.discover()),
        ("tools/list", _) => call.list(&params),
        // Hosts ask any server for these lists, and MCP's conformance suite expects an answer.
        ("prompts/list", _) => Ok(call.page(json!({ "prompts": [] }))),
        ("resources/list", _) => Ok(call.page(json!({ "resources": [] }))),
        ("resources/templates/list", _) => Ok(call.page(json!({ "resourceTemplates": [] }))),
        ("prompts/get" | "resources/read", _) => {
            Err(McpErrorReply::params("this server has only tools"))
        }
        ("tools/call", _) => call.call(params).await,
        ("tasks/get" | "tasks/update" | "tasks/cancel", true) => call.task(&method, params).await,
        (_, is_stateless) => Err(McpErrorReply::no_method(&method, is_stateless)),
    }
}

/// Cancels the task whose link the user has refused to open. No other request is sent to clients.
async fn take_link_answer(
    exchange: Exchange<'_>,
    caller: Caller,
    id: &str,
    result: Option<&RawValue>,
) -> Result<(), Error> {
    let answer = result.and_then(|result| serde_json::from_str::<LinkAnswer>(result.get()).ok());
    let Some(task) =
        LinkElicitation::task_in(id).filter(|_| answer.is_some_and(|it| it.is_refusal()))
    else {
        return Ok(());
    };
    match dispatch(exchange, caller, Request::CancelTask(task.into()), Version::V1_0).await {
        Err(error) if error.kind() != ErrorKind::TaskNotCancelable => Err(error),
        _ => Ok(()),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cached<T> {
    ttl_ms: u64,
    cache_scope: &'static str,
    #[serde(flatten)]
    result: T,
}

/// What a caller is shown depends on who it is, so no cache may share it.
fn cached<T>(result: T) -> Cached<T> {
    Cached { ttl_ms: LIST_TTL_MS, cache_scope: "private", result }
}

impl McpCall<'_> {
    fn initialize(&self, params: &McpParams) -> Reply {
        let mut reply = self.responder.reply(json!({
            "protocolVersion": version::negotiate(params.protocol_version.as_deref()),
            "capabilities": { "tools": {} },
            "serverInfo": self.catalog.server,
            "instructions": self.catalog.instructions(&self.caller),
        }));
        // Nothing is stored under a session's id. It only keeps one client's request ids and
        // context apart from another's, and says whether that client opens URLs.
        let session = new_context_id() + if params.declares_urls() { OPENS_URLS } else { "" };
        let session = HeaderValue::try_from(session).expect("these are valid in a header");
        reply.headers_mut().insert(SESSION_HEADER, session);
        reply
    }

    fn discover(&self) -> Reply {
        self.responder.reply(BySerde(cached(json!({
            "supportedVersions": VERSIONS.map(|version| version.0),
            "capabilities": {
                "tools": {}, "prompts": {}, "resources": {}, "extensions": { TASKS_EXTENSION_ID: {} },
            },
            "instructions": self.catalog.instructions(&self.caller),
        }))))
    }

    fn list(&self, params: &McpParams) -> Result<Reply, McpErrorReply> {
        #[derive(Serialize)]
        struct List<T> {
            tools: T,
        }
        if params.cursor.as_ref().is_some_and(|cursor| !cursor.is_empty()) {
            return Err(McpErrorReply::params("the list has one page; leave out `cursor`"));
        }
        self.exchange.check_unread_replies(&self.caller)?;
        let list = if params.hops().is_some() { Catalog::own_list } else { Catalog::list };
        let mut reply =
            self.page(List { tools: list(&self.catalog, &self.caller, self.client.version) });
        compression::compress(self.exchange.head, &mut reply);
        Ok(reply)
    }

    fn page(&self, list: impl Serialize) -> Reply {
        match self.client.version.is_stateless() {
            true => self.responder.reply(BySerde(cached(list))),
            false => self.responder.reply(BySerde(list)),
        }
    }

    async fn dispatch(&self, request: Request) -> Result<CallOutput, Error> {
        dispatch(self.exchange, self.caller.clone(), request, Version::V1_0).await
    }

    async fn get(&self, id: &str) -> Result<Task, Error> {
        self.task_of(Request::GetTask(id.into())).await
    }

    /// Cancels a task and returns it. A task that cannot be canceled is returned as it is.
    async fn cancel(&self, id: &str) -> Result<Task, Error> {
        match self.task_of(Request::CancelTask(id.into())).await {
            Err(error) if error.kind() == ErrorKind::TaskNotCancelable => self.get(id).await,
            outcome => outcome,
        }
    }

    async fn task_of(&self, request: Request) -> Result<Task, Error> {
        match self.dispatch(request).await? {
            CallOutput::Whole(Response::Task(task)) => Ok(task),
            _ => Err(unexpected()),
        }
    }
}

fn random_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
