//! Why a call failed: the agent refused it, or no answer came.

use std::time::Duration;

use duta_net::{NetError, NetErrorKind};
use duta_oauth::OAuthError;
use duta_types::{Error, ErrorExt, ErrorKind};

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientErrorKind {
    /// An error that the protocol names. It is the same on every binding and version.
    Protocol(ErrorKind),
    /// Something given to the builder cannot be used.
    InvalidOption,
    /// There is no card at the reference.
    CardNotFound,
    /// The card is malformed, or asks for something unsafe.
    InvalidCard,
    /// The card is not signed by the pinned key, or leads to an origin that is not pinned.
    UntrustedCard,
    /// The card offers no binding that this client speaks.
    NoInterface,
    /// The card would lead the credentials to an origin that they were not given for.
    UntrustedOrigin,
    /// A card or a redirect named an address that is neither public nor allowed.
    AddressRefused,
    /// DNS, the connection or TLS failed, or the reply broke off.
    Unreachable,
    /// The agent did not answer in time.
    Timeout,
    /// A reply or an event is larger than the limit, or a stream goes on beyond it.
    TooLarge,
    /// A message or a new webhook may have reached the agent, and no answer came back. It was not
    /// sent again, since that could run it twice.
    OutcomeUnknown,
    /// The OAuth issuer gave no token that can be used, so the agent was not called.
    NoToken,
    /// The TLS handshake failed over the client certificate, or the lack of one.
    CertificateRefused,
    /// The audit trail could not take the record of a message, so it was not sent.
    Unrecorded,
}

/// A failed call. Its message may quote the agent, so escape it before it goes to a terminal.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ClientError {
    kind: ClientErrorKind,
    message: String,
    retry_after: Option<Duration>,
    message_id: Option<String>,
    accepted_task: Option<Box<str>>,
    stream_error: Option<Box<str>>,
    is_bad_server_certificate: bool,
    has_failed_server_check: bool,
    delivery: RequestDelivery,
}

/// What is known of whether the request reached the agent.
#[derive(Clone, Copy, Debug, PartialEq)]
enum RequestDelivery {
    Unknown,
    /// It never left this process.
    Unsent,
    /// It was turned away by a redirect, and would be again.
    Moved,
    /// What came back says nothing of what became of it.
    Unanswered,
}

impl ClientError {
    /// Its kind.
    pub fn kind(&self) -> ClientErrorKind {
        self.kind
    }

    /// When to try again, if the agent said.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The message whose outcome is unknown. An agent that knows a message again, as Duta does,
    /// answers one with the same id and parts with the first task.
    pub fn message_id(&self) -> Option<&str> {
        self.message_id.as_deref()
    }

    /// Marks it as an event of a stream, if it is the agent's own.
    pub(crate) fn in_stream(self) -> Self {
        let stream_error = self.is_from_agent().then(|| self.message.as_str().into());
        Self { stream_error, ..self }
    }

    pub(crate) fn after_stream_error(self, text: &str) -> Self {
        let message = format!("{self}, after the agent's stream reported an error: {text}");
        Self { message, stream_error: Some(text.into()), ..self }
    }

    /// Whether the agent sent this error, as against sending something that cannot be read.
    pub(crate) fn is_from_agent(&self) -> bool {
        self.protocol().is_some_and(|kind| kind != ErrorKind::InvalidAgentResponse)
    }

    /// The task that the agent said it had started, although it could not answer with it.
    pub(crate) fn accepted_task(&self) -> Option<&str> {
        self.accepted_task.as_deref()
    }

    pub(crate) fn new(kind: ClientErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind,
            message,
            retry_after: None,
            message_id: None,
            accepted_task: None,
            stream_error: None,
            is_bad_server_certificate: false,
            has_failed_server_check: false,
            delivery: RequestDelivery::Unknown,
        }
    }

    pub(crate) fn invalid_reply(why: impl std::fmt::Display) -> Self {
        let message = format!("the agent's reply is not valid A2A: {why}");
        Error::new(ErrorKind::InvalidAgentResponse, message).into()
    }

    /// This is not a `From`, since that would put the connector's error in the public API.
    pub(crate) fn net(error: NetError) -> Self {
        let kind = match error.kind() {
            _ if error.is_client_certificate_refused() => ClientErrorKind::CertificateRefused,
            NetErrorKind::Refused => ClientErrorKind::AddressRefused,
            NetErrorKind::Timeout => ClientErrorKind::Timeout,
            NetErrorKind::TooLarge => ClientErrorKind::TooLarge,
            _ => ClientErrorKind::Unreachable,
        };
        let own = Self {
            is_bad_server_certificate: error.is_bad_server_certificate(),
            has_failed_server_check: error.has_failed_server_check(),
            ..Self::new(kind, error.to_string())
        };
        if error.may_have_arrived() { own } else { own.unsent() }
    }

    pub(crate) fn unsent(self) -> Self {
        Self { delivery: RequestDelivery::Unsent, ..self }
    }

    pub(crate) fn unanswered(self) -> Self {
        Self { delivery: RequestDelivery::Unanswered, ..self }
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        self.delivery == RequestDelivery::Unanswered
    }

    pub(crate) fn reworded(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Marks it as turned away by a redirect, unless that is a 303, which says that the request ran.
    pub(crate) fn moved(self, status: http::StatusCode) -> Self {
        if status == 303 { self } else { Self { delivery: RequestDelivery::Moved, ..self } }
    }

    pub(crate) fn outcome_unknown(self, context: &str) -> Self {
        let message = format!("the outcome is unknown: {context}, but {self}");
        Self {
            kind: ClientErrorKind::OutcomeUnknown,
            message,
            delivery: RequestDelivery::Unknown,
            ..self
        }
    }

    pub(crate) fn of_message(self, id: &str) -> Self {
        Self { message_id: Some(id.to_owned()), ..self }
    }

    pub(crate) fn protocol(&self) -> Option<ErrorKind> {
        match self.kind {
            ClientErrorKind::Protocol(kind) => Some(kind),
            _ => None,
        }
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        let lost = matches!(self.kind, ClientErrorKind::Unreachable | ClientErrorKind::Timeout);
        (lost && self.delivery != RequestDelivery::Moved)
            || matches!(self.protocol(), Some(ErrorKind::Unavailable | ErrorKind::LimitExceeded))
    }

    /// Whether a connection was made, and then broke.
    pub(crate) fn is_broken_connection(&self) -> bool {
        self.kind == ClientErrorKind::Unreachable && !self.never_ran()
    }

    /// Whether another of the agent's interfaces may do better. A `Retry-After` holds for them all.
    pub(crate) fn is_interface_failure(&self) -> bool {
        use ClientErrorKind::*;
        let down = matches!(
            self.kind,
            Unreachable | Timeout | AddressRefused | Protocol(ErrorKind::Unavailable)
        );
        self.is_not_served() || (down && self.retry_after.is_none())
    }

    fn is_not_served(&self) -> bool {
        use ErrorKind::*;
        matches!(
            self.protocol(),
            Some(MethodNotFound | MethodNotAllowed | UnsupportedMediaType | VersionNotSupported)
        )
    }
}

/// Internal methods of [`ClientError`]. The `duta` crate does not export them.
pub trait ClientErrorExt {
    /// Whether the agent is known to have done nothing about the request.
    fn never_ran(&self) -> bool;

    /// Whether the agent's TLS certificate was refused.
    fn is_bad_server_certificate(&self) -> bool;

    /// Whether the agent's certificate is valid, and falls short of what ANS was to show.
    fn has_failed_server_check(&self) -> bool;

    /// The text of the error event in the agent's stream that this is, or that came before this.
    fn stream_error(&self) -> Option<&str>;
}

impl ClientErrorExt for ClientError {
    fn never_ran(&self) -> bool {
        matches!(self.delivery, RequestDelivery::Unsent | RequestDelivery::Moved)
            || self.is_not_served()
            || self.protocol() == Some(ErrorKind::Unauthenticated)
    }

    fn is_bad_server_certificate(&self) -> bool {
        self.is_bad_server_certificate
    }

    fn has_failed_server_check(&self) -> bool {
        self.has_failed_server_check
    }

    fn stream_error(&self) -> Option<&str> {
        self.stream_error.as_deref()
    }
}

/// The error for an option that cannot be used.
pub fn invalid_option(message: impl Into<String>) -> ClientError {
    ClientError::new(ClientErrorKind::InvalidOption, message)
}

impl From<OAuthError> for ClientError {
    fn from(error: OAuthError) -> Self {
        let message = error.to_string();
        let converted = match error {
            OAuthError::InvalidOption(_) => invalid_option(message),
            OAuthError::Net(error) => Self::net(error).reworded(message),
            OAuthError::Unavailable(_) => Self::new(ClientErrorKind::Unreachable, message),
            _ => Self::new(ClientErrorKind::NoToken, message),
        };
        // Without a token, nothing was sent to the agent.
        converted.unsent()
    }
}

impl From<Error> for ClientError {
    fn from(error: Error) -> Self {
        let kind = ClientErrorKind::Protocol(error.kind());
        let own = Self {
            retry_after: error.retry_after(),
            accepted_task: error.accepted_task().map(Into::into),
            ..Self::new(kind, error.message())
        };
        if error.never_ran() { own.unsent() } else { own }
    }
}
