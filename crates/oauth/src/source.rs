//! The token in use, and the way to the next one.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use duta_net::{Connector, Request, Response};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use tokio::sync::Mutex;

use crate::{IssuedToken, OAuthError};

/// A way to get a token.
#[async_trait]
pub trait TokenGrant: fmt::Debug + Send + Sync + 'static {
    /// Gets a token. A grant that stores tokens must not return the one that was just `refused`.
    async fn fetch(
        &self,
        connector: &Connector,
        refused: Option<&HeaderValue>,
    ) -> Result<IssuedToken, OAuthError>;
}

/// Supplies tokens. Calls that find the token expired share one request to the issuer.
pub struct TokenSource {
    grant: Arc<dyn TokenGrant>,
    current: Arc<Mutex<Option<IssuedToken>>>,
    listener: Option<TokenListener>,
}

type TokenListener = Box<dyn Fn(&str) + Send + Sync>;

impl TokenSource {
    /// Tokens from `grant`, which is not asked until one is needed.
    pub fn new(grant: impl TokenGrant) -> Arc<Self> {
        Arc::new(Self { grant: Arc::new(grant), current: Arc::default(), listener: None })
    }

    /// A source of the very same tokens, which shows each to `listener` before it is used, so that
    /// it can be redacted.
    pub fn observed_by(&self, listener: impl Fn(&str) + Send + Sync + 'static) -> Arc<Self> {
        let (grant, current) = (Arc::clone(&self.grant), Arc::clone(&self.current));
        Arc::new(Self { grant, current, listener: Some(Box::new(listener)) })
    }

    /// An `Authorization` header, other than the one that was just `refused`.
    pub async fn header(
        &self,
        connector: &Connector,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, OAuthError> {
        let mut current = self.current.lock().await;
        let token = match current.take().filter(|token| token.is_usable(refused)) {
            Some(token) => token,
            None => self.grant.fetch(connector, refused).await?,
        };
        self.listener.iter().for_each(|listener| listener(token.access.expose()));
        current.insert(token).header()
    }

    /// Calls `send` with `request` and a token, and once more with a new token if that is refused.
    pub async fn send<E: From<OAuthError>, F: Future<Output = Result<Response, E>>>(
        &self,
        connector: &Connector,
        request: Request,
        send: impl Fn(Request) -> F,
    ) -> Result<Response, E> {
        let first = self.header(connector, None).await?;
        let response = send(request.clone().header(AUTHORIZATION, first.clone())).await?;
        let grpc_refusal = response.headers().get("grpc-status").is_some_and(|code| code == "16");
        if response.status() != 401 && !grpc_refusal {
            return Ok(response);
        }
        let second = self.header(connector, Some(&first)).await?;
        send(request.header(AUTHORIZATION, second)).await
    }
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TokenSource").field(&self.grant).finish()
    }
}
