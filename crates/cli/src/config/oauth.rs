//! A source's `oauth` table.

use std::sync::Arc;

use duta_oauth::{Delegation, IssuerAccount, IssuerAddress, TokenParams, TokenSource};
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Position, Url};

#[derive(Clone, Deserialize, JsonSchema, PartialEq)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuth {
    /// The last two call an upstream in the caller's name.
    #[serde(default)]
    grant: Grant,
    /// Its metadata names the token endpoint.
    issuer: Option<String>,
    /// In place of `issuer`, for client credentials.
    token_url: Option<String>,
    /// Duta's id at the issuer.
    client_id: String,
    /// Its secret.
    client_secret: String,
    /// What to ask for.
    #[serde(default)]
    scopes: Vec<String>,
    /// RFC 8707's resource. "" sends none.
    resource: Option<String>,
    /// For issuers that take this parameter.
    audience: Option<String>,
    /// For `id_jag`.
    target: Option<Target>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Grant {
    #[default]
    ClientCredentials,
    TokenExchange,
    IdJag,
}

/// The upstream's own issuer, where an ID-JAG is redeemed.
#[derive(Clone, Deserialize, JsonSchema, PartialEq)]
#[serde(deny_unknown_fields)]
struct Target {
    /// Its URL.
    issuer: String,
    /// Duta's id there.
    client_id: String,
    /// Its secret.
    client_secret: String,
}

/// In whose name a source calls.
pub(crate) enum Calling {
    AsItself(Arc<TokenSource>),
    AsCaller(Arc<Delegation>),
}

impl OAuth {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &String> {
        [&self.client_secret].into_iter().chain(self.target.iter().map(|it| &it.client_secret))
    }

    /// For a source that can only call as itself.
    pub(crate) fn tokens(&self, address: Option<&Url>) -> Result<Arc<TokenSource>, String> {
        match self.calling(address)? {
            Calling::AsItself(tokens) => Ok(tokens),
            Calling::AsCaller(_) => {
                Err("only an `upstream` can call in its caller's name; remove `oauth.grant`".into())
            }
        }
    }

    /// `address` is the resource, unless the table names a resource or an audience.
    pub(crate) fn calling(&self, address: Option<&Url>) -> Result<Calling, String> {
        let place = match (&self.issuer, &self.token_url, self.grant) {
            (Some(issuer), None, _) => IssuerAddress::Issuer(issuer.clone()),
            (None, Some(url), Grant::ClientCredentials) => IssuerAddress::TokenUrl(url.clone()),
            (.., Grant::ClientCredentials) => {
                return Err("`oauth` needs exactly one of `issuer` and `token_url`".into());
            }
            _ => return Err("this `grant` needs the callers' `issuer`, and no `token_url`".into()),
        };
        let own = account(place, &self.client_id, &self.client_secret)?;
        let usual = address.filter(|_| self.audience.is_none()).map(resource);
        let (scopes, audience) = (self.scopes.clone(), self.audience.clone());
        let ask = TokenParams { scopes, resource: self.resource.clone().or(usual), audience };
        let target = match (self.grant, &self.target) {
            (Grant::ClientCredentials, None) => {
                return Ok(Calling::AsItself(TokenSource::client_credentials(own, ask)));
            }
            (Grant::TokenExchange, None) => None,
            (Grant::IdJag, Some(Target { issuer, client_id, client_secret })) => {
                Some(account(IssuerAddress::Issuer(issuer.clone()), client_id, client_secret)?)
            }
            _ => {
                return Err(
                    "`grant = \"id_jag\"` and `target = { issuer, client_id, client_secret }` \
                            go together"
                        .into(),
                );
            }
        };
        Ok(Calling::AsCaller(Arc::new(Delegation { account: own, target, params: ask })))
    }
}

fn account(place: IssuerAddress, id: &str, secret: &str) -> Result<IssuerAccount, String> {
    let account = IssuerAccount::new(place, id.to_owned(), secret.into());
    account.check().map(|()| account).map_err(|why| format!("`oauth`: {why}"))
}

/// Without the parts that may hold a secret, or that name a card and not its agent.
fn resource(url: &Url) -> String {
    let path = url.path().split("/.well-known/").next().unwrap_or_default().trim_end_matches('/');
    format!("{}://{}{path}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort])
}
