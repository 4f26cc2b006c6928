//! Why a call failed: the agent said no, or it never got as far as an answer.

use std::time::Duration;

use duta_net::{NetError, NetErrorKind};
use duta_types::{Error, ErrorKind};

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
    /// A reply or an event is larger than the limit.
    TooLarge,
}

/// A failed call. Its message may quote the agent, so escape it before it goes to a terminal.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ClientError {
    kind: ClientErrorKind,
    message: String,
    retry_after: Option<Duration>,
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

    pub(crate) fn new(kind: ClientErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    pub(crate) fn option(message: impl Into<String>) -> Self {
        Self::new(ClientErrorKind::InvalidOption, message)
    }

    pub(crate) fn invalid_reply(why: impl std::fmt::Display) -> Self {
        let message = format!("the agent's reply is not valid A2A: {why}");
        Error::new(ErrorKind::InvalidAgentResponse, message).into()
    }

    /// Not a `From`, which would make the connector's error a part of the public API.
    pub(crate) fn net(error: NetError) -> Self {
        let kind = match error.kind() {
            NetErrorKind::Refused => ClientErrorKind::AddressRefused,
            NetErrorKind::Timeout => ClientErrorKind::Timeout,
            NetErrorKind::TooLarge => ClientErrorKind::TooLarge,
            _ => ClientErrorKind::Unreachable,
        };
        Self::new(kind, error.to_string())
    }

    pub(crate) fn protocol(&self) -> Option<ErrorKind> {
        match self.kind {
            ClientErrorKind::Protocol(kind) => Some(kind),
            _ => None,
        }
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind, ClientErrorKind::Unreachable | ClientErrorKind::Timeout)
            || matches!(self.protocol(), Some(ErrorKind::Unavailable | ErrorKind::LimitExceeded))
    }
}

impl From<Error> for ClientError {
    fn from(error: Error) -> Self {
        let kind = ClientErrorKind::Protocol(error.kind());
        Self { kind, message: error.message().to_owned(), retry_after: error.retry_after() }
    }
}
