//! Why a call failed: the agent said no, or it never got as far as an answer.

use std::time::Duration;

use duta_net::{NetError, NetErrorKind};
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
    blames_certificate: bool,
    fate: Fate,
}

/// What is known of a request beyond its error's kind.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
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

    /// Whether the peer's TLS certificate was refused.
    #[doc(hidden)]
    pub fn blames_certificate(&self) -> bool {
        self.blames_certificate
    }

    /// The text of the error event in the agent's stream that this is, or that came before this.
    #[doc(hidden)]
    pub fn stream_error(&self) -> Option<&str> {
        self.stream_error.as_deref()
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
            blames_certificate: false,
            fate: Fate::Unknown,
        }
    }

    #[doc(hidden)]
    pub fn option(message: impl Into<String>) -> Self {
        Self::new(ClientErrorKind::InvalidOption, message)
    }

    pub(crate) fn invalid_reply(why: impl std::fmt::Display) -> Self {
        let message = format!("the agent's reply is not valid A2A: {why}");
        Error::new(ErrorKind::InvalidAgentResponse, message).into()
    }

    /// Not a `From`, which would make the connector's error a part of the public API.
    pub(crate) fn net(error: NetError) -> Self {
        let kind = match error.kind() {
            _ if error.blames_own_certificate() => ClientErrorKind::CertificateRefused,
            NetErrorKind::Refused => ClientErrorKind::AddressRefused,
            NetErrorKind::Timeout => ClientErrorKind::Timeout,
            NetErrorKind::TooLarge => ClientErrorKind::TooLarge,
            _ => ClientErrorKind::Unreachable,
        };
        let own = Self {
            blames_certificate: error.blames_certificate(),
            ..Self::new(kind, error.to_string())
        };
        if error.may_have_arrived() { own } else { own.unsent() }
    }

    pub(crate) fn unsent(self) -> Self {
        Self { fate: Fate::Unsent, ..self }
    }

    pub(crate) fn unanswered(self) -> Self {
        Self { fate: Fate::Unanswered, ..self }
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        self.fate == Fate::Unanswered
    }

    pub(crate) fn reworded(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// A 303 alone says that the request was carried out.
    pub(crate) fn moved(self, status: http::StatusCode) -> Self {
        if status == 303 { self } else { Self { fate: Fate::Moved, ..self } }
    }

    pub(crate) fn outcome_unknown(self, doubt: &str) -> Self {
        let message = format!("the outcome is unknown: {doubt}, but {self}");
        Self { kind: ClientErrorKind::OutcomeUnknown, message, fate: Fate::Unknown, ..self }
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
        (lost && self.fate != Fate::Moved)
            || matches!(self.protocol(), Some(ErrorKind::Unavailable | ErrorKind::LimitExceeded))
    }

    /// Whether a connection was made, and then broke.
    pub(crate) fn was_cut(&self) -> bool {
        self.kind == ClientErrorKind::Unreachable && !self.never_ran()
    }

    /// Whether the agent is known to have done nothing about the request.
    #[doc(hidden)]
    pub fn never_ran(&self) -> bool {
        matches!(self.fate, Fate::Unsent | Fate::Moved)
            || self.is_not_served()
            || self.protocol() == Some(ErrorKind::Unauthenticated)
    }

    /// Whether another of the agent's interfaces may do better. Going there is no way round a wait.
    pub(crate) fn blames_interface(&self) -> bool {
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

impl From<Error> for ClientError {
    fn from(error: Error) -> Self {
        let kind = ClientErrorKind::Protocol(error.kind());
        Self {
            retry_after: error.retry_after(),
            accepted_task: error.accepted_task().map(Into::into),
            ..Self::new(kind, error.message())
        }
    }
}
