//! An issuer as its client sees it: which of its endpoints may be used, given who named it.

use duta_net::{Connector, UrlSource};
use url::Url;

use crate::endpoint::secure_url;
use crate::metadata::{IssuerMetadata, MetadataError, MetadataSearch, TIMEOUT, is_unavailable};
use crate::{IssuerEndpoint, OAuthError, StatedEndpoints};

/// Who said that this is the issuer to ask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NamedBy {
    /// The user or the operator.
    User,
    /// The server that the token is for.
    Resource {
        /// Whether the issuer is on that server's own host.
        is_on_same_host: bool,
    },
}

/// An issuer whose metadata has been read.
#[derive(Clone, Debug)]
pub struct DiscoveredIssuer {
    /// What it says about itself.
    pub metadata: IssuerMetadata,
    /// Who named it.
    pub named_by: NamedBy,
    url: Url,
}

impl DiscoveredIssuer {
    /// Reads the metadata of the issuer with this URL.
    pub async fn discover(
        connector: &Connector,
        issuer: &str,
        named_by: NamedBy,
    ) -> Result<Self, OAuthError> {
        let url = secure_url(issuer).map_err(match named_by {
            NamedBy::User => OAuthError::InvalidOption,
            NamedBy::Resource { .. } => OAuthError::Unusable,
        })?;
        let search = MetadataSearch {
            openid_first: false,
            follow_redirects: false,
            timeout: TIMEOUT,
            url_source: named_by.url_source(),
        };
        Err(match IssuerMetadata::discover(connector, issuer, search).await {
            Ok(metadata) => return Ok(Self { metadata, named_by, url }),
            Err(MetadataError::Net(error)) => error.into(),
            Err(MetadataError::Status(_, status)) if is_unavailable(status) => {
                OAuthError::Unavailable(status)
            }
            Err(MetadataError::OtherIssuer(_, name)) => OAuthError::Unusable(format!(
                "the metadata of {issuer} is that of another issuer, {name:?}"
            )),
            Err(_) => {
                OAuthError::Unusable(format!("{issuer} has no OAuth or OpenID Connect metadata"))
            }
        })
    }

    /// An issuer that is known only by the endpoints that the operator wrote.
    pub(crate) fn stated(endpoints: &StatedEndpoints) -> Result<Self, OAuthError> {
        let url = secure_url(&endpoints.token).map_err(OAuthError::InvalidOption)?;
        Ok(Self { metadata: IssuerMetadata::stated(endpoints), named_by: NamedBy::User, url })
    }

    /// The endpoint that gives out tokens.
    pub fn token_endpoint(&self) -> Result<IssuerEndpoint, OAuthError> {
        self.endpoint("token_endpoint", &self.metadata.token_endpoint)
    }

    /// The endpoint that revokes tokens.
    pub fn revocation_endpoint(&self) -> Result<IssuerEndpoint, OAuthError> {
        self.endpoint("revocation_endpoint", &self.metadata.revocation_endpoint)
    }

    /// Checks the URL that the metadata has `stated` under this `name`.
    pub(crate) fn endpoint(
        &self,
        name: &str,
        stated: &Option<String>,
    ) -> Result<IssuerEndpoint, OAuthError> {
        let unusable =
            |why| OAuthError::Unusable(format!("the issuer {} {why}", self.metadata.issuer));
        let stated = stated.as_deref().ok_or_else(|| unusable(format!("has no {name}")))?;
        let url = secure_url(stated).map_err(OAuthError::Unusable)?;
        // An agent's own issuer could pair a real sign-in page with a token endpoint that steals codes.
        if self.named_by != NamedBy::User && url.origin() != self.url.origin() {
            return Err(unusable(format!(
                "has its {name} on another origin; if you trust it, name it with --issuer"
            )));
        }
        let is_trusted = self.named_by.url_source() == UrlSource::Operator;
        Ok(IssuerEndpoint {
            may_be_private: is_trusted && url.host() == self.url.host(),
            secret_in_form: self.metadata.needs_secret_in_form,
            issuer: self.metadata.issuer.clone(),
            url: url.into(),
        })
    }
}

impl NamedBy {
    fn url_source(self) -> UrlSource {
        match self {
            Self::User | Self::Resource { is_on_same_host: true } => UrlSource::Operator,
            Self::Resource { is_on_same_host: false } => UrlSource::Untrusted,
        }
    }
}
