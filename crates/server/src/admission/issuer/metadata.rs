//! What an issuer says about itself (OpenID Connect Discovery, RFC 8414), and fetching its documents.

use std::time::Duration;

use bytes::Bytes;
use duta_net::{Connector, NetError, Request, Trust};
use http::StatusCode;
use serde::Deserialize;
use url::Url;

use crate::admission::auth::web_url;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum FetchError {
    #[error(transparent)]
    Net(#[from] NetError),
    #[error("{0} answered {1}")]
    Status(String, StatusCode),
    #[error("{0} {1}")]
    Content(String, &'static str),
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    /// Where it was found.
    #[serde(skip)]
    pub(crate) url: String,
    issuer: String,
    jwks_uri: Option<String>,
    pub(crate) authorization_endpoint: Option<String>,
    pub(crate) device_authorization_endpoint: Option<String>,
    pub(crate) token_endpoint: Option<String>,
    grant_types_supported: Option<Vec<String>>,
}

impl Metadata {
    pub(super) async fn discover(connector: &Connector, issuer: &str) -> Result<Self, FetchError> {
        let first = Self::at(connector, issuer, openid_url(issuer)).await;
        let (Err(FetchError::Status(..) | FetchError::Content(..)), Some(url)) =
            (&first, web_url(issuer))
        else {
            return first;
        };
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        let url = format!("{origin}/.well-known/oauth-authorization-server{path}");
        Self::at(connector, issuer, url).await.or(first)
    }

    async fn at(connector: &Connector, issuer: &str, url: String) -> Result<Self, FetchError> {
        let wrong = |why| FetchError::Content(url.clone(), why);
        let json = get(connector, web_url(&url).ok_or_else(|| wrong("is no URL"))?, Trust::Typed);
        let mut found: Self =
            serde_json::from_slice(&json.await?).map_err(|_| wrong("is no issuer's metadata"))?;
        if !super::is_same(&found.issuer, issuer) {
            return Err(wrong("names another issuer; `url` must be the `issuer` that it states"));
        }
        for endpoint in [
            &mut found.jwks_uri,
            &mut found.authorization_endpoint,
            &mut found.device_authorization_endpoint,
            &mut found.token_endpoint,
        ] {
            let keeps_tls = |url: Url| url.scheme() == "https" || issuer.starts_with("http:");
            endpoint.take_if(|text| !web_url(text).is_some_and(keeps_tls));
        }
        Ok(Self { url, ..found })
    }

    /// Where the keys are. Only the issuer's own origin was typed by the operator.
    pub(super) fn keys_at(&self) -> Result<(Url, Trust), FetchError> {
        let missing = || FetchError::Content(self.url.clone(), "has no usable jwks_uri");
        let url = self.jwks_uri.as_deref().and_then(web_url).ok_or_else(missing)?;
        let is_own = web_url(&self.url).is_some_and(|own| own.origin() == url.origin());
        Ok((url, if is_own { Trust::Typed } else { Trust::Supplied }))
    }

    /// With no list, an issuer has the authorisation code grant (RFC 8414 §2).
    pub(crate) fn grants(&self, grant: &str) -> bool {
        match &self.grant_types_supported {
            Some(grants) => grants.iter().any(|listed| listed == grant),
            None => grant == "authorization_code",
        }
    }
}

pub(super) fn openid_url(issuer: &str) -> String {
    format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))
}

pub(super) async fn get(
    connector: &Connector,
    url: Url,
    trust: Trust,
) -> Result<Bytes, FetchError> {
    let shown = without_query(&url);
    let request = Request::get(url).timeout(TIMEOUT).follow_redirects();
    let response = connector.send(request, trust).await?;
    match response.status() {
        StatusCode::OK => Ok(response.bytes(MAX_BYTES).await?),
        status => Err(FetchError::Status(shown, status)),
    }
}

pub(super) fn without_query(url: &Url) -> String {
    url[..url::Position::AfterPath].to_owned()
}
