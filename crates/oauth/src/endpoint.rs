//! Posting a form to an issuer, as one of its clients.
//!
//! This does not use `oauth2`. Its version 5 gives up a device sign-in on a 503, or on an
//! `authorization_pending` that comes with a 200. It refuses a token that comes with a 201 or is not
//! labelled as JSON, and it revokes nothing over HTTP on loopback. It also has no token exchange, so
//! [`IssuerEndpoint::post`] would be needed beside it.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use duta_net::{Connector, Request, UrlSource, is_loopback};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::assertion::ASSERTION_TYPE;
use crate::metadata::{JSON, MAX_REPLY_BYTES, TIMEOUT, is_unavailable};
use crate::{AssertionKey, IssuedToken, OAuthError, SerializableSecret};

const MAX_QUOTE: usize = 300;
/// A shorter value is no secret, and hiding it would garble every message.
const SHORTEST_SECRET: usize = 4;
const SECRET_FIELDS: [&str; 7] = [
    "assertion",
    "client_assertion",
    "client_secret",
    "code",
    "device_code",
    "refresh_token",
    "subject_token",
];

pub(crate) type Form = Vec<(&'static str, String)>;

/// What a token is wanted for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TokenParams {
    /// The scopes to ask for. With none, the issuer chooses.
    pub scopes: Vec<String>,
    /// Where the token will be sent (RFC 8707).
    pub resource: Option<String>,
    /// The issuer's own name for that resource.
    pub audience: Option<String>,
}

/// A client, as its issuer knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientIdentity {
    /// Its `client_id`.
    pub id: String,
    /// Its `client_secret`. A public client has none.
    pub secret: Option<SerializableSecret>,
    /// The key that it signs in with, in place of a secret. It is never saved.
    #[serde(skip)]
    pub key: Option<Arc<AssertionKey>>,
}

impl ClientIdentity {
    /// A client that has no key.
    pub fn new(id: String, secret: Option<SerializableSecret>) -> Self {
        Self { id, secret, key: None }
    }
}

/// One of an issuer's endpoints. Its fields are part of a saved login's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IssuerEndpoint {
    pub(crate) url: String,
    #[serde(rename = "typed")]
    pub(crate) may_be_private: bool,
    /// Whether it takes a secret in the form only, and not as Basic authentication.
    pub(crate) secret_in_form: bool,
    /// The issuer's name, which is the audience of a client's assertion.
    #[serde(skip)]
    pub(crate) issuer: String,
}

impl TokenParams {
    /// A form with `fields`, followed by those of these parameters that are not empty.
    pub(crate) fn form<const N: usize>(&self, fields: [(&'static str, &str); N]) -> Form {
        let own = [
            ("scope", Some(self.scopes.join(" "))),
            ("resource", self.resource.clone()),
            ("audience", self.audience.clone()),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let fields = fields.into_iter().map(|(name, value)| (name, value.to_owned()));
        fields.chain(own.filter(|(_, value)| !value.is_empty())).collect()
    }

    /// The parameters for redeeming a grant, whose scopes are settled already.
    pub(crate) fn without_scopes(&self) -> Self {
        Self { scopes: Vec::new(), ..self.clone() }
    }
}

impl IssuerEndpoint {
    /// Gets a token in the name of `client` itself.
    pub async fn client_credentials(
        &self,
        connector: &Connector,
        client: &ClientIdentity,
        params: &TokenParams,
    ) -> Result<IssuedToken, OAuthError> {
        self.token(connector, client, params.form([("grant_type", "client_credentials")])).await
    }

    /// Trades a refresh token for a new token.
    pub async fn refresh(
        &self,
        connector: &Connector,
        client: &ClientIdentity,
        params: &TokenParams,
        token: &SerializableSecret,
    ) -> Result<IssuedToken, OAuthError> {
        let fields = [("grant_type", "refresh_token"), ("refresh_token", token.expose())];
        self.token(connector, client, params.without_scopes().form(fields)).await
    }

    /// Revokes `token` (RFC 7009).
    pub async fn revoke(
        &self,
        connector: &Connector,
        client: &ClientIdentity,
        token: &SerializableSecret,
    ) -> Result<(), OAuthError> {
        self.post(connector, client, vec![("token", token.expose().to_owned())]).await.map(drop)
    }

    /// Posts `form` as `client`, and reads the bearer token in the reply.
    pub(crate) async fn token(
        &self,
        connector: &Connector,
        client: &ClientIdentity,
        form: Form,
    ) -> Result<IssuedToken, OAuthError> {
        IssuedToken::read_bearer(&self.post(connector, client, form).await?)
    }

    /// Posts `form` as `client`, and returns the reply. No error quotes a secret that was sent.
    pub(crate) async fn post(
        &self,
        connector: &Connector,
        client: &ClientIdentity,
        mut form: Form,
    ) -> Result<Value, OAuthError> {
        let media_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        let url = secure_url(&self.url).map_err(OAuthError::Unusable)?;
        let mut request = Request::new(Method::POST, url).header(CONTENT_TYPE, media_type);
        let secret = client.secret.as_ref().map(SerializableSecret::expose);
        match secret {
            Some(secret) if !self.secret_in_form => {
                request = request.header(AUTHORIZATION, basic(&client.id, secret));
            }
            _ => {
                form.push(("client_id", client.id.clone()));
                form.extend(secret.map(|secret| ("client_secret", secret.to_owned())));
            }
        }
        if let Some(key) = &client.key {
            form.push(("client_assertion_type", ASSERTION_TYPE.to_owned()));
            form.push(("client_assertion", key.assert(&client.id, &self.issuer)));
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(&form).finish();
        let request = request.header(ACCEPT, JSON).body(body).timeout(TIMEOUT);
        let url_source =
            if self.may_be_private { UrlSource::Operator } else { UrlSource::Untrusted };
        let response = connector.send(request, url_source).await?;
        let status = response.status();
        if is_unavailable(status) {
            return Err(OAuthError::Unavailable(status));
        }
        let reply: Value =
            serde_json::from_slice(&response.bytes(MAX_REPLY_BYTES).await?).unwrap_or_default();
        let quote = |text: &str| {
            let sent = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
            let sent = sent
                .map(|(_, value)| &**value)
                .chain(secret)
                .filter(|it| it.len() >= SHORTEST_SECRET);
            let text = sent.fold(text.to_owned(), |text, it| text.replace(it, "[redacted]"));
            text.chars().take(MAX_QUOTE).collect()
        };
        match reply["error"].as_str() {
            Some(code) => Err(OAuthError::Refused {
                code: quote(code),
                description: quote(reply["error_description"].as_str().unwrap_or_default()),
            }),
            None if status.is_success() => Ok(reply),
            None => Err(OAuthError::Unusable(format!("the issuer answered {status}"))),
        }
    }
}

/// Parses a URL, and refuses one that a secret may not travel to.
pub(crate) fn secure_url(text: &str) -> Result<Url, String> {
    let is_secure =
        |url: &Url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
    Url::parse(text).ok().filter(is_secure).ok_or_else(|| {
        format!(
            "{text:?} cannot be an issuer's address, which is an https URL, or http on loopback"
        )
    })
}

/// Both halves are form-encoded first (RFC 6749 §2.3.1).
fn basic(id: &str, secret: &str) -> HeaderValue {
    let pair =
        [id, secret].map(|it| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes())));
    let header = format!("Basic {}", BASE64_STANDARD.encode(pair.join(":")));
    let mut header = HeaderValue::try_from(header).expect("base64 is valid in a header");
    header.set_sensitive(true);
    header
}
