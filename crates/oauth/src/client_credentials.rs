//! The client credentials grant, by which a program gets tokens in its own name.

use std::sync::Arc;

use async_trait::async_trait;
use duta_net::Connector;
use http::HeaderValue;
use secrecy::SecretString;

use crate::{
    ClientIdentity, IssuedToken, IssuerAccount, IssuerAddress, OAuthError, SerializableSecret,
    TokenGrant, TokenParams, TokenSource,
};

/// An OAuth client that gets its own tokens, for `ClientBuilder::oauth`.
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

impl TokenSource {
    /// Tokens by the client credentials grant.
    pub fn client_credentials(account: IssuerAccount, params: TokenParams) -> Arc<Self> {
        Self::new(ClientCredentialsGrant { account, params })
    }

    /// The tokens that `oauth` describes. They are for `default_resource`, unless it names its own.
    pub fn from_options(oauth: OAuth, default_resource: Option<String>) -> Arc<Self> {
        let OAuth { issuer, id, secret, scopes, resource } = oauth;
        let params =
            TokenParams { scopes, resource: resource.or(default_resource), audience: None };
        let client = ClientIdentity::new(id, Some(SerializableSecret(secret)));
        let account = IssuerAccount::new(IssuerAddress::Issuer(issuer), client);
        Self::client_credentials(account, params)
    }
}

#[derive(Debug)]
struct ClientCredentialsGrant {
    account: IssuerAccount,
    params: TokenParams,
}

#[async_trait]
impl TokenGrant for ClientCredentialsGrant {
    async fn fetch(
        &self,
        connector: &Connector,
        _: Option<&HeaderValue>,
    ) -> Result<IssuedToken, OAuthError> {
        let endpoint = self.account.endpoint(connector).await?;
        endpoint.client_credentials(connector, &self.account.client, &self.params).await
    }
}
