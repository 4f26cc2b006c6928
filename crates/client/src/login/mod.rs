//! Logging in to an agent: which issuer to ask, for what, and saving the token that it gives.
//!
//! An agent may name the issuer and the scopes. It never chooses an audience other than itself.

mod saved;

use duta_net::Connector;
use duta_oauth::metadata::{ResourceMetadata, issuer_of};
use duta_oauth::{
    ClientIdentity, CodeRequest, DeviceCode, DiscoveredIssuer, InteractiveClient, IssuedToken,
    NamedBy, OAuthError, SerializableSecret, TokenParams,
};
use duta_types::{ANY_CALLER_SCOPE, AgentCard, SecurityScheme};
use secrecy::SecretString;
use url::Url;

use crate::interface::same_host;
use crate::reference::without_query;
use crate::{ClientBuilder, ClientBuilderExt, ClientError, invalid_option};
pub(crate) use saved::LoginFile;
use saved::{SavedLogin, ancestors};

/// The options of a login, as the user gave them.
#[derive(Debug)]
pub struct LoginOptions {
    /// The issuer's URL. By default the agent is asked for it.
    pub issuer: Option<String>,
    /// The client's id at the issuer.
    pub client_id: String,
    /// The client's secret. It needs `issuer`.
    pub client_secret: Option<SecretString>,
    /// The scopes to ask for. By default, those that the agent lists.
    pub scopes: Vec<String>,
    /// The resource to ask for (RFC 8707). By default, the agent's URL.
    pub resource: Option<String>,
    /// For issuers that take this in place of `resource`. It needs `issuer`.
    pub audience: Option<String>,
}

/// A login whose issuer is known, and which has no token yet.
#[derive(Debug)]
pub struct Login {
    oauth: InteractiveClient,
    covers: String,
}

/// What an agent says of signing in to it.
#[derive(Default)]
struct SignInHints {
    issuer: Option<String>,
    resource: Option<String>,
    scopes: Vec<String>,
}

impl Login {
    /// Finds the issuer of the agent that `agent` names.
    pub async fn prepare(
        agent: &ClientBuilder,
        options: LoginOptions,
    ) -> Result<Self, ClientError> {
        let LoginOptions { issuer, client_id, client_secret, scopes, resource, audience } = options;
        if client_secret.is_some() && issuer.is_none() {
            let why = "a client secret goes only to an issuer that you name; add --issuer URL";
            return Err(invalid_option(why));
        }
        if audience.is_some() && issuer.is_none() {
            let why = "an audience is asked only of an issuer that you name; add --issuer URL";
            return Err(invalid_option(why));
        }
        let (address, connector) = (agent.address().await?, agent.connector().await?);
        let address = without_query(&address);
        let url = Url::parse(address).ok().filter(Url::has_host).ok_or_else(|| {
            invalid_option("a login belongs to an agent's address, and a card's file has none")
        })?;
        let hints = match SignInHints::of_resource(&connector, &url, address).await {
            Some(hints) => hints,
            None if issuer.is_some() => SignInHints::default(),
            None => SignInHints::of_card(&agent.card().await?),
        };
        let (issuer, named_by) = match (issuer, hints.issuer) {
            (Some(named), _) => (named, NamedBy::User),
            (None, Some(stated)) => {
                let is_on_same_host = Url::parse(&stated).is_ok_and(|it| same_host(&it, &url));
                (stated, NamedBy::Resource { is_on_same_host })
            }
            (None, None) => {
                let why =
                    "the agent names no OAuth issuer for its address; give one with --issuer URL";
                return Err(invalid_option(why));
            }
        };
        let issuer = DiscoveredIssuer::discover(&connector, &issuer, named_by).await?;
        let usual = || hints.resource.unwrap_or_else(|| address.to_owned());
        let resource = resource.or_else(|| audience.is_none().then(usual));
        let covers = resource.as_deref().and_then(|resource| covered(address, resource));
        let covers = covers.unwrap_or(address).to_owned();
        let scopes = if scopes.is_empty() { hints.scopes } else { scopes };
        let client = ClientIdentity::new(client_id, client_secret.map(SerializableSecret));
        let params = TokenParams { scopes, resource, audience };
        Ok(Self { oauth: InteractiveClient { connector, issuer, client, params }, covers })
    }

    /// The issuer's URL.
    pub fn issuer(&self) -> &str {
        &self.oauth.issuer.metadata.issuer
    }

    /// The address at and under which the token will be sent.
    pub fn covers(&self) -> &str {
        &self.covers
    }

    /// The scopes that are asked for.
    pub fn scopes(&self) -> &[String] {
        &self.oauth.params.scopes
    }

    /// Signs in as the client itself, and returns the scopes that were granted.
    pub async fn as_client(&self) -> Result<Vec<String>, ClientError> {
        let InteractiveClient { connector, issuer, client, params } = &self.oauth;
        let token = issuer.token_endpoint()?.client_credentials(connector, client, params).await?;
        Ok(self.save(token, true).await?)
    }

    /// Whether the issuer gives out device codes.
    pub fn offers_device_code(&self) -> bool {
        self.oauth.issuer.metadata.device_authorization_endpoint.is_some()
    }

    /// Asks for a device code.
    pub async fn device_code(&self) -> Result<DeviceCode, OAuthError> {
        self.oauth.device_code().await
    }

    /// Polls until the user has answered, and returns the scopes that were granted.
    pub async fn await_device(&self, device: DeviceCode) -> Result<Vec<String>, OAuthError> {
        self.save(self.oauth.await_device(device).await?, false).await
    }

    /// Makes the page that sends a browser back to `redirect`.
    pub fn code_request(&self, redirect: String) -> Result<CodeRequest, OAuthError> {
        self.oauth.code_request(redirect, "")
    }

    /// Redeems the `query` that the browser came back with, and returns the scopes that were granted.
    pub async fn redeem_code(
        &self,
        request: &CodeRequest,
        query: &str,
    ) -> Result<Vec<String>, OAuthError> {
        self.save(self.oauth.redeem_code(request, query).await?, false).await
    }

    async fn save(&self, token: IssuedToken, is_client: bool) -> Result<Vec<String>, OAuthError> {
        let InteractiveClient { issuer, client, params, .. } = &self.oauth;
        let no_home =
            || OAuthError::InvalidOption("there is no home folder to keep a login in".into());
        let saved = SavedLogin {
            covers: self.covers.clone(),
            token_endpoint: issuer.token_endpoint()?,
            revocation_endpoint: issuer.revocation_endpoint().ok(),
            client: client.clone(),
            params: params.clone(),
            is_client,
            audience: params.resource.clone().filter(|_| issuer.named_by != NamedBy::User),
            token,
        };
        LoginFile::of(&self.covers).ok_or_else(no_home)?.save(&saved).await?;
        Ok(if saved.token.scopes.is_empty() { saved.params.scopes } else { saved.token.scopes })
    }
}

impl SignInHints {
    async fn of_resource(connector: &Connector, agent: &Url, address: &str) -> Option<Self> {
        let ResourceMetadata { resource, issuer, scopes } =
            ResourceMetadata::discover(connector, agent).await?;
        let is_own = covered(address, &resource).is_some();
        if !is_own {
            tracing::warn!(
                "the agent wants tokens for {resource:?}, which is not its address; if that is \
                 right, give it with --resource"
            );
        }
        Some(Self { issuer: Some(issuer), resource: is_own.then_some(resource), scopes })
    }

    /// A card's own endpoints are never used. They only hint at whose metadata to read.
    fn of_card(card: &AgentCard) -> Self {
        let found = card.security_schemes.iter().find_map(|(name, scheme)| match scheme {
            SecurityScheme::OpenIdConnect(it) => Some((name, issuer_of(&it.open_id_connect_url)?)),
            SecurityScheme::OAuth2(it) => {
                let flows = &it.flows;
                let flows =
                    [&flows.device_code, &flows.authorization_code, &flows.client_credentials];
                let by_origin = || {
                    let url = Url::parse(&flows.into_iter().flatten().next()?.token_url).ok()?;
                    Some(url.origin().ascii_serialization())
                };
                Some((name, issuer_of(&it.oauth2_metadata_url).or_else(by_origin)?))
            }
            _ => None,
        });
        let Some((name, issuer)) = found else { return Self::default() };
        let needs = card.security_requirements.iter().find_map(|needs| needs.schemes.get(name));
        let mut scopes = needs.map(|scopes| scopes.list.clone()).unwrap_or_default();
        // This scope only stands in for an empty list, and an issuer would refuse it as unknown.
        scopes.retain(|scope| scope != ANY_CALLER_SCOPE);
        Self { issuer: Some(issuer), resource: None, scopes }
    }
}

/// `resource` in the spelling of `address`, if it is that address or one above it.
fn covered<'a>(address: &'a str, resource: &str) -> Option<&'a str> {
    ancestors(address).find(|above| *above == resource.trim_end_matches('/'))
}
