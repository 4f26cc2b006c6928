//! Writing results and errors.

use std::sync::Arc;

use duta_types::mcp::ERROR;
use duta_types::{
    BySerde, Error, ErrorKind, ErrorKindExt, Json, ObjectWriter, Task, TaskState, WriteJson,
};
use http::StatusCode;
use rmcp::model::{ErrorCode, ErrorData, Implementation};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::version::McpVersion;
use super::{Catalog, payment};
use crate::reply::{self, JSON, Reply};

/// Writes the result of one request.
#[derive(Clone)]
pub(super) struct Responder {
    pub(super) id: Box<RawValue>,
    version: McpVersion,
    catalog: Arc<Catalog>,
}

/// A result, together with the fields that every result has.
pub(super) struct ResultWithMeta<'a, T> {
    kind: Option<&'static str>,
    result: T,
    meta: Option<ResultMeta<'a>>,
}

impl<T: WriteJson> WriteJson for ResultWithMeta<'_, T> {
    fn write_json(&self, out: &mut Vec<u8>) {
        ObjectWriter::extend(out, &self.result, |object| {
            self.kind.into_iter().for_each(|kind| object.add("resultType", kind));
            self.meta.iter().for_each(|meta| object.add("_meta", &BySerde(meta)));
        });
    }
}

#[derive(Serialize)]
struct ResultMeta<'a> {
    #[serde(rename = "io.modelcontextprotocol/serverInfo")]
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<&'a Implementation>,
    #[serde(rename = "duta/taskId", skip_serializing_if = "Option::is_none")]
    task: Option<&'a str>,
    #[serde(rename = "x402/payment-response", skip_serializing_if = "Option::is_none")]
    receipt: Option<Json>,
}

pub(super) const COMPLETE: &str = "complete";

impl Responder {
    pub(super) fn new(id: &RawValue, version: McpVersion, catalog: Arc<Catalog>) -> Self {
        Self { id: id.to_owned(), version, catalog }
    }

    pub(super) fn reply(&self, result: impl WriteJson) -> Reply {
        reply::whole(JSON, self.write(COMPLETE, None, result))
    }

    /// Writes the response for a result of this `kind`. `task` is the task that the result came
    /// from, if any.
    pub(super) fn write(
        &self,
        kind: &'static str,
        task: Option<&Task>,
        result: impl WriteJson,
    ) -> Vec<u8> {
        let mut out = Vec::with_capacity(1024);
        ObjectWriter::write(&mut out, |response| {
            response.add("jsonrpc", "2.0");
            response.add("id", &BySerde(&self.id));
            response.add("result", &self.with_meta(kind, task, result));
        });
        out
    }

    pub(super) fn with_meta<'a, T>(
        &'a self,
        kind: &'static str,
        task: Option<&'a Task>,
        result: T,
    ) -> ResultWithMeta<'a, T> {
        let server = self.version.is_stateless().then_some(&self.catalog.server);
        let (task, receipt) = (task.map(|it| &*it.id), task.and_then(payment::receipt));
        let meta =
            (server.is_some() || task.is_some()).then_some(ResultMeta { server, task, receipt });
        ResultWithMeta { kind: server.and(Some(kind)), result, meta }
    }
}

/// A JSON-RPC error, and how HTTP is to carry it.
pub(super) struct McpErrorReply {
    error: ErrorData,
    status: StatusCode,
    /// The refusal whose status and headers go in place of `status`.
    refusal: Option<Box<Error>>,
}

impl McpErrorReply {
    pub(super) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let error = ErrorData::new(code, message.into(), None);
        Self { error, status: StatusCode::OK, refusal: None }
    }

    /// The error with which the skill of a rejected `task` wants its call answered, if it has one.
    pub(super) fn stated_by(task: &Task) -> Option<Self> {
        let message =
            task.status.message.as_ref().filter(|_| task.status.state == TaskState::Rejected)?;
        Some(Self {
            error: message.metadata.get(ERROR)?.to().ok()?,
            status: StatusCode::OK,
            refusal: None,
        })
    }

    pub(super) fn params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_PARAMS, message)
    }

    /// To a client with a session, 404 would say that the session has ended.
    pub(super) fn no_method(method: &str, is_stateless: bool) -> Self {
        let message = format!("there is no method `{method:.100}`; this server has only tools");
        let status = if is_stateless { StatusCode::NOT_FOUND } else { StatusCode::OK };
        Self::new(ErrorCode::METHOD_NOT_FOUND, message).with_status(status)
    }

    pub(super) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(super) fn with_data(mut self, data: Value) -> Self {
        self.error.data = Some(data);
        self
    }

    /// The same error in A2A's terms, for the metrics and the audit trail.
    pub(super) fn cause(&self) -> Error {
        self.refusal.as_deref().cloned().unwrap_or_else(|| {
            let kind = match self.error.code {
                ErrorCode::INVALID_PARAMS => ErrorKind::InvalidParams,
                ErrorCode::METHOD_NOT_FOUND => ErrorKind::MethodNotFound,
                ErrorCode::INTERNAL_ERROR => ErrorKind::Internal,
                _ => ErrorKind::InvalidRequest,
            };
            Error::new(kind, &*self.error.message)
        })
    }

    pub(super) fn write(&self, id: Option<&RawValue>) -> Vec<u8> {
        #[derive(Serialize)]
        struct Failure<'a> {
            jsonrpc: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<&'a RawValue>,
            error: &'a ErrorData,
        }
        to_vec(&Failure { jsonrpc: "2.0", id, error: &self.error })
    }

    pub(super) fn reply(self, id: Option<&RawValue>) -> Reply {
        let reply = reply::json(self.status, self.write(id));
        self.refusal.iter().fold(reply, |reply, refusal| reply::refusing(reply, refusal))
    }
}

impl From<Error> for McpErrorReply {
    /// The codes that are A2A's own mean other things in MCP, so none of them is passed on.
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let (code, keeps_status) = match error.kind() {
            UnsupportedMediaType => (ErrorCode::INVALID_REQUEST, true),
            kind if kind.is_http_error() => (ErrorCode(kind.code()), true),
            kind @ (Parse | InvalidRequest | MethodNotFound) => (ErrorCode(kind.code()), true),
            Internal | InvalidAgentResponse => (ErrorCode::INTERNAL_ERROR, false),
            _ => (ErrorCode::INVALID_PARAMS, false),
        };
        let reply = Self::new(code, error.message());
        Self { refusal: keeps_status.then(|| error.into()), ..reply }
    }
}

pub(super) fn to_vec(message: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(1024);
    serde_json::to_writer(&mut out, message).expect("the model always serialises");
    out
}
