//! Posting a form to an issuer, as one of its clients.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use duta_net::{Connector, Request, Trust, is_loopback};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::OAuthError;
use super::token::{Secret, Token};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: usize = 1 << 20;
const MAX_QUOTE: usize = 300;
/// A shorter value is no secret, and hiding it would garble every message.
const SHORTEST_SECRET: usize = 4;
const SECRET_FIELDS: [&str; 6] =
    ["assertion", "client_secret", "code", "device_code", "refresh_token", "subject_token"];

pub(super) type Form = Vec<(&'static str, String)>;

/// What a token is wanted for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ask {
    /// With none, the issuer chooses.
    pub scopes: Vec<String>,
    /// Where it will be sent (RFC 8707).
    pub resource: Option<String>,
    /// The issuer's own name for that place.
    pub audience: Option<String>,
}

/// A client, as its issuer knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) id: String,
    pub(super) secret: Option<Secret>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Endpoint {
    pub(super) url: String,
    /// Whether it may be at a private address.
    pub(super) typed: bool,
    /// Whether it takes a secret in the form only, and not as Basic authentication.
    pub(super) secret_in_form: bool,
}

impl Ask {
    /// `fields`, and then its own.
    pub(super) fn form<const N: usize>(&self, fields: [(&'static str, &str); N]) -> Form {
        let own = [
            ("scope", Some(self.scopes.join(" "))),
            ("resource", self.resource.clone()),
            ("audience", self.audience.clone()),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let fields = fields.into_iter().map(|(name, value)| (name, value.to_owned()));
        fields.chain(own.filter(|(_, value)| !value.is_empty())).collect()
    }

    /// For redeeming a grant, whose scopes are settled already.
    pub(super) fn without_scopes(&self) -> Self {
        Self { scopes: Vec::new(), ..self.clone() }
    }
}

impl Endpoint {
    pub(super) async fn client_credentials(
        &self,
        connector: &Connector,
        client: &Identity,
        ask: &Ask,
    ) -> Result<Token, OAuthError> {
        let form = ask.form([("grant_type", "client_credentials")]);
        Token::read_bearer(&self.post(connector, client, form).await?)
    }

    pub(super) async fn post(
        &self,
        connector: &Connector,
        client: &Identity,
        mut form: Form,
    ) -> Result<Value, OAuthError> {
        let media_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        let url = secure(&self.url).map_err(OAuthError::Unusable)?;
        let mut request = Request::new(Method::POST, url).header(CONTENT_TYPE, media_type);
        let secret = client.secret.as_ref().map(Secret::text);
        match secret {
            Some(secret) if !self.secret_in_form => {
                request = request.header(AUTHORIZATION, basic(&client.id, secret));
            }
            _ => {
                form.push(("client_id", client.id.clone()));
                form.extend(secret.map(|secret| ("client_secret", secret.to_owned())));
            }
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(&form).finish();
        let (status, reply) = json(connector, request.body(body), self.typed).await?;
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

/// A reply's status, and its body or else null.
pub(super) async fn json(
    connector: &Connector,
    request: Request,
    typed: bool,
) -> Result<(StatusCode, Value), OAuthError> {
    let request = request.header(ACCEPT, HeaderValue::from_static("application/json"));
    let trust = if typed { Trust::Typed } else { Trust::Supplied };
    let response = connector.send(request.timeout(TIMEOUT), trust).await?;
    let status = response.status();
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Err(OAuthError::Unavailable(status));
    }
    Ok((status, serde_json::from_slice(&response.bytes(MAX_REPLY).await?).unwrap_or_default()))
}

/// A URL that a secret may travel to.
pub(super) fn secure(text: &str) -> Result<Url, String> {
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
