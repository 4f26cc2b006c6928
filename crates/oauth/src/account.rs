//! A client's registration at an issuer, as the operator configured it.

use duta_net::Connector;
use secrecy::SecretString;
use tokio::sync::OnceCell;

use crate::endpoint::secure_url;
use crate::{
    ClientIdentity, DiscoveredIssuer, IssuerEndpoint, NamedBy, OAuthError, SerializableSecret,
};

/// Where a client gets its tokens.
#[derive(Debug)]
pub enum IssuerAddress {
    /// The issuer's URL. Its metadata names the token endpoint.
    Issuer(String),
    /// The token endpoint itself.
    TokenUrl(String),
}

/// A client with a secret, and the one server that the secret is for.
#[derive(Debug)]
pub struct IssuerAccount {
    address: IssuerAddress,
    pub(crate) client: ClientIdentity,
    endpoint: OnceCell<IssuerEndpoint>,
}

impl IssuerAccount {
    /// The issuer is not asked anything until a token is needed.
    pub fn new(address: IssuerAddress, id: String, secret: SecretString) -> Self {
        let client = ClientIdentity { id, secret: Some(SerializableSecret(secret)) };
        Self { address, client, endpoint: OnceCell::new() }
    }

    /// Refuses an address that the secret may not travel to.
    pub fn check(&self) -> Result<(), OAuthError> {
        secure_url(self.url()).map(drop).map_err(OAuthError::InvalidOption)
    }

    pub(crate) fn url(&self) -> &str {
        let (IssuerAddress::Issuer(url) | IssuerAddress::TokenUrl(url)) = &self.address;
        url
    }

    pub(crate) async fn endpoint(
        &self,
        connector: &Connector,
    ) -> Result<&IssuerEndpoint, OAuthError> {
        self.check()?;
        let find = || async {
            match &self.address {
                IssuerAddress::Issuer(url) => {
                    DiscoveredIssuer::discover(connector, url, NamedBy::User)
                        .await?
                        .token_endpoint()
                }
                IssuerAddress::TokenUrl(url) => Ok(IssuerEndpoint {
                    url: url.clone(),
                    may_be_private: true,
                    secret_in_form: false,
                }),
            }
        };
        self.endpoint.get_or_try_init(find).await
    }
}
