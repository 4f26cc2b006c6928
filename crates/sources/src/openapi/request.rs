//! One request to an API, with its caller's credential.

use std::error::Error;
use std::fmt;

use duta_engine::ext::*;
use duta_engine::overload::SourceSignal;
use duta_engine::{Caller, Turn};
use duta_openapi::{ApiCallContext, ApiOperation, ApiReply, CallError};
use duta_types::ExactJson;
use url::Url;

use super::SharedApi;
use crate::credentials::CredentialError;

/// Why a request has no reply.
#[derive(Debug)]
pub(super) enum ApiRequestError {
    NoCredential(CredentialError),
    Api(CallError),
}

/// Whom a request is made for.
#[derive(Clone, Copy)]
pub(super) enum Requester<'a> {
    Turn(&'a Turn),
    /// The caller of a task that has ended, if that caller is known.
    Caller(Option<&'a Caller>),
}

impl SharedApi {
    /// Calls `operation`, or reads `url` in its name. A request whose token is refused has not run,
    /// and is sent once more with a new one.
    pub(super) async fn request(
        &self,
        operation: &ApiOperation,
        input: &ExactJson,
        url: Option<&Url>,
        requester: Requester<'_>,
        context: ApiCallContext<'_>,
    ) -> Result<ApiReply, ApiRequestError> {
        let (credential, caller, trace) = match requester {
            Requester::Turn(turn) => {
                (self.credentials.of_turn(turn)?, Some(turn.caller()), Some(turn.trace()))
            }
            Requester::Caller(caller) => (self.credentials.of(caller)?, caller, None),
        };
        let context = ApiCallContext {
            caller: caller.filter(|caller| caller.is_signed_in()).map(Caller::name),
            trace,
            headers: Some(&credential.headers),
            ..context
        };
        let (mut token, _slot) = match requester {
            Requester::Turn(turn) => (None, turn.slot_for_request().await),
            Requester::Caller(_) => (None, None),
        };
        loop {
            let is_retry = token.is_some();
            token = credential.token(token.as_ref()).await?;
            let context = ApiCallContext { token: token.as_ref(), ..context };
            let outcome = match url {
                None => operation.call(input, context).await,
                Some(url) => Box::pin(operation.fetch(input, url, context)).await,
            };
            if let Requester::Turn(turn) = requester {
                tell_operator(turn, operation, &outcome);
            }
            // An address that the API has named may be another host's.
            if let (Requester::Turn(turn), None) = (requester, url) {
                self.signal(&outcome).inspect(|signal| turn.report_source(*signal));
            }
            match outcome {
                Err(CallError::Status { status, .. })
                    if status == 401 && token.is_some() && !is_retry => {}
                outcome => return outcome.map_err(|error| logged(operation, error)),
            }
        }
    }

    /// What the `outcome` of a request shows of the API's health, if anything.
    fn signal(&self, outcome: &Result<ApiReply, CallError>) -> Option<SourceSignal> {
        Some(match outcome {
            Err(CallError::Input(_)) => return None,
            Err(CallError::Network(error)) if !error.may_have_arrived() => {
                SourceSignal::Unreachable
            }
            Err(CallError::Network(_)) => SourceSignal::Unavailable,
            Err(CallError::Status { status, retry_after, .. }) => SourceSignal::of_status(
                status.as_u16(),
                *retry_after,
                self.credentials.is_per_caller(),
            ),
            _ => SourceSignal::Answered,
        })
    }
}

/// Counts the reply's status, and keeps what only the operator may know of a request that failed.
fn tell_operator(turn: &Turn, operation: &ApiOperation, outcome: &Result<ApiReply, CallError>) {
    let cause = match outcome {
        Ok(reply) => return turn.count_response(reply.status.as_u16()),
        Err(CallError::Status { status, .. }) => {
            turn.count_response(status.as_u16());
            format!("answered {status}")
        }
        Err(error) => match error.source() {
            Some(cause) => format!("failed: {cause}"),
            None => return,
        },
    };
    let cause = format!("{} {} {cause}", operation.method, operation.path);
    turn.explain_failure(move || cause.clone());
}

pub(super) fn logged(operation: &ApiOperation, error: CallError) -> ApiRequestError {
    if let Some(cause) = error.source() {
        tracing::warn!(skill = ?operation.id, "{error}: {cause}");
    } else if let CallError::Status { status, .. } = &error {
        // The reply's text is the caller's content, so it is not logged.
        tracing::info!(skill = ?operation.id, "the API answered {status}");
    }
    ApiRequestError::Api(error)
}

impl From<CredentialError> for ApiRequestError {
    fn from(error: CredentialError) -> Self {
        Self::NoCredential(error)
    }
}

impl fmt::Display for ApiRequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCredential(error) => error.fmt(f),
            Self::Api(error) => error.fmt(f),
        }
    }
}
