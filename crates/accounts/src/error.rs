//! Why an account cannot be used or connected.

use duta_engine::store::StoreError;
use duta_oauth::OAuthError;

/// Why a caller's token cannot be had. The text is for the operator.
#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    /// The issuer cannot be reached, or does not know this client.
    #[error(transparent)]
    Issuer(#[from] OAuthError),
    /// The store has failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// None of the configured keys opens what is stored.
    #[error("what is stored was encrypted with another `encryption_key`, or is damaged")]
    WrongKey,
    /// The agent's profile did not reach a server, or that server has stopped.
    #[error("the source is not being served, so it has no store for accounts")]
    NotServed,
}

/// Why a person's sign-in cannot go on. The text is for that person.
#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    /// The link is unknown, expired or used, or its task no longer waits.
    #[error("This link has expired, has been used, or is no longer needed. Ask for a new one.")]
    Gone,
    /// The request lacks the cookie that the first page set.
    #[error(
        "This sign-in began in another browser, or this browser does not keep cookies. Nothing was \
         connected."
    )]
    OtherBrowser,
    /// The person refused at the issuer.
    #[error("You did not give access, so nothing was connected and the call was canceled.")]
    Denied,
    /// Something failed that the person cannot mend.
    #[error("The sign-in failed, and nothing was connected. The server's log says why.")]
    Failed(#[from] AccountError),
}

impl From<StoreError> for SignInError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

impl From<OAuthError> for SignInError {
    fn from(error: OAuthError) -> Self {
        Self::Failed(error.into())
    }
}
