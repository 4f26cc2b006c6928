//! Credentials and service parameters, and where on a request they go.

use std::path::PathBuf;
use std::sync::Arc;

use duta_net::{Connector, Request, Response};
use duta_oauth::TokenSource;
use duta_trust::wimse::{TokenObserver, WorkloadProof};
use duta_types::{AgentCard, ApiKeySecurityScheme, SecurityScheme, Trace, Version};
use http::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::extensions::{self, ActivatedExtensions};
use crate::signing::{RequestSigner, SigningKeyFile};
use crate::{ClientError, ClientErrorKind, invalid_option};

/// Headers that steer a request, or that proxies and logs copy. A card may not put a key in one.
#[rustfmt::skip]
const RESERVED: [&str; 20] = [
    "baggage", "cache-control", "connection", "cookie", "expect", "forwarded", "from", "host",
    "keep-alive", "last-event-id", "origin", "referer", "te", "trailer", "transfer-encoding",
    "upgrade", "user-agent", "via", "x-real-ip", "x-request-id",
];

#[rustfmt::skip]
const RESERVED_PREFIXES: [&str; 10] = [
    "a2a-", "accept", "content-", "proxy-", "sec-", "trace", "x-a2a-", "x-forwarded-", "x-http-",
    "x-original-",
];

/// The credentials and service parameters that the user gave.
#[derive(Clone, Debug, Default)]
pub(crate) struct CredentialOptions {
    pub(crate) bearer: Option<SecretString>,
    pub(crate) api_key: Option<SecretString>,
    pub(crate) tokens: Option<Arc<TokenSource>>,
    /// The files of a certificate and of its key.
    pub(crate) certificate: Option<[PathBuf; 2]>,
    /// The origin to sign requests as, and the file of its key.
    pub(crate) signer: Option<Arc<SigningKeyFile>>,
    /// The files of a workload identity token and of its key.
    pub(crate) workload: Option<([PathBuf; 2], WorkloadProof)>,
    pub(crate) token_observer: TokenObserver,
    pub(crate) headers: Vec<(String, SecretString)>,
    pub(crate) extensions: Vec<String>,
    pub(crate) trace: Option<Trace>,
}

/// Adds credentials and service parameters to every request to one origin.
#[derive(Debug, Default)]
pub(crate) struct RequestDecorator {
    headers: HeaderMap,
    query: Option<(String, SecretString)>,
    tokens: Option<Arc<TokenSource>>,
    signer: Option<Arc<RequestSigner>>,
    pub(crate) activated: ActivatedExtensions,
}

impl CredentialOptions {
    pub(crate) fn has_secret(&self) -> bool {
        self.signs_in() || self.headers.iter().any(|(name, _)| may_be_secret(name))
    }

    /// Whether they hold what is known to be a sign-in, as against a header that may be one.
    pub(crate) fn signs_in(&self) -> bool {
        self.bearer.is_some()
            || self.api_key.is_some()
            || self.tokens.is_some()
            || self.certificate.is_some()
            || self.signer.is_some()
            || self.workload.is_some()
            || self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    }

    /// Keeps only what is known not to be a credential.
    pub(crate) fn signed_out(mut self) -> Self {
        self.headers.retain(|(name, _)| !may_be_secret(name));
        Self {
            headers: self.headers,
            extensions: self.extensions,
            trace: self.trace,
            ..Self::default()
        }
    }

    /// Places the credentials as `card` asks, or in the usual places if there is no card yet.
    pub(crate) fn decorator(
        &self,
        card: Option<&AgentCard>,
        version: Version,
    ) -> Result<RequestDecorator, ClientError> {
        let mut decorator = RequestDecorator::default();
        for (name, text) in &self.headers {
            // What is given as a name by mistake may be the secret, so it is not quoted.
            let name = HeaderName::try_from(name).map_err(|_| {
                invalid_option("a header's name may hold only letters, digits and dashes")
            })?;
            let mut value = secret(&format!("the header {name}"), text.expose_secret())?;
            value.set_sensitive(may_be_secret(name.as_str()));
            decorator.headers.append(name, value);
        }
        if let Some(key) = &self.api_key {
            decorator.add_key(key, card.and_then(key_scheme))?;
        }
        if let Some(token) = &self.bearer {
            let value = secret("the bearer token", &format!("Bearer {}", token.expose_secret()))?;
            decorator.headers.insert(AUTHORIZATION, value);
        }
        if self.tokens.is_some() && decorator.headers.contains_key(AUTHORIZATION) {
            return Err(invalid_option("OAuth sets `Authorization`, so nothing else may"));
        }
        decorator.signer = self.signer.as_ref().map(|key| key.signer()).transpose()?;
        // This is not sent for the card, since the card is cached by its request's headers.
        if let Some(trace) = card.and(self.trace.as_ref()) {
            trace.write(&mut decorator.headers);
        }
        decorator.tokens.clone_from(&self.tokens);
        extensions::request(&mut decorator.headers, &self.extensions, version)?;
        decorator.headers.insert("a2a-version", HeaderValue::from_static(version.as_str()));
        Ok(decorator)
    }
}

impl RequestDecorator {
    /// A request follows redirects only if it has no credential to lose.
    pub(crate) fn apply(&self, request: Request) -> Request {
        let mut request = request.headers(self.headers.clone());
        if let Some((name, key)) = &self.query {
            request.url.query_pairs_mut().append_pair(name, key.expose_secret());
        }
        if let Some(signer) = &self.signer {
            signer.sign(&mut request);
        }
        request.follow_redirects = !self.has_secret();
        request
    }

    /// Calls `send` with `request`, and with an OAuth token if the client uses those.
    pub(crate) async fn with_token<F: Future<Output = Result<Response, ClientError>>>(
        &self,
        connector: &Connector,
        request: Request,
        send: impl Fn(Request) -> F,
    ) -> Result<Response, ClientError> {
        match &self.tokens {
            Some(tokens) => Box::pin(tokens.send(connector, request, send)).await,
            None => send(request).await,
        }
    }

    pub(crate) fn note_reply(&self, headers: &HeaderMap) {
        self.activated.note(&self.headers, headers);
    }

    pub(crate) fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    pub(crate) fn has_secret(&self) -> bool {
        self.query.is_some()
            || self.signer.is_some()
            || self.tokens.is_some()
            || self.headers.values().any(HeaderValue::is_sensitive)
    }

    pub(crate) fn without_version(mut self) -> Self {
        self.headers.remove("a2a-version");
        self
    }

    pub(crate) fn without_secrets(&self) -> Self {
        let open = self.headers.iter().filter(|(_, value)| !value.is_sensitive());
        let headers = open.map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { headers, ..Self::default() }
    }

    fn add_key(
        &mut self,
        key: &SecretString,
        scheme: Option<&ApiKeySecurityScheme>,
    ) -> Result<(), ClientError> {
        let (location, name) =
            scheme.map_or(("header", "x-api-key"), |scheme| (&scheme.location, &scheme.name));
        let value = |prefix: &str| secret("the API key", &[prefix, key.expose_secret()].concat());
        match (location.to_ascii_lowercase().as_str(), HeaderName::try_from(name)) {
            ("header", Ok(header)) if !is_reserved(&header) => {
                self.headers.insert(header, value("")?);
            }
            ("cookie", Ok(_)) => {
                self.headers.append(COOKIE, value(&format!("{name}="))?);
            }
            ("query", _) if !name.is_empty() => self.query = Some((name.to_owned(), key.clone())),
            _ => {
                let message = format!(
                    "the card asks for the API key in the {location:?} named {name:?}, \
                     which is no place for a credential"
                );
                return Err(ClientError::new(ClientErrorKind::InvalidCard, message));
            }
        }
        Ok(())
    }
}

/// The first API key scheme that the card requires, or else the first that it declares.
fn key_scheme(card: &AgentCard) -> Option<&ApiKeySecurityScheme> {
    let required = card.security_requirements.iter().flat_map(|needs| needs.schemes.keys());
    let required = required.filter_map(|name| card.security_schemes.get(name));
    required.chain(card.security_schemes.values()).find_map(|scheme| match scheme {
        SecurityScheme::ApiKey(scheme) => Some(scheme),
        _ => None,
    })
}

fn is_reserved(name: &HeaderName) -> bool {
    // Gateways that work like CGI read `_` as `-`.
    let name = name.as_str().replace('_', "-");
    RESERVED.contains(&&*name) || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn may_be_secret(header: &str) -> bool {
    let header = header.to_ascii_lowercase();
    // `Duta-Caller` only names whom a call is for, and opens nothing.
    !header.starts_with("a2a-") && header != "duta-caller"
}

fn secret(what: &str, text: &str) -> Result<HeaderValue, ClientError> {
    let mut value = HeaderValue::try_from(text).map_err(|_| {
        invalid_option(format!("{what} holds a line break or another control character"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}
