//! What can go wrong with a server, in words that a caller may see.

use duta_engine::overload::SourceSignal;
use duta_net::{NetError, NetErrorKind};
use duta_types::clip;
use rmcp::ServiceError;
use rmcp::model::{ErrorCode, ErrorData};
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::exec::StderrTail;

/// The member of an error's data in which Duta passes its own [`McpError`] through `rmcp`.
const OWN: &str = "duta/fault";
/// How `rmcp` marks the error that it makes up for a stream that ended too soon.
const CUT_OFF: &str = "io.modelcontextprotocol/transportClosed";

/// Why a server gave no result. Its text follows the words "the MCP server".
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub(super) enum McpError {
    #[error("could not be started")]
    StartFailed(String),
    #[error("cannot be reached")]
    Unreachable(String),
    #[error("was not called: {0}")]
    NoCredential(String),
    #[error("redirects to an address that cannot be used")]
    Redirected(String),
    #[error("has only the older HTTP+SSE transport, which failed")]
    UnusableSse(String),
    #[error("did not answer in time")]
    Timeout,
    #[error("ended ({0})")]
    Ended(String, #[serde(skip)] StderrTail),
    #[error("closed the connection before it answered")]
    Disconnected,
    #[error("sent more than {0} bytes (limits.max_reply)")]
    TooLarge(usize),
    #[error("sent more than {} JSON values outside its result's data", duta_types::MAX_VALUES)]
    TooMany,
    #[error("sent something that is not valid MCP")]
    InvalidMessage,
    #[error("answered with HTTP {0}")]
    Status(u16),
    #[error("answered with error {code}: {message}")]
    Refused { code: i32, message: String },
    #[error("speaks no version of MCP that Duta does")]
    Version,
    #[error("has forgotten its session; the next call starts a new one")]
    SessionNotFound,
    #[error(
        "no longer has this context's session, so the state that earlier calls left there was \
         lost. The next call in this context starts afresh"
    )]
    LostState,
    #[error("was not called, since its session could not be recorded")]
    StoreFailed(String),
    #[error("has forgotten its task")]
    TaskNotFound,
    #[error("canceled its task")]
    Canceled,
    #[error("no longer waits for this answer, since its session ended or Duta was restarted")]
    QuestionNotFound,
    #[error("asked for something other than a form to fill in, which is all that Duta passes on")]
    Unsupported,
    #[error("put the call off again and again")]
    TooManyRounds,
    #[error("has no room for another session: {0} are open (limits.max_sessions)")]
    Full(usize),
}

impl McpError {
    /// The message with its cause, which may name an address and so is not for callers.
    pub(super) fn for_operator(&self) -> String {
        match self {
            Self::StartFailed(cause)
            | Self::Unreachable(cause)
            | Self::StoreFailed(cause)
            | Self::Redirected(cause)
            | Self::UnusableSse(cause) => {
                format!("{self}: {cause}")
            }
            Self::Status(401 | 403) => format!("{self}; check the source's `headers` or `oauth`"),
            Self::Status(404 | 405) => {
                format!("{self}; check the URL's path, often /mcp, or /sse for HTTP+SSE")
            }
            _ => self.to_string(),
        }
    }

    /// What the operator is shown of a call that this error has failed. The server's own words may
    /// hold hidden fields, so those are left to the task.
    pub(super) fn cause(&self) -> String {
        match self {
            Self::Refused { code, .. } => format!("It answered with error {code}."),
            _ => format!("It {}.", self.for_operator()),
        }
    }

    /// Whether a call that ended with this error may still have had its effects.
    pub(super) fn may_have_acted(&self) -> bool {
        use McpError::*;
        matches!(self, Timeout | Ended(..) | Disconnected | Status(500..) | TaskNotFound)
            || matches!(self, TooLarge(_) | TooMany | InvalidMessage)
    }

    /// Whether a request that ended with this error was certainly not acted on.
    pub(super) fn was_not_acted_on(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Status(401 | 429))
            || matches!(self, Self::SessionNotFound | Self::LostState | Self::NoCredential(_))
    }

    /// What this error shows of the server's health, if anything.
    pub(super) fn signal(&self) -> Option<SourceSignal> {
        match self {
            Self::StartFailed(_) | Self::Unreachable(_) => Some(SourceSignal::Unreachable),
            Self::Timeout => Some(SourceSignal::Unavailable),
            Self::Status(status) => Some(SourceSignal::of_status(*status, None, false)),
            Self::Refused { .. } => Some(SourceSignal::Answered),
            _ => None,
        }
    }

    /// Wraps this error as the cause of a handshake that failed over HTTP+SSE.
    pub(super) fn in_sse_handshake(self) -> Self {
        Self::UnusableSse(match self {
            Self::SessionNotFound => "its endpoint answered with HTTP 404".to_owned(),
            other => format!("it {}", other.for_operator()),
        })
    }

    pub(super) fn of_net(error: &NetError, limit: usize) -> Self {
        match error.kind() {
            _ if !error.may_have_arrived() => Self::Unreachable(error.to_string()),
            // The request has arrived, and failed at a later address.
            NetErrorKind::Redirect | NetErrorKind::Refused | NetErrorKind::Connect => {
                Self::Redirected(error.to_string())
            }
            NetErrorKind::Timeout => Self::Timeout,
            NetErrorKind::TooLarge => Self::TooLarge(limit),
            _ => Self::Disconnected,
        }
    }

    /// This error as the answer to a request, which is the only way to get a cause out of `rmcp`'s streams.
    pub(super) fn to_answer(&self) -> ErrorData {
        ErrorData::new(ErrorCode::INTERNAL_ERROR, self.to_string(), Some(json!({ OWN: self })))
    }
}

impl From<ErrorData> for McpError {
    fn from(error: ErrorData) -> Self {
        let data = error.data.unwrap_or_default();
        match Self::deserialize(&data[OWN]) {
            Ok(own @ (Self::InvalidMessage | Self::TooLarge(_) | Self::TooMany)) => own,
            _ if data.get(CUT_OFF).is_some() => Self::Disconnected,
            _ => Self::Refused { code: error.code.0, message: clip(&error.message, 2000) },
        }
    }
}

impl From<DynamicTransportError> for McpError {
    fn from(error: DynamicTransportError) -> Self {
        match (error.error.downcast_ref(), error.error.downcast_ref()) {
            (Some(error), _) | (_, Some(StreamableHttpError::Client(error))) => Self::clone(error),
            _ => Self::Disconnected,
        }
    }
}

impl From<ServiceError> for McpError {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed | ServiceError::Cancelled { .. } => Self::Disconnected,
            _ => Self::InvalidMessage,
        }
    }
}

impl From<ClientInitializeError> for McpError {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            ClientInitializeError::JsonRpcError(error) => error.into(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) => Self::Disconnected,
            ClientInitializeError::NoCompatibleProtocolVersion { .. } => Self::Version,
            _ => Self::InvalidMessage,
        }
    }
}
