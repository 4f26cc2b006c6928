//! What an operator says about who may call.

use std::sync::Arc;

use url::Url;

use super::sign_in::{ApiKey, CertificateCheck, Signer, TrustDomain, spiffe};
use crate::SettingsError;

/// Who may call. With nothing set, only this user's programs on this machine may, as one caller.
#[derive(Clone, Debug, Default)]
pub struct Auth {
    pub(super) public: bool,
    pub(super) front: bool,
    pub(super) front_user_header: Option<String>,
    pub(super) host_callers: bool,
    pub(super) keys: Vec<ApiKey>,
    pub(super) issuers: Vec<Issuer>,
    pub(super) signers: Vec<Signer>,
    pub(super) trust_domains: Vec<TrustDomain>,
    pub(super) certificate_check: Option<Arc<dyn CertificateCheck>>,
    pub(super) workloads: Vec<(String, Vec<String>)>,
}

impl Auth {
    /// Sets whether anonymous callers may use the public skills.
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
    }

    /// Says that a platform in front signs callers in, and that nothing else can reach this server.
    /// Its users have every scope. Unless [a header](Self::front_user_header) names them, they are all
    /// `front`, and are kept apart as anonymous callers are.
    pub fn front(self, front: bool) -> Self {
        Self { front, ..self }
    }

    /// Names the header in which the platform in front says who its user is. That user is the caller
    /// `front#USER`. The platform must set the header itself, in place of any that the user sent.
    pub fn front_user_header(self, name: impl Into<String>) -> Self {
        Self { front_user_header: Some(name.into()), ..self }
    }

    /// Sets whether the application that mounts this server may hand in a caller whom it has
    /// authenticated, as a [`HostCaller`](crate::HostCaller) in the request's extensions. A request
    /// with none is refused, unless it can get in another way.
    pub fn host_callers(self, host_callers: bool) -> Self {
        Self { host_callers, ..self }
    }

    /// Lets the holder of `key` sign in.
    pub fn api_key(mut self, key: ApiKey) -> Self {
        self.keys.push(key);
        self
    }

    /// Lets the holders of `issuer`'s access tokens sign in.
    pub fn issuer(mut self, issuer: Issuer) -> Self {
        self.issuers.push(issuer);
        self
    }

    /// Lets `signer` sign in by signing its requests.
    pub fn signer(mut self, signer: Signer) -> Self {
        self.signers.push(signer);
        self
    }

    /// Lets the workloads of `domain` sign in by WIMSE.
    pub fn trust_domain(mut self, domain: TrustDomain) -> Self {
        self.trust_domains.push(domain);
        self
    }

    /// Grants `scopes` to whoever signs in as `id`: the id in a workload identity token, a client
    /// certificate or a JWT-SVID, or else a certificate's first DNS name.
    pub fn workload(
        mut self,
        id: impl Into<String>,
        scopes: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.workloads.push((id.into(), scopes.into_iter().map(Into::into).collect()));
        self
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.public || self.front || self.has_sign_in()
    }

    pub(super) fn has_sign_in(&self) -> bool {
        // Every field is named, so that a new way to sign in cannot be forgotten here. A server with
        // only that way would take itself for one with no sign-in.
        let Self {
            host_callers,
            keys,
            issuers,
            signers,
            trust_domains,
            certificate_check: _,
            public: _,
            front: _,
            front_user_header: _,
            workloads: _,
        } = self;
        *host_callers
            || !keys.is_empty()
            || !issuers.is_empty()
            || !signers.is_empty()
            || !trust_domains.is_empty()
    }
}

/// For the crates that assemble a server. The `duta` crate does not export it.
#[easy_ext::ext(AuthExt)]
impl Auth {
    /// Holds every client certificate to `check` too.
    pub fn checking_certificates(self, check: Arc<dyn CertificateCheck>) -> Self {
        Self { certificate_check: Some(check), ..self }
    }
}

/// An OAuth 2 or OpenID Connect provider, or a SPIFFE trust domain, whose tokens sign callers in.
#[derive(Clone, Debug)]
pub struct Issuer {
    pub(super) url: String,
    pub(super) audience: String,
    pub(super) jwks_url: Option<String>,
}

impl Issuer {
    /// Takes the tokens whose `iss` is `url`, and whose `aud` has `audience`. With a `url` like
    /// `spiffe://example.org`, they are the JWT-SVIDs of that trust domain.
    pub fn new(url: impl Into<String>, audience: impl Into<String>) -> Self {
        Self { url: url.into(), audience: audience.into(), jwks_url: None }
    }

    /// Says where its keys are. By default its metadata does.
    pub fn jwks_url(self, url: impl Into<String>) -> Self {
        Self { jwks_url: Some(url.into()), ..self }
    }

    fn is_domain(&self) -> bool {
        spiffe::trust_domain(&self.url) == Some(&self.url)
    }

    pub(super) fn refuse(&self, reason: &str) -> SettingsError {
        SettingsError::Auth(format!("the issuer {} cannot be used: {reason}", self.url))
    }
}

/// Checks an issuer by itself, and returns the URL of its keys, if that was given. An error comes
/// with the name of the setting that is wrong.
pub fn check_issuer(issuer: &Issuer) -> Result<Option<Url>, (&'static str, SettingsError)> {
    if !issuer.is_domain() && web_url(&issuer.url).is_none_or(|url| url.query().is_some()) {
        let reason = "its `url` must be like \"https://login.example.com\" or \
                      \"spiffe://example.org\", with no user, query or fragment";
        // The URL is not quoted, since it may hold a password.
        return Err(("url", SettingsError::Auth(format!("an issuer cannot be used: {reason}"))));
    }
    if issuer.audience.trim().is_empty() {
        let reason = "its `audience` is empty; give the name that tokens have for this server";
        return Err(("audience", issuer.refuse(reason)));
    }
    let reason = match issuer.jwks_url.as_deref().map(web_url) {
        None if issuer.is_domain() => "a trust domain needs the `jwks_url` of its bundle",
        Some(None) => "its `jwks_url` must be like \"https://login.example.com/keys\"",
        url => return Ok(url.flatten()),
    };
    Err(("jwks_url", issuer.refuse(reason)))
}

/// Parses an HTTP or HTTPS URL that has no user, fragment or white space.
pub(crate) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.fragment().is_none()
            && !text.contains(char::is_whitespace)
    })
}
