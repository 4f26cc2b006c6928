//! A supply of tokens: the one in use, and the way to the next.

use std::fmt;
use std::sync::{Arc, OnceLock};

use duta_net::{Connector, Request, Response};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use tokio::sync::Mutex;

use super::delegation::Subject;
use super::saved::Slot;
use super::token::Token;
use super::{Account, Ask, Delegation, OAuthError, without_query};
use crate::Client;

/// Calls that find the token run out wait for one request to the issuer.
pub struct Tokens {
    source: Source,
    held: Mutex<Option<Token>>,
    witness: OnceLock<Witness>,
}

/// Is shown each token before it is sent.
type Witness = Box<dyn Fn(&str) + Send + Sync>;

#[derive(Debug)]
pub(super) enum Source {
    /// With the reference of the agent, if its address is to be the resource.
    Client(Box<Account>, Ask, Option<String>),
    Saved(Slot),
    Delegated(Arc<Delegation>, Subject),
}

impl Tokens {
    /// By the client credentials grant.
    pub fn client_credentials(account: Account, ask: Ask) -> Arc<Self> {
        Self::of_client(account, ask, None)
    }

    /// Shows `witness` each new token before it is used, so that it can be hidden. There is one.
    pub fn on_issue(&self, witness: impl Fn(&str) + Send + Sync + 'static) {
        self.witness.get_or_init(|| Box::new(witness));
    }

    /// An `Authorization` header, other than the one that was just `refused`.
    pub async fn header(
        &self,
        connector: &Connector,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, OAuthError> {
        let mut held = self.held.lock().await;
        match held.take().filter(|token| token.serves(refused)) {
            Some(token) => held.insert(token).header(),
            None => {
                let token = Box::pin(self.source.next(connector, refused)).await?;
                self.witness.get().inspect(|witness| witness(token.access.text()));
                held.insert(token).header()
            }
        }
    }

    /// Has `send` send `request` with a token, and once more with a new one if that is refused.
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

    pub(super) fn of_client(account: Account, ask: Ask, agent: Option<String>) -> Arc<Self> {
        Self::new(Source::Client(account.into(), ask, agent))
    }

    pub(super) fn saved(slot: Slot) -> Arc<Self> {
        Self::new(Source::Saved(slot))
    }

    pub(super) fn new(source: Source) -> Arc<Self> {
        Arc::new(Self { source, held: Mutex::default(), witness: OnceLock::new() })
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tokens").field(&self.source).finish()
    }
}

impl Source {
    async fn next(
        &self,
        connector: &Connector,
        refused: Option<&HeaderValue>,
    ) -> Result<Token, OAuthError> {
        match self {
            Self::Client(account, ask, agent) => {
                let mut ask = ask.clone();
                if let Some(agent) = agent {
                    let address = Client::builder(agent).address().await.ok();
                    let address = address.filter(|address| address.starts_with("http"));
                    ask.resource = address.map(|address| without_query(&address).to_owned());
                }
                let endpoint = account.endpoint(connector).await?;
                endpoint.client_credentials(connector, &account.client, &ask).await
            }
            Self::Saved(slot) => slot.token(connector, refused).await,
            Self::Delegated(delegation, subject) => delegation.token(connector, subject).await,
        }
    }
}
