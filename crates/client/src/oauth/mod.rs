//! Getting OAuth access tokens, and keeping them fresh.
//!
//! A secret goes only to an issuer that was typed, and a refresh token only to the endpoint that
//! gave it out. No request to an issuer follows a redirect.

mod delegation;
mod endpoint;
mod error;
mod interactive;
mod issuer;
mod login;
mod saved;
mod token;
mod tokens;

use std::sync::Arc;

use secrecy::SecretString;

pub use delegation::Delegation;
pub use endpoint::Ask;
pub use error::OAuthError;
pub use interactive::{CodeRequest, DeviceCode};
pub use issuer::{Account, Place};
pub use login::{Login, LoginOptions};
pub use tokens::Tokens;

use crate::{ClientBuilder, ClientError};
use saved::Slot;

/// An OAuth client that gets its own tokens, for [`ClientBuilder::oauth`].
#[derive(Clone, Debug)]
#[must_use]
pub struct OAuth {
    issuer: String,
    id: String,
    secret: SecretString,
    scopes: Vec<String>,
    resource: Option<String>,
}

impl OAuth {
    /// The client credentials grant. The issuer is named here, so no card can send the secret elsewhere.
    pub fn client_credentials(
        issuer: impl Into<String>,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        let (issuer, id, secret) = (issuer.into(), client_id.into(), client_secret.into().into());
        Self { issuer, id, secret, scopes: Vec::new(), resource: None }
    }

    /// Asks for this scope too.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// What the issuer knows the agent as (RFC 8707). The default is its URL, and `""` names nothing.
    pub fn resource(self, resource: impl Into<String>) -> Self {
        Self { resource: Some(resource.into()), ..self }
    }
}

impl ClientBuilder {
    /// Signs in with tokens from an issuer. They are renewed as they run out, and clones share them.
    pub fn oauth(self, OAuth { issuer, id, secret, scopes, resource }: OAuth) -> Self {
        let agent = resource.is_none().then(|| self.reference.clone());
        let account = Account::new(Place::Issuer(issuer), id, secret);
        let ask = Ask { scopes, resource, audience: None };
        self.tokens(Tokens::of_client(account, ask, agent))
    }

    /// Signs in with what `duta auth login` saved for this agent, if it saved anything and no other
    /// way to sign in has been given. The token is refreshed as it runs out.
    pub async fn saved_login(self) -> Result<Self, ClientError> {
        if self.credentials.signs_in() {
            return Ok(self);
        }
        Ok(match Slot::covering(&self.address().await?).await {
            Some(slot) => self.tokens(Tokens::saved(slot)),
            None => self,
        })
    }

    /// Deletes the login that [`saved_login`](Self::saved_login) would use. `false` if there is none.
    #[doc(hidden)]
    pub async fn log_out(&self) -> Result<bool, ClientError> {
        let Some(slot) = Slot::covering(&self.address().await?).await else { return Ok(false) };
        slot.delete(&self.connector().await?).await?;
        Ok(true)
    }

    /// Shows `witness` each OAuth token, so that it can be hidden where an agent repeats it.
    #[doc(hidden)]
    pub fn on_token(self, witness: impl Fn(&str) + Send + Sync + 'static) -> Self {
        if let Some(tokens) = &self.credentials.tokens {
            tokens.on_issue(witness);
        }
        self
    }

    #[doc(hidden)]
    pub fn signs_in(&self) -> bool {
        self.credentials.signs_in()
    }

    #[doc(hidden)]
    pub fn tokens(mut self, tokens: Arc<Tokens>) -> Self {
        self.credentials.tokens = Some(tokens);
        self
    }
}

/// An agent's address less its query, which may hold a secret.
fn without_query(address: &str) -> &str {
    address.split_once('?').map_or(address, |(place, _)| place)
}
