//! How a source gets OAuth tokens for its calls.

use std::fmt;
use std::sync::Arc;

use duta_oauth::{Delegation, IssuerAccount, IssuerAddress, TokenParams, TokenSource};
use duta_skills::SourceError;
use duta_trust::secrets::Redactor;
use url::{Position, Url};

/// How a source gets OAuth tokens for its calls, like the `oauth` table of a source in `duta.toml`.
#[derive(Clone)]
#[must_use]
pub struct SourceOAuth {
    client: OAuthClient,
    grant: SourceGrant,
    scopes: Vec<String>,
    resource: Option<String>,
    audience: Option<String>,
}

/// Duta's registration at one issuer.
#[derive(Clone)]
struct OAuthClient {
    url: String,
    /// Whether `url` is the token endpoint itself, and not an issuer whose metadata names that.
    is_token_url: bool,
    id: String,
    secret: String,
}

#[derive(Clone)]
enum SourceGrant {
    ClientCredentials,
    TokenExchange,
    /// With Duta's registration at the upstream's own issuer.
    IdJag(OAuthClient),
}

/// In whose name a source calls.
pub(crate) enum CallingAs {
    Itself(Arc<TokenSource>),
    #[cfg_attr(not(feature = "upstream"), expect(dead_code, reason = "only an upstream delegates"))]
    Caller(Arc<Delegation>),
}

impl SourceOAuth {
    /// Calls in Duta's own name, by the client credentials grant.
    pub fn client_credentials(
        issuer: impl Into<String>,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        let client = OAuthClient {
            url: issuer.into(),
            is_token_url: false,
            id: client_id.into(),
            secret: client_secret.into(),
        };
        Self {
            client,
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
        client_secret: impl Into<String>,
    ) -> Self {
        let mut oauth = Self::client_credentials(token_url, client_id, client_secret);
        oauth.client.is_token_url = true;
        oauth
    }

    /// Calls an upstream in each caller's name, by exchanging the caller's token at its `issuer`.
    pub fn token_exchange(
        issuer: impl Into<String>,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        Self {
            grant: SourceGrant::TokenExchange,
            ..Self::client_credentials(issuer, client_id, client_secret)
        }
    }

    /// Calls an upstream in each caller's name, by an ID-JAG that is redeemed at the upstream's own
    /// issuer. The arguments are Duta's registration there.
    pub fn id_jag(
        self,
        issuer: impl Into<String>,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        let target = Self::client_credentials(issuer, client_id, client_secret).client;
        Self { grant: SourceGrant::IdJag(target), ..self }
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

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &String> {
        let target = match &self.grant {
            SourceGrant::IdJag(target) => Some(&target.secret),
            _ => None,
        };
        [&self.client.secret].into_iter().chain(target)
    }

    /// Sets up the grant. `address` is the default resource, and `redactor` learns each token that is
    /// issued in Duta's own name.
    pub(crate) fn start(
        &self,
        address: Option<&Url>,
        redactor: &Arc<Redactor>,
    ) -> Result<CallingAs, SourceError> {
        let account = self.client.account()?;
        let default = address.filter(|_| self.audience.is_none()).map(default_resource);
        let params = TokenParams {
            scopes: self.scopes.clone(),
            resource: self.resource.clone().or(default),
            audience: self.audience.clone(),
        };
        let target = match &self.grant {
            SourceGrant::ClientCredentials => {
                let (tokens, redactor) =
                    (TokenSource::client_credentials(account, params), Arc::clone(redactor));
                tokens.on_issue(move |token| redactor.add_token(token));
                return Ok(CallingAs::Itself(tokens));
            }
            SourceGrant::TokenExchange => None,
            SourceGrant::IdJag(target) => Some(target.account()?),
        };
        Ok(CallingAs::Caller(Arc::new(Delegation { account, target, params })))
    }
}

#[cfg(any(feature = "mcp", feature = "openapi"))]
impl CallingAs {
    /// The tokens of a source that can only call in Duta's own name.
    pub(crate) fn own_tokens(self) -> Result<Arc<TokenSource>, SourceError> {
        let why = "only an `upstream` can call in its caller's name; remove `oauth.grant`";
        match self {
            Self::Itself(tokens) => Ok(tokens),
            Self::Caller(_) => Err(SourceError::Setting(why.to_owned())),
        }
    }
}

impl OAuthClient {
    fn account(&self) -> Result<IssuerAccount, SourceError> {
        let url = self.url.clone();
        let address = if self.is_token_url {
            IssuerAddress::Endpoints(duta_oauth::StatedEndpoints {
                token: url,
                ..Default::default()
            })
        } else {
            IssuerAddress::Issuer(url)
        };
        let account = IssuerAccount::new(
            address,
            duta_oauth::ClientIdentity::new(self.id.clone(), Some(self.secret.clone().into())),
        );
        account.check().map_err(|why| SourceError::Setting(format!("`oauth`: {why}")))?;
        Ok(account)
    }
}

impl fmt::Debug for SourceOAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceOAuth").field("client_id", &self.client.id).finish_non_exhaustive()
    }
}

/// `url` without the parts that may hold a secret, or that name a card and not its agent.
fn default_resource(url: &Url) -> String {
    let path = url.path().split("/.well-known/").next().unwrap_or_default().trim_end_matches('/');
    format!("{}://{}{path}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort])
}
