//! How a source gets OAuth tokens for its calls.

use std::fmt;
use std::sync::Arc;

use duta_accounts::{AccountProvider, EncryptionKeys, ProviderSettings};
use duta_net::Connector;
use duta_oauth::{
    AssertionKey, ClientIdentity, Delegation, IssuerAccount, IssuerAddress, StatedEndpoints,
    TokenParams, TokenSource,
};
use duta_skills::SourceError;
use url::{Position, Url};

/// How a source gets OAuth tokens for its calls, like the `oauth` table of a source in `duta.toml`.
///
/// Each constructor takes Duta's `client_id` at the issuer, and a [`ClientCredential`] or just a secret.
#[derive(Clone, PartialEq)]
#[must_use]
pub struct SourceOAuth {
    client: OAuthClient,
    grant: SourceGrant,
    scopes: Vec<String>,
    resource: Option<String>,
    audience: Option<String>,
}

/// How Duta proves to an issuer which client it is. A text converts to a client secret.
#[derive(Clone, PartialEq)]
pub struct ClientCredential(ClientProof);

#[derive(Clone, PartialEq)]
enum ClientProof {
    Secret(String),
    PrivateKey { pem: String, id: Option<String> },
    None,
}

/// Duta's registration at one issuer.
#[derive(Clone, PartialEq)]
struct OAuthClient {
    address: IssuerAddress,
    id: String,
    proof: ClientProof,
}

#[derive(Clone, PartialEq)]
enum SourceGrant {
    ClientCredentials,
    TokenExchange,
    /// With Duta's registration at the API's own issuer.
    IdJag(OAuthClient),
    /// With the keys that the accounts' tokens are encrypted with.
    AuthorizationCode(Vec<String>),
}

/// In whose name a source calls.
#[derive(Clone)]
pub(crate) enum CallingAs {
    Itself(Arc<TokenSource>),
    /// The caller, whose token is exchanged.
    Caller(Arc<Delegation>),
    /// The account that has been connected for the caller.
    Account(AccountProvider),
}

impl ClientCredential {
    /// Signs in by a JWT (RFC 7523) that the private key in the text `pem` signs. `key_id` is the
    /// issuer's name for that key, if it needs one.
    pub fn private_key(pem: impl Into<String>, key_id: Option<&str>) -> Self {
        Self(ClientProof::PrivateKey { pem: pem.into(), id: key_id.map(str::to_owned) })
    }

    /// Proves nothing, as a public client does. It serves only for connected accounts.
    pub fn none() -> Self {
        Self(ClientProof::None)
    }
}

impl<T: Into<String>> From<T> for ClientCredential {
    fn from(secret: T) -> Self {
        Self(ClientProof::Secret(secret.into()))
    }
}

impl SourceOAuth {
    /// Calls in Duta's own name, by the client credentials grant.
    pub fn client_credentials(
        issuer: impl Into<String>,
        client_id: impl Into<String>,
        credential: impl Into<ClientCredential>,
    ) -> Self {
        let address = IssuerAddress::Issuer(issuer.into());
        Self {
            client: OAuthClient { address, id: client_id.into(), proof: credential.into().0 },
            grant: SourceGrant::ClientCredentials,
            scopes: Vec::new(),
            resource: None,
            audience: None,
        }
    }

    /// The same grant at a token endpoint, for an issuer that publishes no metadata.
    pub fn client_credentials_at(
        token_url: impl Into<String>,
        client_id: impl Into<String>,
        credential: impl Into<ClientCredential>,
    ) -> Self {
        let endpoints = StatedEndpoints { token: token_url.into(), ..StatedEndpoints::default() };
        Self::client_credentials("", client_id, credential).at(endpoints)
    }

    /// Calls in each caller's name, by exchanging the caller's token at its `issuer`.
    pub fn token_exchange(
        issuer: impl Into<String>,
        client_id: impl Into<String>,
        credential: impl Into<ClientCredential>,
    ) -> Self {
        let grant = SourceGrant::TokenExchange;
        Self { grant, ..Self::client_credentials(issuer, client_id, credential) }
    }

    /// Calls in each caller's name, by an ID-JAG that is redeemed at the API's own issuer. The
    /// arguments are Duta's registration there.
    pub fn id_jag(
        self,
        issuer: impl Into<String>,
        client_id: impl Into<String>,
        credential: impl Into<ClientCredential>,
    ) -> Self {
        let target = Self::client_credentials(issuer, client_id, credential).client;
        Self { grant: SourceGrant::IdJag(target), ..self }
    }

    /// Calls with an account that a person has connected for each caller, at the API's own `issuer`.
    /// It needs an [`encryption_key`](Self::encryption_key).
    pub fn authorization_code(
        issuer: impl Into<String>,
        client_id: impl Into<String>,
        credential: impl Into<ClientCredential>,
    ) -> Self {
        let grant = SourceGrant::AuthorizationCode(Vec::new());
        Self { grant, ..Self::client_credentials(issuer, client_id, credential) }
    }

    /// The same grant at these endpoints, for an issuer that publishes no metadata.
    pub fn authorization_code_at(
        authorization_url: impl Into<String>,
        token_url: impl Into<String>,
        client_id: impl Into<String>,
        credential: impl Into<ClientCredential>,
    ) -> Self {
        let (token, authorization) = (token_url.into(), Some(authorization_url.into()));
        let endpoints = StatedEndpoints { token, authorization, revocation: None };
        Self::authorization_code("", client_id, credential).at(endpoints)
    }

    /// Adds a key for the tokens of connected accounts: a random text of at least 32 characters. The
    /// first key encrypts, and each of them decrypts. Other grants store no token, and ignore it.
    pub fn encryption_key(mut self, key: impl Into<String>) -> Self {
        if let SourceGrant::AuthorizationCode(keys) = &mut self.grant {
            keys.push(key.into());
        }
        self
    }

    /// Names the endpoint that revokes tokens (RFC 7009), for an issuer that publishes no metadata.
    pub fn revocation_url(mut self, url: impl Into<String>) -> Self {
        if let IssuerAddress::Endpoints(endpoints) = &mut self.client.address {
            endpoints.revocation = Some(url.into());
        }
        self
    }

    /// Asks for this scope too.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// Names the resource (RFC 8707), and `""` names none. For an MCP server or an upstream, the
    /// default is its URL.
    pub fn resource(self, resource: impl Into<String>) -> Self {
        Self { resource: Some(resource.into()), ..self }
    }

    /// Names an audience, for issuers that take that parameter. There is then no default resource.
    pub fn audience(self, audience: impl Into<String>) -> Self {
        Self { audience: Some(audience.into()), ..self }
    }

    fn at(mut self, endpoints: StatedEndpoints) -> Self {
        self.client.address = IssuerAddress::Endpoints(endpoints);
        self
    }

    /// Whether each caller has tokens of its own.
    pub(crate) fn is_per_caller(&self) -> bool {
        self.grant != SourceGrant::ClientCredentials
    }

    pub(crate) fn connects_accounts(&self) -> bool {
        matches!(self.grant, SourceGrant::AuthorizationCode(_))
    }

    /// The client secrets, which an API could repeat if it shares a log or a host with its issuer.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &String> {
        let target = match &self.grant {
            SourceGrant::IdJag(target) => Some(target),
            _ => None,
        };
        [&self.client].into_iter().chain(target).filter_map(|client| match &client.proof {
            ClientProof::Secret(secret) => Some(secret),
            ClientProof::PrivateKey { .. } | ClientProof::None => None,
        })
    }

    /// Sets up the grant. `address` is the default resource.
    pub(crate) fn start(
        &self,
        address: Option<&Url>,
        connector: &Connector,
    ) -> Result<CallingAs, SourceError> {
        let account = self.client.account(self.connects_accounts())?;
        let default = address.filter(|_| self.audience.is_none()).map(default_resource);
        let params = TokenParams {
            scopes: self.scopes.clone(),
            resource: self.resource.clone().or(default),
            audience: self.audience.clone(),
        };
        let target = match &self.grant {
            SourceGrant::ClientCredentials => {
                return Ok(CallingAs::Itself(TokenSource::client_credentials(account, params)));
            }
            SourceGrant::AuthorizationCode(keys) => {
                let (keys, connector) =
                    (EncryptionKeys::new(keys).map_err(invalid)?, connector.clone());
                let settings = ProviderSettings { issuer: account, params, keys, connector };
                return Ok(CallingAs::Account(AccountProvider::new(settings)));
            }
            SourceGrant::TokenExchange => None,
            SourceGrant::IdJag(target) => Some(target.account(false)?),
        };
        Ok(CallingAs::Caller(Arc::new(Delegation { account, target, params })))
    }
}

impl OAuthClient {
    fn account(&self, may_be_public: bool) -> Result<IssuerAccount, SourceError> {
        let mut client = ClientIdentity::new(self.id.clone(), None);
        match &self.proof {
            ClientProof::Secret(secret) => client.secret = Some(secret.clone().into()),
            ClientProof::PrivateKey { pem, id } => {
                client.key =
                    Some(AssertionKey::from_pem(pem, id.as_deref()).map_err(invalid)?.into());
            }
            ClientProof::None if may_be_public => {}
            ClientProof::None => {
                return Err(invalid("this grant needs `client_secret` or `client_key`"));
            }
        }
        let account = IssuerAccount::new(self.address.clone(), client);
        account.check().map(|()| account).map_err(invalid)
    }
}

impl fmt::Debug for SourceOAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceOAuth").field("client_id", &self.client.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for ClientCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientCredential").finish_non_exhaustive()
    }
}

fn invalid(why: impl fmt::Display) -> SourceError {
    SourceError::Setting(format!("`oauth`: {why}"))
}

/// `url` without the parts that may hold a secret, or that name a card and not its agent.
fn default_resource(url: &Url) -> String {
    let path = url.path().split("/.well-known/").next().unwrap_or_default().trim_end_matches('/');
    format!("{}://{}{path}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort])
}
