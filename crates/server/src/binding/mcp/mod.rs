//! MCP over streamable HTTP: an agent's skills as tools.
//!
//! Nothing is kept between requests but the tasks themselves. `rmcp` gives the model and not the
//! service, which would round numbers, and read a body before its caller is admitted.

mod call;
mod cancel;
mod catalog;
mod content;
mod follow;
mod in_flight;
mod payment;
mod question;
mod request;
mod response;
mod task_tool;
mod tasks;

use std::sync::Arc;

use duta_engine::{Caller, new_context_id};
use duta_types::{
    CancelTaskRequest, Error, ErrorKind, GetTaskRequest, Request, Response, Task, Version,
};
use http::header::ORIGIN;
use http::{HeaderValue, StatusCode};
use rmcp::model::TASKS_EXTENSION_ID;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

pub(crate) use catalog::Catalog;
pub(crate) use in_flight::InFlight;

use super::{Exchange, RequestBody, Upload};
use crate::dispatch::{Answer, dispatch};
use crate::reply::{self, JSON, Reply};
use request::{Client, Envelope, Params, SESSION_HEADER, VERSIONS};
use response::{Fault, Responder};

/// How long a client may keep the list of tools, and so how late it may learn of a change.
const LIST_TTL_MS: u64 = 30_000;

/// An admitted request, and all that it takes to answer it.
struct Visit<'a> {
    exchange: Exchange<'a>,
    caller: Caller,
    agent: &'a Arc<str>,
    catalog: Arc<Catalog>,
    client: Client,
    responder: Responder,
}

pub(crate) async fn serve(exchange: Exchange<'_>, upload: Upload<impl RequestBody>) -> Reply {
    let refuse = |fault: Fault, id: Option<&RawValue>| {
        exchange.refused(&fault.cause());
        fault.reply(id)
    };
    let (caller, body) = match exchange.receive(upload).await {
        Ok(received) => received,
        Err(error) => return refuse(error.into(), None),
    };
    let envelope = match check_origin(exchange, &caller).and_then(|()| Envelope::read(&body)) {
        Ok(envelope) => envelope,
        Err(fault) => return refuse(fault, None),
    };
    answer(exchange, caller, &envelope).await.unwrap_or_else(|fault| refuse(fault, envelope.id))
}

/// MCP asks this of every server. Where there is no `auth`, the authenticator has seen to it.
fn check_origin(exchange: Exchange<'_>, caller: &Caller) -> Result<(), Fault> {
    let is_local = !caller.is_anonymous() && !caller.is_signed_in();
    let mut origins = exchange.head.headers.get_all(ORIGIN).iter();
    if is_local || origins.all(|origin| exchange.site.cors.allows(origin)) {
        return Ok(());
    }
    let message = "a web page may call only if its origin is listed in `cors.origins`";
    Err(Error::new(ErrorKind::PermissionDenied, message).into())
}

async fn answer(
    exchange: Exchange<'_>,
    caller: Caller,
    envelope: &Envelope<'_>,
) -> Result<Reply, Fault> {
    let (agent, catalog) = exchange.site.tools(exchange.agent)?;
    exchange.report.lock().agent = Some(agent.clone());
    let (method, params) = envelope.call()?;
    exchange.report.lock().asking_by_mcp(&method, params.trace());
    let Some(id) = envelope.id else {
        if let ("notifications/cancelled", Some(session), Some(id)) =
            (&*method, request::session(exchange.head), &params.request_id)
        {
            cancel::cancel(exchange, agent, caller, &session, id.as_str()).await?;
        }
        let mut reply = reply::whole(JSON, "");
        *reply.status_mut() = StatusCode::ACCEPTED;
        return Ok(reply);
    };
    let client = Client::of(exchange.head, &method, &params)?;
    let responder = Responder::new(id, client.version, Arc::clone(&catalog));
    let visit = Visit { exchange, caller, agent, catalog, client, responder };
    match (&*method, visit.client.version.is_stateless()) {
        ("initialize", false) => Ok(visit.initialize(&params)),
        ("ping", false) => Ok(visit.responder.reply(json!({}))),
        ("server/discover", true) => Ok(visit.discover()),
        ("tools/list", _) => visit.list(&params),
        // Hosts ask for these of any server, and MCP's own suite wants them answered.
        ("prompts/list", _) => Ok(visit.page(json!({ "prompts": [] }))),
        ("resources/list", _) => Ok(visit.page(json!({ "resources": [] }))),
        ("resources/templates/list", _) => Ok(visit.page(json!({ "resourceTemplates": [] }))),
        ("prompts/get" | "resources/read", _) => Err(Fault::params("this server has only tools")),
        ("tools/call", _) => visit.call(params).await,
        ("tasks/get" | "tasks/update" | "tasks/cancel", true) => visit.task(&method, params).await,
        (_, is_stateless) => Err(Fault::no_method(&method, is_stateless)),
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

impl Visit<'_> {
    fn initialize(&self, params: &Params) -> Reply {
        let mut reply = self.responder.reply(json!({
            "protocolVersion": request::agree(params.protocol_version.as_deref()),
            "capabilities": { "tools": {} },
            "serverInfo": self.catalog.server,
            "instructions": self.catalog.instructions,
        }));
        // Nothing is stored under it. It tells one client's request ids and context from another's.
        let session =
            HeaderValue::try_from(new_context_id()).expect("hex digits are valid in a header");
        reply.headers_mut().insert(SESSION_HEADER, session);
        reply
    }

    fn discover(&self) -> Reply {
        self.responder.reply(cached(json!({
            "supportedVersions": VERSIONS.map(|version| version.0),
            "capabilities": {
                "tools": {}, "prompts": {}, "resources": {}, "extensions": { TASKS_EXTENSION_ID: {} },
            },
            "instructions": self.catalog.instructions,
        })))
    }

    fn list(&self, params: &Params) -> Result<Reply, Fault> {
        #[derive(Serialize)]
        struct List<T> {
            tools: T,
        }
        if params.cursor.as_ref().is_some_and(|cursor| !cursor.is_empty()) {
            return Err(Fault::params("the list has one page; leave out `cursor`"));
        }
        Ok(self.page(List { tools: self.catalog.list(&self.caller, self.client.version) }))
    }

    fn page(&self, list: impl Serialize) -> Reply {
        match self.client.version.is_stateless() {
            true => self.responder.reply(cached(list)),
            false => self.responder.reply(list),
        }
    }

    async fn dispatch(&self, request: Request) -> Result<Answer, Error> {
        dispatch(self.exchange, self.caller.clone(), request, Version::V1_0).await
    }

    async fn get(&self, id: &str) -> Result<Task, Error> {
        let mut request = GetTaskRequest::default();
        request.id = id.to_owned();
        self.task_of(Request::GetTask(request)).await
    }

    /// The task as it ends, which is by the cancel unless it had ended before.
    async fn cancel(&self, id: &str) -> Result<Task, Error> {
        let mut request = CancelTaskRequest::default();
        request.id = id.to_owned();
        match self.task_of(Request::CancelTask(request)).await {
            Err(error) if error.kind() == ErrorKind::TaskNotCancelable => self.get(id).await,
            outcome => outcome,
        }
    }

    async fn task_of(&self, request: Request) -> Result<Task, Error> {
        match self.dispatch(request).await? {
            Answer::Whole(Response::Task(task)) => Ok(task),
            _ => Err(unexpected()),
        }
    }
}

fn random_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

fn unexpected() -> Error {
    Error::new(ErrorKind::Internal, "the engine gave an answer of the wrong kind")
}
