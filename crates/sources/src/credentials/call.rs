//! The credential that one caller's requests carry, and why a caller may have none.

use std::collections::BTreeMap;
use std::sync::Arc;

use duta_accounts::AccountProvider;
use duta_engine::ext::*;
use duta_engine::{Failure, Outcome};
use duta_net::Connector;
use duta_oauth::TokenSource;
use duta_skills::CallContext;
use duta_trust::secrets::Redactor;
use http::{HeaderMap, HeaderValue};

/// All that one caller's requests carry, or that the source's own requests do.
pub(crate) struct CallCredential {
    /// The source's headers, with the caller's own over them.
    pub(crate) headers: HeaderMap,
    /// The caller's own variables, for a command.
    pub(crate) environment: BTreeMap<String, String>,
    pub(crate) tokens: Option<CallTokens>,
    /// Hides the source's secrets and this caller's. No other caller's secret is sent with its calls.
    pub(crate) redactor: Arc<Redactor>,
    pub(super) connector: Connector,
}

/// Where the `Authorization` header comes from.
pub(crate) enum CallTokens {
    Issued(Arc<TokenSource>),
    /// The account that has been connected for the caller of this name.
    Account(AccountProvider, String),
}

/// Why no request can be made for a caller. The text is for that caller.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CredentialError {
    #[error("its calls are made as each caller's own user, so it needs a caller who has signed in")]
    SharedCaller,
    #[error(
        "this server has no credential for the caller `{0}` there. Ask its operator to add one"
    )]
    NotListed(String),
    #[error("this server cannot tell which user the caller is there")]
    NoUser,
    #[error(
        "it is called in its caller's name, so it needs a token from this server's OAuth issuer"
    )]
    OtherSignIn,
    #[error("the caller has none of the scopes that this server may pass on")]
    NoScope,
    #[error("the caller's token is never stored, and is no longer at hand")]
    TokenGone,
    #[error("the caller's account is no longer connected")]
    NotConnected,
    #[error("this server could get no token for it")]
    NoToken,
}

impl CallTokens {
    /// These tokens, each of which `redactor` learns before it is used.
    pub(super) fn hidden_by(self, redactor: &Arc<Redactor>) -> Self {
        let Self::Issued(tokens) = self else { return self };
        let redactor = Arc::clone(redactor);
        Self::Issued(tokens.observed_by(move |token| redactor.add_token(token)))
    }
}

impl CallCredential {
    /// An `Authorization` header, other than the one that was just `refused`, if tokens are used.
    pub(crate) async fn token(
        &self,
        refused: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>, CredentialError> {
        match &self.tokens {
            None => Ok(None),
            Some(CallTokens::Issued(tokens)) => {
                let token = Box::pin(tokens.header(&self.connector, refused)).await;
                token.map(Some).map_err(no_token)
            }
            Some(CallTokens::Account(provider, caller)) => {
                let token = Box::pin(provider.token(caller, refused)).await;
                let header = token.map_err(no_token)?.ok_or(CredentialError::NotConnected)?;
                let token = header.to_str().ok().and_then(|it| it.strip_prefix("Bearer "));
                token.inspect(|token| self.redactor.add_token(token));
                Ok(Some(header))
            }
        }
    }
}

impl CredentialError {
    /// Whether the same request may get a credential later, with nobody's help.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::NoToken)
    }

    /// Ends the turn of a call that has sent nothing. If the caller can bring what is
    /// missing, the task waits for that. `accounts` is where the source's accounts are connected.
    pub(super) async fn end_turn(
        self,
        accounts: Option<&AccountProvider>,
        context: &CallContext,
    ) -> Result<Outcome, Failure> {
        let error = match (self, context.deferred.clone(), accounts) {
            (Self::NotConnected, Some(call), Some(accounts)) => {
                match accounts.ask_to_connect(&context.turn, call, context.is_read_only).await {
                    Ok(waiting) => return Ok(waiting),
                    Err(error) => no_token(error),
                }
            }
            (Self::TokenGone, Some(call), _) => {
                let request = "This call is made in your name, which takes a fresh token. It has not \
                               begun. Send any message to this task, signed in, and it goes on.";
                return Ok(Outcome::auth_required([request]).remembering(call));
            }
            (error, ..) => error,
        };
        let id = &context.skill.id;
        let failure = Failure::new(format!("`{id}` was not called: {error}."));
        Err(failure.without_effect(!context.turn.is_resumed()))
    }
}

/// Logs the `cause`, which may name the issuer and so is not for callers.
fn no_token(cause: impl ToString) -> CredentialError {
    tracing::warn!(error = ?cause.to_string(), "no token for the source");
    CredentialError::NoToken
}
