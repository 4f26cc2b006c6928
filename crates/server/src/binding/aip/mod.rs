//! AIP's methods `rpc` and `stream`, on an agent that has `aip` set.
//!
//! An AIP task has an id that its leader chose, and may go on after its work is done. So it is a
//! series of A2A tasks, each of which is a round, and a stored record leads to the latest.

mod command;
mod record;
mod send;
mod stream;
mod view;

use std::sync::Arc;

use duta_engine::{AgentCall, Caller};
use duta_types::aip::{self, Command, CommandKind};
use duta_types::jsonrpc::{self, RequestEnvelope, RequestId};
use duta_types::{BySerde, Error, ErrorJson, ErrorKind, ErrorKindExt, Operation};
use serde::Deserialize;

use super::{Exchange, RequestBody, Upload};
use crate::admission::ClientCertificate;
use crate::reply::{self, JSON, Reply};
use record::TaskRecords;
use view::Addressing;

/// A command that has been admitted.
struct AipCall<'a> {
    exchange: Exchange<'a>,
    /// For what asks the engine without a request of A2A's.
    call: AgentCall,
    records: TaskRecords,
    addressing: Addressing,
    command: Command,
}

#[derive(Deserialize)]
struct RpcParams {
    command: Command,
}

#[derive(Deserialize)]
struct StreamParams {
    message: Command,
}

pub(crate) async fn serve(exchange: Exchange<'_>, upload: Upload<impl RequestBody>) -> Reply {
    let refuse = |id: &RequestId, error: &Error, code: i32| {
        exchange.refused(error);
        let reply = reply::whole(JSON, write_error(id, error, code));
        if error.kind().is_http_error() { reply::refusing(reply, error) } else { reply }
    };
    let fail = |id: &RequestId, error: Error| refuse(id, &error, aip::error_code(error.kind()));
    let (caller, body) = match exchange.receive(upload).await {
        Ok(received) => received,
        Err(error) => return fail(&RequestId::default(), error),
    };
    let (id, decoded) = match RequestEnvelope::read(&body) {
        Ok(request) => (request.id.clone(), decode(&request)),
        Err((id, error)) => (id, Err(error)),
    };
    drop(body);
    match decoded {
        Ok(Some((command, streams))) => {
            answer(exchange, caller, &id, command, streams).await.unwrap_or_else(|it| fail(&id, it))
        }
        Ok(None) => {
            let error = Error::new(ErrorKind::UnsupportedOperation, "this agent joins no groups");
            refuse(&id, &error, aip::GROUPS_NOT_SUPPORTED)
        }
        Err(error) => fail(&id, error),
    }
}

/// The command, and whether its answer is to be a stream. It is `None` for a request of a group.
fn decode(request: &RequestEnvelope<'_>) -> Result<Option<(Command, bool)>, Error> {
    let decoded = match request.method() {
        "rpc" => (request.params::<RpcParams>()?.command, false),
        "stream" => (request.params::<StreamParams>()?.message, true),
        "group" => return Ok(None),
        method if method.starts_with("notification/") => {
            let why = "this agent sends no notifications in AIP; use `stream` or the command `get`";
            return Err(Error::new(ErrorKind::PushNotificationNotSupported, why));
        }
        method => {
            let why = format!("there is no method {method:?}; use `rpc` or `stream`");
            return Err(Error::new(ErrorKind::MethodNotFound, why));
        }
    };
    Ok(Some(decoded).filter(|(command, _)| command.group_id.is_none()))
}

async fn answer(
    exchange: Exchange<'_>,
    caller: Caller,
    id: &RequestId,
    command: Command,
    streams: bool,
) -> Result<Reply, Error> {
    let (agent, _) = exchange.state.agent(exchange.agent)?;
    let operation = operation_of(command.command, streams);
    let name_call = || {
        let mut report = exchange.report.lock();
        (report.agent, report.operation) = (Some(Arc::clone(agent)), Some(operation));
    };
    name_call();
    let own_id =
        exchange.state.aip.get(&**agent).ok_or_else(|| {
            Error::new(ErrorKind::MethodNotFound, "this agent does not speak AIP")
        })?;
    check_sender(exchange, &command)?;
    let addressing = Addressing::of(own_id, &command, &caller)?;
    let records = TaskRecords::new(exchange.engine, agent, &caller, &addressing.task_id)?;
    let call = AgentCall::new(Arc::clone(agent), caller);
    let call = AipCall { exchange, call, records, addressing, command };
    let reply = if streams { call.stream(id).await } else { call.rpc(id).await };
    // A command may have made several requests of A2A's, and counts as one.
    name_call();
    reply
}

/// A certificate that names an agent's code lets its holder send only as that agent (§6.0).
fn check_sender(exchange: Exchange<'_>, command: &Command) -> Result<(), Error> {
    let certificate = exchange.head.extensions.get::<Arc<ClientCertificate>>();
    match certificate.and_then(|it| it.agent_code.as_deref()) {
        Some(code) if code != command.sender_id => {
            let why = format!("`senderId` must be {code}, which the client certificate names");
            Err(Error::new(ErrorKind::PermissionDenied, why))
        }
        _ => Ok(()),
    }
}

/// What a command counts as in the metrics and the audit trail.
fn operation_of(command: CommandKind, streams: bool) -> Operation {
    match command {
        CommandKind::Start | CommandKind::Continue if streams => Operation::SendStreamingMessage,
        CommandKind::Start | CommandKind::Continue => Operation::SendMessage,
        CommandKind::Get | CommandKind::Complete => Operation::GetTask,
        CommandKind::Cancel => Operation::CancelTask,
        CommandKind::ReStream => Operation::SubscribeToTask,
    }
}

fn write_error(id: &RequestId, error: &Error, code: i32) -> Vec<u8> {
    let (mut json, mut out) = (error.to_jsonrpc(), Vec::new());
    json["code"] = code.into();
    jsonrpc::write_reply(&mut out, id, "error", &BySerde(json));
    out
}
