//! Why no token could be obtained.

use std::path::PathBuf;

use duta_net::NetError;

/// A failure to get a token. The message may quote the issuer, and never holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum OAuthError {
    /// Something that the user gave cannot be used.
    #[error("{0}")]
    InvalidOption(String),
    /// The issuer cannot be reached.
    #[error("no token: {0}")]
    Net(#[from] NetError),
    /// The issuer answered with a server error or a rate limit.
    #[error("no token: the issuer answered {0}")]
    Unavailable(http::StatusCode),
    /// The issuer refused the request.
    #[error("the issuer refused ({code}){}{description}", if description.is_empty() { "" } else { ": " })]
    Refused {
        /// The OAuth error code.
        code: String,
        /// The issuer's `error_description`.
        description: String,
    },
    /// What the issuer or the agent said is malformed, or unsafe to act on.
    #[error("{0}")]
    Unusable(String),
    /// A token has a scope that was not asked for.
    #[error("the issuer widened the token by the scope {0:?}, so it was not used")]
    Widened(String),
    /// A saved login cannot be renewed.
    #[error("the saved login has ended: {0}")]
    LoginEnded(String),
    /// A saved login's file cannot be used.
    #[error("cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
}
