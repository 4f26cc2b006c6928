//! A login: which issuer to ask, for what, and saving what it gives.
//!
//! An agent may name the issuer and the scopes. It never chooses an audience other than itself.

use duta_net::{Connector, Request};
use duta_types::{ANY_CALLER_SCOPE, AgentCard, SecurityScheme};
use secrecy::SecretString;
use url::Url;

use super::endpoint::{Identity, json};
use super::issuer::{Issuer, Named, OAUTH_METADATA, OPENID_METADATA};
use super::saved::{Saved, Slot, ancestors};
use super::token::{Secret, Token, words};
use super::{Ask, OAuthError, without_query};
use crate::{ClientBuilder, ClientError};

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

/// What the user said.
#[derive(Debug)]
pub struct LoginOptions {
    /// By default the agent is asked.
    pub issuer: Option<String>,
    /// The client's id at the issuer.
    pub client_id: String,
    /// It needs `issuer`.
    pub client_secret: Option<SecretString>,
    /// By default, those that the agent lists.
    pub scopes: Vec<String>,
    /// By default, the agent's URL.
    pub resource: Option<String>,
    /// For issuers that take this in place of `resource`. It needs `issuer`.
    pub audience: Option<String>,
}

/// A login whose issuer is known, and which has no token yet.
#[derive(Debug)]
pub struct Login {
    pub(super) connector: Connector,
    pub(super) issuer: Issuer,
    pub(super) client: Identity,
    pub(super) ask: Ask,
    covers: String,
}

/// What an agent says of signing in to it.
#[derive(Default)]
struct Advice {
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
            return Err(ClientError::option(why));
        }
        if audience.is_some() && issuer.is_none() {
            let why = "an audience is asked only of an issuer that you name; add --issuer URL";
            return Err(ClientError::option(why));
        }
        let (address, connector) = (agent.address().await?, agent.connector().await?);
        let address = without_query(&address);
        let url = Url::parse(address).ok().filter(Url::has_host).ok_or_else(|| {
            ClientError::option("a login belongs to an agent's address, and a card's file has none")
        })?;
        let advice = match Advice::of_resource(&connector, &url, address).await {
            Some(advice) => advice,
            None if issuer.is_some() => Advice::default(),
            None => Advice::of_card(&agent.card().await?),
        };
        let issuer = match (issuer, advice.issuer) {
            (Some(typed), _) => Issuer::discover(&connector, &typed, Named::ByUser).await?,
            (None, Some(stated)) => {
                let beside =
                    Url::parse(&stated).is_ok_and(|it| crate::interface::same_host(&it, &url));
                Issuer::discover(&connector, &stated, Named::ByAgent { beside }).await?
            }
            (None, None) => {
                let why =
                    "the agent names no OAuth issuer for its address; give one with --issuer URL";
                return Err(ClientError::option(why));
            }
        };
        let usual = || advice.resource.unwrap_or_else(|| address.to_owned());
        let resource = resource.or_else(|| audience.is_none().then(usual));
        let covers = resource.as_deref().and_then(|resource| covered(address, resource));
        let covers = covers.unwrap_or(address).to_owned();
        let scopes = if scopes.is_empty() { advice.scopes } else { scopes };
        let client = Identity { id: client_id, secret: client_secret.map(Secret) };
        let ask = Ask { scopes, resource, audience };
        Ok(Self { connector, issuer, client, ask, covers })
    }

    /// The issuer's URL.
    pub fn issuer(&self) -> &str {
        &self.issuer.name
    }

    /// The address at and under which the token will be sent.
    pub fn covers(&self) -> &str {
        &self.covers
    }

    /// The scopes that are asked for.
    pub fn scopes(&self) -> &[String] {
        &self.ask.scopes
    }

    /// Signs in as the client itself, and returns the scopes that were granted.
    pub async fn as_client(&self) -> Result<Vec<String>, ClientError> {
        let endpoint = self.issuer.endpoint("token_endpoint")?;
        let token = endpoint.client_credentials(&self.connector, &self.client, &self.ask).await?;
        Ok(self.save(token, true).await?)
    }

    pub(super) async fn save(
        &self,
        token: Token,
        is_client: bool,
    ) -> Result<Vec<String>, OAuthError> {
        let no_home = || OAuthError::Option("there is no home folder to keep a login in".into());
        let saved = Saved {
            covers: self.covers.clone(),
            token_endpoint: self.issuer.endpoint("token_endpoint")?,
            revocation_endpoint: self.issuer.endpoint("revocation_endpoint").ok(),
            client: self.client.clone(),
            ask: self.ask.clone(),
            is_client,
            audience: self.ask.resource.clone().filter(|_| self.issuer.named != Named::ByUser),
            token,
        };
        Slot::of(&self.covers).ok_or_else(no_home)?.save(&saved).await?;
        Ok(if saved.token.scopes.is_empty() { saved.ask.scopes } else { saved.token.scopes })
    }
}

impl Advice {
    /// RFC 9728, for the agent's own path and then for its origin.
    async fn of_resource(connector: &Connector, agent: &Url, address: &str) -> Option<Self> {
        let mut paths = vec![agent.path().trim_end_matches('/'), ""];
        paths.dedup();
        for path in paths {
            let place = agent.join(&format!("{RESOURCE_METADATA}{path}")).ok()?;
            let Ok((status, metadata)) = json(connector, Request::get(place), true).await else {
                continue;
            };
            let issuer = words(&metadata["authorization_servers"]).into_iter().next();
            if status.is_success() && issuer.is_some() {
                let stated = metadata["resource"].as_str().unwrap_or_default();
                let resource = covered(address, stated).map(|_| stated.to_owned());
                if resource.is_none() {
                    tracing::warn!(
                        "the agent wants tokens for {stated:?}, which is not its address; if that \
                         is right, give it with --resource"
                    );
                }
                return Some(Self {
                    issuer,
                    resource,
                    scopes: words(&metadata["scopes_supported"]),
                });
            }
        }
        None
    }

    /// A card's own endpoints are never used. They only hint at whose metadata to read.
    fn of_card(card: &AgentCard) -> Self {
        let of_metadata = |url: &str| {
            let known =
                [OAUTH_METADATA, OPENID_METADATA].into_iter().find(|it| url.contains(it))?;
            Some(url.replacen(known, "", 1))
        };
        let found = card.security_schemes.iter().find_map(|(name, scheme)| match scheme {
            SecurityScheme::OpenIdConnect(it) => {
                Some((name, of_metadata(&it.open_id_connect_url)?))
            }
            SecurityScheme::OAuth2(it) => {
                let flows = &it.flows;
                let flows =
                    [&flows.device_code, &flows.authorization_code, &flows.client_credentials];
                let by_origin = || {
                    let url = Url::parse(&flows.into_iter().flatten().next()?.token_url).ok()?;
                    Some(url.origin().ascii_serialization())
                };
                Some((name, of_metadata(&it.oauth2_metadata_url).or_else(by_origin)?))
            }
            _ => None,
        });
        let Some((name, issuer)) = found else { return Self::default() };
        let needs = card.security_requirements.iter().find_map(|needs| needs.schemes.get(name));
        let mut scopes = needs.map(|scopes| scopes.list.clone()).unwrap_or_default();
        // It only stands in for an empty list, and an issuer would refuse it as unknown.
        scopes.retain(|scope| scope != ANY_CALLER_SCOPE);
        Self { issuer: Some(issuer), resource: None, scopes }
    }
}

/// `resource` in the spelling of `address`, if it is that address or one above it.
fn covered<'a>(address: &'a str, resource: &str) -> Option<&'a str> {
    ancestors(address).find(|above| *above == resource.trim_end_matches('/'))
}
