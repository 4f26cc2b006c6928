//! A client's options.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use duta_oauth::{OAuth, TokenSource};
use duta_trust::audit::CallRecorder;
use duta_trust::wimse::WorkloadProof;
use duta_types::{Binding, Version};

use crate::cache::CardCache;
use crate::credentials::CredentialOptions;
use crate::follow::FollowTiming;
use crate::interface::InterfacePreferences;
use crate::login::LoginFile;
use crate::pin::CardPin;
use crate::reference::{AgentReference, without_query};
use crate::signing::SigningKeyFile;
use crate::{AnsEnforcer, AnsRequirement, ClientBuilderExt, ClientError, extensions};

/// A task may hold 64 MiB on a Duta server, which grows as JSON, and may end a page of others.
const MAX_REPLY: usize = 128 << 20;

/// The options of a [`Client`]. A bad one is reported by [`connect`](Self::connect).
///
/// Clones share the card that was last read, for as long as its HTTP headers allow.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    pub(crate) reference: String,
    pub(crate) credentials: CredentialOptions,
    pub(crate) preferences: InterfacePreferences,
    pub(crate) trusted_origins: Vec<String>,
    pub(crate) pin: Option<CardPin>,
    pub(crate) ans: Option<AnsRequirement>,
    pub(crate) ans_enforcer: Option<AnsEnforcer>,
    pub(crate) egress: Vec<String>,
    pub(crate) ca_files: Vec<PathBuf>,
    pub(crate) insecure: bool,
    pub(crate) cache: CardCache,
    pub(crate) timing: FollowTiming,
    pub(crate) max_reply: usize,
    pub(crate) recorder: Option<Arc<dyn CallRecorder>>,
    /// See [`ClientBuilderExt::leading_aip`].
    pub(crate) aip_leader: Option<String>,
}

impl ClientBuilder {
    pub(crate) fn new(reference: &str) -> Self {
        Self {
            reference: reference.to_owned(),
            credentials: CredentialOptions::default(),
            preferences: InterfacePreferences::default(),
            trusted_origins: Vec::new(),
            pin: None,
            ans: None,
            ans_enforcer: None,
            egress: Vec::new(),
            ca_files: Vec::new(),
            insecure: false,
            cache: CardCache::default(),
            timing: FollowTiming::default(),
            max_reply: MAX_REPLY,
            recorder: None,
            aip_leader: None,
        }
    }

    /// Signs in with a bearer token.
    pub fn bearer(mut self, token: impl Into<String>) -> Self {
        self.credentials.bearer = Some(token.into().into());
        self
    }

    /// Signs in with an API key, sent where the card says, or else as `X-API-Key`.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.credentials.api_key = Some(key.into().into());
        self
    }

    /// Signs in with tokens from an issuer. They are renewed as they run out, and clones share them.
    pub fn oauth(self, oauth: OAuth) -> Self {
        let address =
            AgentReference::parse_text(&self.reference).and_then(AgentReference::address).ok();
        let address = address.filter(|address| address.starts_with("http"));
        let resource = address.map(|address| without_query(&address).to_owned());
        self.tokens(TokenSource::from_options(oauth, resource))
    }

    /// Signs in with what `duta auth login` saved for this agent, if it saved anything and no other
    /// way to sign in has been given. The token is refreshed as it runs out.
    pub async fn saved_login(self) -> Result<Self, ClientError> {
        if self.signs_in() {
            return Ok(self);
        }
        Ok(match LoginFile::covering(&self.address().await?).await {
            Some(file) => self.tokens(TokenSource::new(file)),
            None => self,
        })
    }

    /// Signs in by mutual TLS, with a certificate chain and its key in PEM files, which may be one file.
    pub fn client_cert(mut self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.credentials.certificate = Some([cert.into(), key.into()]);
        self
    }

    /// Signs in by signing each request (Web Bot Auth), as the agent at the origin `agent`, with
    /// the Ed25519 key in this PEM file.
    pub fn sign_requests(mut self, agent: impl Into<String>, key: impl Into<PathBuf>) -> Self {
        self.credentials.signer = Some(Arc::new(SigningKeyFile::new(agent.into(), key.into())));
        self
    }

    /// Signs in by WIMSE, with the workload identity token in the file `token`, and its private key
    /// in the file `key`, in PEM or as a JWK. Both are read again when they change.
    pub fn workload_identity(
        mut self,
        token: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
        proof: WorkloadProof,
    ) -> Self {
        self.credentials.workload = Some(([token.into(), key.into()], proof));
        self
    }

    /// Adds a service parameter. Unless its name starts with `A2A-`, it is guarded as a credential.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        if name.eq_ignore_ascii_case(extensions::HEADER.as_str()) {
            return value.split(',').map(str::trim).fold(self, Self::extension);
        }
        self.credentials.headers.push((name, value.into()));
        self
    }

    /// Asks the agent to activate this extension.
    /// [`Client::activated_extensions`](crate::Client::activated_extensions) says whether it did.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.credentials.extensions.push(uri.into());
        self
    }

    /// Prefers this binding, after those already preferred. One that the card lacks is skipped.
    pub fn prefer(mut self, binding: Binding) -> Self {
        self.preferences.bindings.push(binding);
        self
    }

    /// Speaks this version only. By default that is 1.0, or else what the agent has.
    pub fn version(mut self, version: Version) -> Self {
        self.preferences.version = Some(version);
        self
    }

    /// Lets the card lead the client, with its credentials, to an origin such as `https://a.example`.
    pub fn trust_origin(mut self, origin: impl Into<String>) -> Self {
        self.trusted_origins.push(origin.into());
        self
    }

    /// Takes only a card that this key signed, and only as much of it as was signed. Any other is
    /// [`UntrustedCard`](crate::ClientErrorKind::UntrustedCard).
    ///
    /// `key` is an RFC 7638 thumbprint, as `duta card verify` shows, or the JSON of a public JWK or
    /// JWK set. When the key names its replacement, this builder and its clones follow.
    pub fn pin_key(self, key: impl AsRef<str>) -> Self {
        Self { pin: Some(CardPin::parse(key.as_ref().trim())), ..self }
    }

    /// Lets the card or a redirect name a private `HOST`, `HOST:PORT` or CIDR block.
    pub fn egress_allow(mut self, rule: impl Into<String>) -> Self {
        self.egress.push(rule.into());
        self
    }

    /// Trusts the CA certificates in this PEM file, beside the system's own.
    pub fn ca_cert(mut self, file: impl Into<PathBuf>) -> Self {
        self.ca_files.push(file.into());
        self
    }

    /// Accepts any TLS certificate. For development only.
    pub fn insecure(self) -> Self {
        Self { insecure: true, ..self }
    }

    /// Keeps cards in this folder too, for other processes.
    pub fn card_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache.folder = Some(folder.into());
        self
    }

    /// Polls at this fixed interval. By default the interval grows from 10 ms to 2 s.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.timing.interval = Some(interval);
        self
    }

    /// How long to wait for an agent that asks for it with `Retry-After`, or that cannot be reached
    /// while its task is followed. The default is 60 s, and zero makes no call twice.
    pub fn reconnect_for(mut self, patience: Duration) -> Self {
        self.timing.retry_timeout = patience;
        self
    }

    /// The most bytes in a reply, an event or a file, decompressed, and half the most in the events
    /// of one task together. The default is 128 MiB.
    pub fn max_reply(self, bytes: usize) -> Self {
        Self { max_reply: bytes, ..self }
    }
}
