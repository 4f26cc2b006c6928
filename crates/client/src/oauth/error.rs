//! Why no token was had.

use std::path::PathBuf;

use duta_net::NetError;

use crate::{ClientError, ClientErrorKind};

/// It may quote the issuer, and never holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum OAuthError {
    /// Something that the user gave cannot be used.
    #[error("{0}")]
    Option(String),
    /// The issuer cannot be reached.
    #[error("no token: {0}")]
    Net(#[from] NetError),
    /// It answered with a server error or a rate limit.
    #[error("no token: the issuer answered {0}")]
    Unavailable(http::StatusCode),
    /// It said no.
    #[error("the issuer refused ({code}){}{description}", if description.is_empty() { "" } else { ": " })]
    Refused {
        /// The OAuth error code.
        code: String,
        /// Its own words.
        description: String,
    },
    /// What it or the agent said is malformed, or unsafe to act on.
    #[error("{0}")]
    Unusable(String),
    /// A token has more in it than was asked for.
    #[error("the issuer widened the token by the scope {0:?}, so it was not used")]
    Widened(String),
    /// A saved login cannot be renewed.
    #[error("the saved login has ended: {0}")]
    Ended(String),
    /// A saved login's file cannot be used.
    #[error("cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
}

impl From<OAuthError> for ClientError {
    fn from(error: OAuthError) -> Self {
        let message = error.to_string();
        let own = match error {
            OAuthError::Option(_) => Self::option(message),
            OAuthError::Net(error) => Self::net(error).reworded(message),
            OAuthError::Unavailable(_) => Self::new(ClientErrorKind::Unreachable, message),
            _ => Self::new(ClientErrorKind::NoToken, message),
        };
        // Whatever the issuer saw, the agent saw nothing.
        own.unsent()
    }
}
