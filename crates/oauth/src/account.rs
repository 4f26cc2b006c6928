//! A client's registration at an issuer, as the operator configured it.

use duta_net::Connector;
use tokio::sync::OnceCell;

use crate::endpoint::secure_url;
use crate::{
    ClientIdentity, DiscoveredIssuer, InteractiveClient, IssuerEndpoint, NamedBy, OAuthError,
    TokenParams,
};

/// Where a client gets its tokens.
#[derive(Clone, Debug, PartialEq)]
pub enum IssuerAddress {
    /// The issuer's URL. Its metadata names the endpoints.
    Issuer(String),
    /// The endpoints of an issuer that publishes no metadata.
    Endpoints(StatedEndpoints),
}

/// An issuer's endpoints, as the operator wrote them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatedEndpoints {
    /// Where tokens are given out.
    pub token: String,
    /// Where a person signs in.
    pub authorization: Option<String>,
    /// Where tokens are revoked.
    pub revocation: Option<String>,
}

/// A client, and the one issuer that its credential is for.
#[derive(Debug)]
pub struct IssuerAccount {
    address: IssuerAddress,
    /// The client.
    pub client: ClientIdentity,
    issuer: OnceCell<DiscoveredIssuer>,
}

impl IssuerAccount {
    /// The issuer is not asked anything until a token is needed.
    pub fn new(address: IssuerAddress, client: ClientIdentity) -> Self {
        Self { address, client, issuer: OnceCell::new() }
    }

    /// Refuses an address that a credential may not travel to.
    pub fn check(&self) -> Result<(), OAuthError> {
        let mut urls = vec![self.url()];
        if let IssuerAddress::Endpoints(stated) = &self.address {
            urls.extend(stated.authorization.iter().chain(&stated.revocation).map(String::as_str));
        }
        urls.into_iter()
            .try_for_each(|url| secure_url(url).map(drop).map_err(OAuthError::InvalidOption))
    }

    /// The URL of the issuer, or else of its token endpoint.
    pub fn url(&self) -> &str {
        match &self.address {
            IssuerAddress::Issuer(url) => url,
            IssuerAddress::Endpoints(stated) => &stated.token,
        }
    }

    /// The issuer, whose metadata is read once.
    pub async fn issuer(&self, connector: &Connector) -> Result<&DiscoveredIssuer, OAuthError> {
        let find = || async {
            match &self.address {
                IssuerAddress::Issuer(url) => {
                    DiscoveredIssuer::discover(connector, url, NamedBy::User).await
                }
                IssuerAddress::Endpoints(stated) => DiscoveredIssuer::stated(stated),
            }
        };
        self.issuer.get_or_try_init(find).await
    }

    /// The issuer's token endpoint.
    pub async fn endpoint(&self, connector: &Connector) -> Result<IssuerEndpoint, OAuthError> {
        self.issuer(connector).await?.token_endpoint()
    }

    /// This client, about to have a person sign in for a token with these `params`.
    pub async fn interactive(
        &self,
        connector: &Connector,
        params: &TokenParams,
    ) -> Result<InteractiveClient, OAuthError> {
        Ok(InteractiveClient {
            connector: connector.clone(),
            issuer: self.issuer(connector).await?.clone(),
            client: self.client.clone(),
            params: params.clone(),
        })
    }
}
