//! Reading a request: its envelope, its version, and what its client can do.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use duta_types::{Error, ErrorKind, Json, Metadata, Trace, decode};
use http::StatusCode;
use http::request::Parts;
use rmcp::model::{ErrorCode, TASKS_EXTENSION_ID};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::content::{DataUse, ResultForm};
use super::response::McpErrorReply;
use super::version::{LAST_WITH_HANDSHAKE, McpVersion, OLDEST, STATELESS, VERSIONS};
use crate::headers::header;

pub(super) const SESSION_HEADER: &str = "mcp-session-id";
const VERSION_HEADER: &str = "MCP-Protocol-Version";
/// Ends the session id of a client that has declared elicitation by URL.
pub(super) const OPENS_URLS: &str = ".url";
const MAX_SESSION_BYTES: usize = 128;

#[derive(Deserialize)]
pub(super) struct McpEnvelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    /// A notification has no id.
    #[serde(borrow, default, deserialize_with = "present")]
    pub(super) id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

/// The parameters of every method that is served. What reaches an agent stays as it was written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct McpParams {
    #[serde(rename = "_meta")]
    meta: Option<RequestMeta>,
    pub(super) name: Option<String>,
    pub(super) arguments: Option<Json>,
    pub(super) request_state: Option<String>,
    pub(super) input_responses: Option<BTreeMap<String, Json>>,
    pub(super) task_id: Option<String>,
    pub(super) cursor: Option<String>,
    pub(super) protocol_version: Option<String>,
    pub(super) request_id: Option<Json>,
    /// Those of `initialize`.
    capabilities: Option<Json>,
}

#[derive(Deserialize)]
struct RequestMeta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<Capabilities>,
    #[serde(rename = "progressToken")]
    progress_token: Option<Json>,
    #[serde(rename = "dutaHops")]
    hops: Option<u32>,
    #[serde(rename = "duta/wholeResult")]
    wants_whole_result: Option<bool>,
    #[serde(rename = "x402/payment")]
    payment: Option<Json>,
    /// Any type is accepted, since a malformed trace is ignored and is not an error.
    traceparent: Option<Json>,
    tracestate: Option<Json>,
}

impl McpParams {
    /// How many agents have passed this call on.
    pub(super) fn hops(&self) -> Option<u32> {
        self.meta.as_ref()?.hops
    }

    /// Whether an `initialize` declares elicitation by URL.
    pub(super) fn declares_urls(&self) -> bool {
        let capabilities = self.capabilities.as_ref().and_then(|it| it.to::<Capabilities>().ok());
        capabilities.is_some_and(|it| it.has_urls())
    }

    pub(super) fn payment(&self) -> Option<&Json> {
        self.meta.as_ref()?.payment.as_ref()
    }

    pub(super) fn trace(&self) -> Option<Trace> {
        let RequestMeta { traceparent, tracestate, .. } = self.meta.as_ref()?;
        let text = |field: &Option<Json>| field.as_ref()?.to::<String>().ok();
        Trace::parse(&text(traceparent)?, text(tracestate).as_deref())
    }
}

#[derive(Deserialize)]
struct Capabilities {
    elicitation: Option<Metadata>,
    extensions: Option<Metadata>,
}

impl Capabilities {
    fn has_urls(&self) -> bool {
        self.elicitation.as_ref().is_some_and(|modes| modes.contains_key("url"))
    }
}

impl<'a> McpEnvelope<'a> {
    pub(super) fn read(body: &'a [u8]) -> Result<Self, McpErrorReply> {
        let is_object = body.trim_ascii_start().starts_with(b"{");
        let is_id = |id: &RawValue| !id.get().starts_with(['{', '[', 't', 'f', 'n']);
        match decode::<Self>(body) {
            Err(error) if error.kind() == ErrorKind::Parse => Err(error.into()),
            Ok(envelope) if is_object && envelope.id.is_none_or(is_id) => Ok(envelope),
            Ok(_) if is_object => Err(invalid("`id` must be a string or a number")),
            _ => Err(invalid("send one JSON-RPC request object; batches are not supported")),
        }
    }

    /// The id and any result, if this is the client's response to a request of this server's.
    pub(super) fn response(&self) -> Option<(String, Option<&RawValue>)> {
        let is_response = self.method.is_none() && self.result.or(self.error).is_some();
        Some((serde_json::from_str(self.id.filter(|_| is_response)?.get()).ok()?, self.result))
    }

    pub(super) fn call(&self) -> Result<(String, McpParams), McpErrorReply> {
        if self.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        let method = self.method.and_then(|method| serde_json::from_str(method.get()).ok());
        let method = method.ok_or_else(|| invalid("`method` must be a string"))?;
        let params = self.params.map_or("{}", RawValue::get);
        if !params.starts_with('{') {
            return Err(malformed("`params` must be an object"));
        }
        Ok((method, decode(params.as_bytes()).map_err(|error| malformed(error.message()))?))
    }
}

/// The version that a request's sender speaks, and the features that it supports.
#[derive(Clone)]
pub(super) struct ClientFeatures {
    pub(super) version: McpVersion,
    /// Whether the client can show its user a form.
    pub(super) has_forms: bool,
    /// Whether the client can have its user open a link.
    pub(super) has_urls: bool,
    pub(super) has_tasks: bool,
    pub(super) progress_token: Option<Json>,
    pub(super) session: Option<String>,
    pub(super) results: ResultForm,
}

impl ClientFeatures {
    pub(super) fn of(
        head: &Parts,
        method: &str,
        params: &McpParams,
    ) -> Result<Self, McpErrorReply> {
        let meta = params.meta.as_ref();
        let in_body = meta.and_then(|meta| meta.version.as_deref());
        if let Some(version) = in_body {
            check_mirrored_header(head, VERSION_HEADER, version)?;
        }
        let version = match header(head, VERSION_HEADER) {
            _ if method == "initialize" && in_body.is_none() => LAST_WITH_HANDSHAKE,
            None if method == "server/discover" => STATELESS,
            None => OLDEST,
            Some(name) => McpVersion::named(&name).ok_or_else(|| unsupported(&name))?,
        };
        let progress_token = meta.and_then(|meta| meta.progress_token.clone());
        let plain = Self {
            version,
            has_forms: false,
            has_urls: false,
            has_tasks: false,
            progress_token,
            session: None,
            results: ResultForm {
                version,
                is_whole: wants_whole_result(head, meta),
                reads_on: false,
                data: DataUse::default(),
            },
        };
        if !version.is_stateless() {
            let has_urls = header(head, SESSION_HEADER).is_some_and(|id| id.ends_with(OPENS_URLS));
            return Ok(Self { session: session(head), has_urls, ..plain });
        }

        let Some(capabilities @ Capabilities { elicitation, extensions }) =
            in_body.and(meta).and_then(|meta| meta.capabilities.as_ref())
        else {
            return Err(malformed(
                "`params._meta` needs `io.modelcontextprotocol/protocolVersion` and \
                 `io.modelcontextprotocol/clientCapabilities`",
            ));
        };
        check_mirrored_header(head, "Mcp-Method", method)?;
        let name = match method {
            "tools/call" => params.name.as_deref(),
            "tasks/get" | "tasks/update" | "tasks/cancel" => params.task_id.as_deref(),
            _ => None,
        };
        name.map(|name| check_mirrored_header(head, "Mcp-Name", name)).transpose()?;
        Ok(Self {
            has_forms: elicitation
                .as_ref()
                .is_some_and(|modes| modes.is_empty() || modes.contains_key("form")),
            has_urls: capabilities.has_urls(),
            has_tasks: extensions.as_ref().is_some_and(|all| all.contains_key(TASKS_EXTENSION_ID)),
            ..plain
        })
    }
}

/// Whether the client is a program that asks for all of a result. Another Duta, which counts its
/// hops, is such a program.
fn wants_whole_result(head: &Parts, meta: Option<&RequestMeta>) -> bool {
    let in_url = || head.uri.query().is_some_and(|it| it.split('&').any(|it| it == "result=whole"));
    meta.and_then(|meta| meta.wants_whole_result.or(meta.hops.map(|_| true))).unwrap_or_else(in_url)
}

pub(super) fn session(head: &Parts) -> Option<String> {
    let id = header(head, SESSION_HEADER).filter(|id| id.len() <= MAX_SESSION_BYTES)?;
    Some(id.strip_suffix(OPENS_URLS).unwrap_or(&id).to_owned())
}

/// Requires the header `name` to repeat a value of the body. A gateway in front may have acted on
/// that header.
fn check_mirrored_header(head: &Parts, name: &str, in_body: &str) -> Result<(), McpErrorReply> {
    let says = |value: &[u8]| match value
        .strip_prefix(b"=?base64?")
        .and_then(|rest| rest.strip_suffix(b"?="))
    {
        Some(encoded) => BASE64_STANDARD.decode(encoded).is_ok_and(|it| it == in_body.as_bytes()),
        None => value == in_body.as_bytes(),
    };
    let mut values = head.headers.get_all(name).iter().peekable();
    if values.peek().is_some() && values.all(|value| says(value.as_bytes().trim_ascii())) {
        return Ok(());
    }
    let message =
        format!("the header {name} must be {:?}, as in the body", format!("{in_body:.200}"));
    Err(McpErrorReply::new(ErrorCode::HEADER_MISMATCH, message)
        .with_status(StatusCode::BAD_REQUEST))
}

fn unsupported(requested: &str) -> McpErrorReply {
    let supported = VERSIONS.map(|version| version.0);
    let message = format!("that version of MCP is not served; use {}", supported.join(" or "));
    McpErrorReply::new(ErrorCode::UNSUPPORTED_PROTOCOL_VERSION, message)
        .with_data(json!({ "supported": supported, "requested": requested }))
        .with_status(StatusCode::BAD_REQUEST)
}

fn invalid(why: &str) -> McpErrorReply {
    Error::new(ErrorKind::InvalidRequest, why).into()
}

fn malformed(why: &str) -> McpErrorReply {
    McpErrorReply::params(why).with_status(StatusCode::BAD_REQUEST)
}
