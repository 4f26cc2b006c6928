//! What an issuer says about itself (RFC 8414, OpenID Connect Discovery), and what a protected
//! resource says about its issuer (RFC 9728).

use std::time::Duration;

use bytes::Bytes;
use duta_net::{Connector, NetError, Request, UrlSource, display_url};
use http::header::ACCEPT;
use http::{HeaderValue, StatusCode};
use serde_json::Value;
use url::Url;

use crate::StatedEndpoints;
use crate::token::string_list;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const MAX_REPLY_BYTES: usize = 1 << 20;
pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

const OAUTH_PATH: &str = "/.well-known/oauth-authorization-server";
const OPENID_PATH: &str = "/.well-known/openid-configuration";
const RESOURCE_PATH: &str = "/.well-known/oauth-protected-resource";

/// An issuer's metadata. Its endpoints are as the issuer wrote them, and have not been checked.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "the other fields are named as in RFC 8414")]
pub struct IssuerMetadata {
    /// Where the document was found. It is empty if the operator wrote the endpoints.
    pub url: String,
    pub issuer: String,
    pub jwks_uri: Option<String>,
    pub authorization_endpoint: Option<String>,
    pub device_authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    grant_types: Option<Vec<String>>,
    /// Whether the issuer takes a client secret in the form, and not as Basic authentication.
    pub(crate) needs_secret_in_form: bool,
    /// Whether the issuer promises to name itself when it sends a browser back (RFC 9207).
    pub(crate) sends_iss: bool,
}

/// How to look for an issuer's metadata.
#[derive(Clone, Copy, Debug)]
pub struct MetadataSearch {
    /// Whether OpenID Connect's address is tried before that of RFC 8414.
    pub openid_first: bool,
    /// Whether redirects are followed.
    pub follow_redirects: bool,
    /// The time allowed for each request.
    pub timeout: Duration,
    /// Who named the issuer, which decides whether it may be at a private address.
    pub url_source: UrlSource,
}

/// Why one of an issuer's documents cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum MetadataError {
    /// The server cannot be reached.
    #[error(transparent)]
    Net(#[from] NetError),
    /// The URL answered with this status.
    #[error("{0} answered {1}")]
    Status(String, StatusCode),
    /// The document at the URL has this defect.
    #[error("{0} {1}")]
    Content(String, &'static str),
    /// The metadata at the URL is that of the issuer with this other name.
    #[error("{0} names another issuer; `url` must be the `issuer` that it states")]
    OtherIssuer(String, String),
}

/// What a protected resource says about getting tokens for it.
#[derive(Debug)]
pub struct ResourceMetadata {
    /// The name that it wants tokens to be issued for.
    pub resource: String,
    /// The first of its authorization servers.
    pub issuer: String,
    /// The scopes that it supports.
    pub scopes: Vec<String>,
}

impl IssuerMetadata {
    /// With no metadata, the token endpoint stands for the issuer's name.
    pub(crate) fn stated(endpoints: &StatedEndpoints) -> Self {
        Self {
            issuer: endpoints.token.clone(),
            token_endpoint: Some(endpoints.token.clone()),
            authorization_endpoint: endpoints.authorization.clone(),
            revocation_endpoint: endpoints.revocation.clone(),
            ..Self::default()
        }
    }

    /// Tries the two well-known addresses of `issuer` in turn.
    pub async fn discover(
        connector: &Connector,
        issuer: &str,
        search: MetadataSearch,
    ) -> Result<Self, MetadataError> {
        let mut urls = [oauth_url(issuer), openid_url(issuer)];
        if search.openid_first {
            urls.reverse();
        }
        let [first, second] = urls;
        let error = match Self::fetch(connector, issuer, first, search).await {
            Err(error) if !matches!(error, MetadataError::Net(_)) => error,
            outcome => return outcome,
        };
        // Most issuers have only one of the documents, so a missing one explains the least.
        let second = Self::fetch(connector, issuer, second, search).await;
        second
            .map_err(|next| if error.is_not_found() && !next.is_not_found() { next } else { error })
    }

    async fn fetch(
        connector: &Connector,
        issuer: &str,
        url: String,
        search: MetadataSearch,
    ) -> Result<Self, MetadataError> {
        let invalid = |why| MetadataError::Content(url.clone(), why);
        let request = Request::get(url.parse().map_err(|_| invalid("is no URL"))?);
        let mut request = request.header(ACCEPT, JSON).timeout(search.timeout);
        request.follow_redirects = search.follow_redirects;
        let body = fetch_document(connector, request, search.url_source).await?;
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let text = |name: &str| json[name].as_str().map(str::to_owned);
        let stated = text("issuer").ok_or_else(|| invalid("is no issuer's metadata"))?;
        if !is_same_issuer(&stated, issuer) {
            return Err(MetadataError::OtherIssuer(url, stated));
        }
        let methods = string_list(&json["token_endpoint_auth_methods_supported"]);
        let takes = |method: &str| methods.iter().any(|listed| listed == method);
        let grant_types = &json["grant_types_supported"];
        Ok(Self {
            url,
            issuer: stated,
            jwks_uri: text("jwks_uri"),
            authorization_endpoint: text("authorization_endpoint"),
            device_authorization_endpoint: text("device_authorization_endpoint"),
            token_endpoint: text("token_endpoint"),
            revocation_endpoint: text("revocation_endpoint"),
            grant_types: grant_types.is_array().then(|| string_list(grant_types)),
            needs_secret_in_form: takes("client_secret_post") && !takes("client_secret_basic"),
            sends_iss: json["authorization_response_iss_parameter_supported"] == true,
        })
    }

    /// Whether the issuer offers `grant`. One that lists none has the authorization code grant
    /// (RFC 8414 §2).
    pub fn grants(&self, grant: &str) -> bool {
        match &self.grant_types {
            Some(grants) => grants.iter().any(|listed| listed == grant),
            None => grant == "authorization_code",
        }
    }
}

impl MetadataError {
    fn is_not_found(&self) -> bool {
        match self {
            Self::Status(_, status) => !is_unavailable(*status),
            Self::Content(..) => true,
            Self::Net(_) | Self::OtherIssuer(..) => false,
        }
    }
}

impl ResourceMetadata {
    /// Reads the metadata for the path of `resource`, or else for its origin. The user named it.
    pub async fn discover(connector: &Connector, resource: &Url) -> Option<Self> {
        let mut paths = vec![resource.path().trim_end_matches('/'), ""];
        paths.dedup();
        for path in paths {
            let url = resource.join(&format!("{RESOURCE_PATH}{path}")).ok()?;
            let request = Request::get(url).header(ACCEPT, JSON).timeout(TIMEOUT);
            let body = fetch_document(connector, request, UrlSource::Operator).await;
            let json: Value = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
            if let Some(issuer) = string_list(&json["authorization_servers"]).into_iter().next() {
                let resource = json["resource"].as_str().unwrap_or_default().to_owned();
                let scopes = string_list(&json["scopes_supported"]);
                return Some(Self { resource, issuer, scopes });
            }
        }
        None
    }
}

/// Sends `request`, and returns the body of a successful reply.
pub async fn fetch_document(
    connector: &Connector,
    request: Request,
    url_source: UrlSource,
) -> Result<Bytes, MetadataError> {
    let url = display_url(&request.url);
    let response = connector.send(request, url_source).await?;
    match response.status() {
        status if status.is_success() => Ok(response.bytes(MAX_REPLY_BYTES).await?),
        status => Err(MetadataError::Status(url, status)),
    }
}

/// The address of the OpenID configuration of `issuer`.
pub fn openid_url(issuer: &str) -> String {
    format!("{}{OPENID_PATH}", issuer.trim_end_matches('/'))
}

/// RFC 8414 puts its well-known segments between the origin and the issuer's path.
fn oauth_url(issuer: &str) -> String {
    let Ok(mut url) = Url::parse(issuer) else { return issuer.to_owned() };
    url.set_path(&format!("{OAUTH_PATH}{}", url.path().trim_end_matches('/')));
    url.into()
}

/// The issuer whose metadata would be at `url`, if that is one of the well-known addresses.
pub fn issuer_of(url: &str) -> Option<String> {
    let path = [OAUTH_PATH, OPENID_PATH].into_iter().find(|path| url.contains(path))?;
    Some(url.replacen(path, "", 1))
}

/// Issuers differ on a trailing slash, and operators cannot be expected to know which has one.
pub fn is_same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

/// Whether `status` says that the same request may succeed later.
pub(crate) fn is_unavailable(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}
