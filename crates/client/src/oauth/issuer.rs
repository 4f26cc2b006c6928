//! Finding an issuer's endpoints from its metadata (RFC 8414, and OpenID Connect Discovery).

use duta_net::{Connector, Request};
use secrecy::SecretString;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::OAuthError;
use super::endpoint::{Endpoint, Identity, json, secure};
use super::token::{Secret, words};

pub(super) const OAUTH_METADATA: &str = "/.well-known/oauth-authorization-server";
pub(super) const OPENID_METADATA: &str = "/.well-known/openid-configuration";

/// Where a client gets its tokens, as the operator typed it.
#[derive(Debug)]
pub enum Place {
    /// The issuer's URL. Its metadata names the endpoint.
    Issuer(String),
    /// The token endpoint itself.
    TokenUrl(String),
}

/// A client with a secret, and the one server that the secret is for.
#[derive(Debug)]
pub struct Account {
    place: Place,
    pub(super) client: Identity,
    endpoint: OnceCell<Endpoint>,
}

impl Account {
    /// The issuer is not asked anything until a token is needed.
    pub fn new(place: Place, id: String, secret: SecretString) -> Self {
        Self {
            place,
            client: Identity { id, secret: Some(Secret(secret)) },
            endpoint: OnceCell::new(),
        }
    }

    /// Refuses an address that the secret may not travel to.
    pub fn check(&self) -> Result<(), OAuthError> {
        secure(self.url()).map(drop).map_err(OAuthError::Option)
    }

    pub(super) fn url(&self) -> &str {
        let (Place::Issuer(url) | Place::TokenUrl(url)) = &self.place;
        url
    }

    pub(super) async fn endpoint(&self, connector: &Connector) -> Result<&Endpoint, OAuthError> {
        self.check()?;
        let finding = || async {
            match &self.place {
                Place::Issuer(url) => Issuer::discover(connector, url, Named::ByUser)
                    .await?
                    .endpoint("token_endpoint"),
                Place::TokenUrl(url) => {
                    Ok(Endpoint { url: url.clone(), typed: true, secret_in_form: false })
                }
            }
        };
        self.endpoint.get_or_try_init(finding).await
    }
}

/// Who said that this is the issuer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Named {
    ByUser,
    /// It is `beside` an agent if it is on that agent's own host.
    ByAgent {
        beside: bool,
    },
}

#[derive(Debug)]
pub(super) struct Issuer {
    /// As its own metadata spells it.
    pub(super) name: String,
    pub(super) named: Named,
    pub(super) metadata: Value,
    url: Url,
}

impl Issuer {
    pub(super) async fn discover(
        connector: &Connector,
        issuer: &str,
        named: Named,
    ) -> Result<Self, OAuthError> {
        let fault = if named == Named::ByUser { OAuthError::Option } else { OAuthError::Unusable };
        let url = secure(issuer).map_err(fault)?;
        let base = url.path().trim_end_matches('/');
        for path in [format!("{OAUTH_METADATA}{base}"), format!("{base}{OPENID_METADATA}")] {
            let mut place = url.clone();
            place.set_path(&path);
            let (status, metadata) = json(connector, Request::get(place), named.is_typed()).await?;
            let Some(name) = metadata["issuer"].as_str().filter(|_| status.is_success()) else {
                continue;
            };
            if name.trim_end_matches('/') != issuer.trim_end_matches('/') {
                let why = format!("the metadata of {issuer} is that of another issuer, {name:?}");
                return Err(OAuthError::Unusable(why));
            }
            return Ok(Self { name: name.to_owned(), named, metadata, url });
        }
        Err(OAuthError::Unusable(format!("{issuer} has no OAuth or OpenID Connect metadata")))
    }

    pub(super) fn offers(&self, endpoint: &str) -> bool {
        self.metadata[endpoint].is_string()
    }

    pub(super) fn endpoint(&self, name: &str) -> Result<Endpoint, OAuthError> {
        let unusable = |why: &str| OAuthError::Unusable(format!("the issuer {} {why}", self.name));
        let stated =
            self.metadata[name].as_str().ok_or_else(|| unusable(&format!("has no {name}")))?;
        let url = secure(stated).map_err(OAuthError::Unusable)?;
        // An agent's own issuer could pair a real sign-in page with a token endpoint that steals codes.
        if self.named != Named::ByUser && url.origin() != self.url.origin() {
            return Err(unusable(&format!(
                "has its {name} on another origin; if you trust it, name it with --issuer"
            )));
        }
        let methods = words(&self.metadata["token_endpoint_auth_methods_supported"]);
        let takes = |method: &str| methods.iter().any(|it| it == method);
        Ok(Endpoint {
            typed: self.named.is_typed() && url.host() == self.url.host(),
            secret_in_form: takes("client_secret_post") && !takes("client_secret_basic"),
            url: url.into(),
        })
    }
}

impl Named {
    fn is_typed(self) -> bool {
        self != Self::ByAgent { beside: false }
    }
}
